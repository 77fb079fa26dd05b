import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from django.test import Client

from approvals.config import absolute

BACK = "https://assistant.example.test/callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
CHANNELS = "\n".join(f'[channels.{name}]\nadapter = "file"\nroot = "{name}"' for name in ("notes", "books"))


def browser_of(caller):
    browser = Client(HTTP_HOST="127.0.0.1")
    if caller:
        browser.force_login(caller.who)
    return browser


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


class App:
    """An assistant that speaks OAuth by hand, so that a test can change any parameter."""

    def __init__(self, person):
        self.person, self.http, self.identity = person, browser_of(None), {}

    def register(self, **metadata):
        usual = {"client_name": "Assistant", "redirect_uris": [BACK], "token_endpoint_auth_method": "none"}
        response = self.http.post("/oauth/register", usual | metadata, "application/json")
        self.identity = {
            name: value for name, value in response.json().items() if name in ("client_id", "client_secret")
        }
        return response

    def address(self, **changes):
        usual = {"response_type": "code", "client_id": self.identity["client_id"], "redirect_uri": BACK, "state": "s 1"}
        usual |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256", "resource": absolute("/mcp")}
        return "/oauth/authorize?" + urlencode({name: value for name, value in (usual | changes).items() if value})

    def page(self, **changes):
        return browser_of(self.person).get(self.address(**changes))

    def consent(self, *, agent="reporter", channels=("notes",), do="allow", **changes):
        return browser_of(self.person).post(self.address(**changes), {"agent": agent, "channels": channels, "do": do})

    def code(self, **changes):
        return query_of(self.consent(**changes)["Location"])["code"]

    def post(self, path, headers=None, **fields):
        form = urlencode({name: value for name, value in (self.identity | fields).items() if value})
        return self.http.post(path, form, "application/x-www-form-urlencoded", headers=headers)

    def redeem(self, code, **changes):
        usual = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER, "redirect_uri": BACK}
        return self.post("/oauth/token", **usual | changes)

    def connect(self, **changes):
        return self.redeem(self.code(**changes)).json()

    def refresh(self, tokens, **changes):
        return self.post("/oauth/token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)


@pytest.fixture
def app(world):
    world.configure(CHANNELS)
    made = App(world.admin)
    made.register()
    return made
