import pytest

from approvals.models import Person, PersonalToken
from approvals.permissions import authenticate
from approvals.surfaces import handles_of
from tests.accounts.steps import MIRA, PROFILE, grow_stale, sign_in
from tests.helpers import PASSWORD, smtp_channel

NEW_TOKEN = f"{PROFILE}tokens/new/"


@pytest.fixture
def joon(world, visitor):
    person = world.add_person("joon").who
    sign_in(visitor, person.email)
    return person


def test_a_person_changes_their_name_and_zone_and_nothing_else(joon, visitor):
    more = {"email": MIRA, "role": "admin", "groups": "finance", "slack_id": "U1"}
    page = visitor.post(PROFILE, {"name": "<b>준</b>", "time_zone": "Asia/Seoul"} | more, follow=True)

    assert "&lt;b&gt;준" in page.text
    assert "<b>준" not in page.text
    joon.refresh_from_db()
    assert joon.name == "<b>준</b>"
    assert joon.time_zone == "Asia/Seoul"
    assert joon.email == "joon@example.test"
    assert joon.role == "reviewer"
    assert joon.groups == []
    assert handles_of(joon) == {"slack_id": ""}


@pytest.mark.parametrize("form", [{"time_zone": "Mars/Olympus"}, {"name": "x" * 151}, {"name": "a\0b"}])
def test_bad_input_is_named_and_not_stored(joon, visitor, form):
    assert visitor.post(PROFILE, form).context["form"].errors.keys() == form.keys()
    assert Person.objects.values_list("name", "time_zone").get(pk=joon.pk) == ("", "")


def test_a_token_is_shown_once_and_can_be_revoked(joon, world, mailbox, visitor):
    world.configure(smtp_channel(mailbox))
    secret = visitor.post(NEW_TOKEN, {"channels": ["mail"]}).context["secret"]

    caller = authenticate(secret, "api")
    assert (caller.who, caller.channels) == (joon, ("mail",))
    assert secret not in visitor.get(PROFILE).text
    visitor.post(f"{PROFILE}tokens/{PersonalToken.objects.get().pk}/revoke/")
    assert authenticate(secret, "api") is None


def test_nobody_revokes_anothers_token_here(joon, world, visitor):
    secret = world.token(world.admin)
    assert visitor.post(f"{PROFILE}tokens/{PersonalToken.objects.get().pk}/revoke/").status_code == 404
    assert authenticate(secret, "api")


def test_an_old_session_must_confirm_before_it_gets_a_token(joon, visitor):
    grow_stale(visitor)

    asked = visitor.post(NEW_TOKEN)
    assert "Incorrect password" in visitor.post(asked.url, {"password": "wrong"}).text
    assert not PersonalToken.objects.exists()

    assert authenticate(visitor.post(asked.url, {"password": PASSWORD}).context["secret"], "api")
