import io

import pytest
from django.core.management import call_command
from django.utils import timezone

from approvals.actions import access, controls, people
from ledger.models import Event
from sendoff.oauth import connections
from sendoff.oauth.connections import caller_at_mcp
from tests.oauth.conftest import browser_of, query_of
from tests.world import SET_UP

pytestmark = pytest.mark.database


@pytest.fixture
def owner(world, app):
    app.person = world.add_person("joon")
    people.set_owner(SET_UP, world.agent.who, app.person.who)
    return app.person


def test_the_page_shows_where_access_goes_and_the_apps_name_stays_text(app):
    app.register(client_name="<b>Helper</b>\u202e")
    page = app.page().text
    assert "<strong>assistant.example.test</strong>" in page
    assert "&lt;b&gt;Helper" in page
    assert "\u202e" not in page


def test_declining_tells_the_app_and_stores_nothing(app):
    assert query_of(app.consent(do="deny")["Location"])["error"] == "access_denied"
    assert not connections.live()


def test_an_owner_connects_only_their_own_agent(world, app, owner):
    world.add_agent("other")
    assert app.consent(agent="other").status_code == 403
    assert caller_at_mcp(app.connect()["access_token"]).who == world.agent.who
    assert Event.objects.filter(kind="token.issued").latest("id").actor == owner.actor


def test_a_reviewer_who_owns_no_agent_connects_none(world, app):
    app.person = world.add_person("joon")
    assert app.consent().status_code == 403


@pytest.mark.parametrize("channels", [[], ["books"], ["notes", "books"], ["unknown"]])
def test_only_some_of_the_agents_own_channels_can_be_given(app, channels):
    access.add_agent(SET_UP, "narrow", ["notes"])
    assert app.consent(agent="narrow", channels=channels).context["form"].errors
    assert not connections.live()


def test_a_connection_does_not_change_what_the_agents_next_token_may_use(world, app):
    access.revoke_token(SET_UP, world.agent.who.tokens.get())
    app.connect()
    assert access.default_channels(world.agent.who) is None


def deactivate_the_agent_for_a_while(world, owner):
    for active in (False, True):
        access.set_agent_active(SET_UP, world.agent.who, active)


def deactivate_the_person_for_a_while(world, owner):
    for active in (False, True):
        people.change_person(SET_UP, owner.who, is_active=active)


def give_the_agent_away_for_a_while(world, owner):
    for person in (world.admin, owner):
        people.set_owner(SET_UP, world.agent.who, person.who)


def make_the_person_an_auditor(world, owner):
    people.change_person(SET_UP, owner.who, role="auditor")


def revoke_the_agents_tokens(world, owner):
    call_command("agent", "revoke", "reporter", stdout=io.StringIO())


def revoke_the_persons_tokens(world, owner):
    call_command("user", "revoke", owner.who.email, stdout=io.StringIO())


def revoke_in_the_console(world, owner):
    console = browser_of(world.admin)
    assert "for the app <bdi>Assistant" in console.get("/console/agents/reporter/").text
    console.post("/console/agents/reporter/", {"do": "revoke", "token": connections.live().get().pk})


def disconnect_as_the_owner(world, owner):
    browser_of(owner).post("/accounts/apps/", {"connection": connections.live().get().pk})


@pytest.mark.parametrize(
    "end",
    [
        deactivate_the_agent_for_a_while,
        deactivate_the_person_for_a_while,
        give_the_agent_away_for_a_while,
        make_the_person_an_auditor,
        revoke_the_agents_tokens,
        revoke_the_persons_tokens,
        revoke_in_the_console,
        disconnect_as_the_owner,
    ],
)
def test_a_connection_ends_for_good(world, app, owner, end):
    tokens = app.connect()
    end(world, owner)
    assert caller_at_mcp(tokens["access_token"]) is None
    assert app.refresh(tokens).json()["error"] == "invalid_grant"


def test_an_admins_connection_ends_with_their_role(world, app):
    world.add_person("ana", "admin")
    app.connect()
    people.change_person(SET_UP, world.admin.who, role="reviewer")
    assert not connections.live()


def test_a_stranger_neither_sees_nor_ends_a_connection(world, app):
    app.connect()
    stranger = browser_of(world.add_person("joon"))
    assert "Assistant" not in stranger.get("/accounts/apps/").text
    stranger.post("/accounts/apps/", {"connection": connections.live().get().pk})
    assert connections.live()


def test_a_restore_suspends_it(app):
    tokens = app.connect()
    controls.distrust(SET_UP, timezone.now())
    assert caller_at_mcp(tokens["access_token"]) is None
    assert app.refresh(tokens).status_code == 400
