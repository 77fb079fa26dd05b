from tests.helpers import PASSWORD
from tests.installation import Installation


def sign_in(installation: Installation, name: str) -> None:
    """From here on, `installation.http` carries this person's session."""
    client = installation.http
    client.cookies.clear()
    client.get("/accounts/login/")
    form = {
        "login": f"{name}@example.test",
        "password": PASSWORD,
        "csrfmiddlewaretoken": client.cookies["sendoff_csrf"],
    }
    assert client.post("/accounts/login/", data=form).is_redirect
