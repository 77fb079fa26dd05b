"""Access never widens by accident."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from approvals.actions import access, people
from approvals.models import Person
from approvals.permissions import authenticate
from approvals.surfaces import handles_of
from ledger.models import Agent, AgentToken
from sendoff.callbacks import webhooks
from sendoff.callbacks.models import Webhook
from tests.accounts.steps import MIRA, PROFILE, fields_of
from tests.world import SET_UP

pytestmark = pytest.mark.database

BILLER = "/console/agents/biller/"


def command(line):
    return call_command(*line.split(), stdout=StringIO())


def channels_of(printed):
    return authenticate(printed.split()[-1], "api").channels


@pytest.fixture
def biller(office):
    command("agent add biller --channel crm --channel files")
    return Agent.objects.get(name="biller")


@pytest.fixture
def joon(office):
    return office.add_person("joon", "admin", groups=["finance"]).who


def page_of(person):
    return f"/console/people/{person.pk}/"


class TestTokens:
    def test_a_new_one_keeps_its_agents_channels_and_says_so(self, biller):
        printed = command("agent token biller")
        assert channels_of(printed) == ("crm", "files")
        assert "only crm, files" in printed

    def test_also_after_all_were_revoked(self, biller):
        command("agent revoke biller")
        assert channels_of(command("agent token biller")) == ("crm", "files")

    def test_an_unlimited_one_from_an_earlier_release_is_not_copied(self, biller):
        AgentToken.issue(agent=biller, channels="")
        assert channels_of(command("agent token biller")) == ("crm", "files")

    def test_a_channel_that_left_the_configuration_does_not_lift_the_limit(self, office, biller):
        office.configure("")
        assert channels_of(command("agent token biller")) == ("crm", "files")

    def test_an_agent_that_was_narrowed_stays_so(self, office):
        command("agent revoke reporter")
        command("agent token reporter --channel crm")
        assert channels_of(command("agent token reporter")) == ("crm",)

    def test_another_channel_takes_widen(self, biller):
        with pytest.raises(CommandError, match=r"only crm, files, not spare.*--widen"):
            command("agent token biller --channel spare")
        assert channels_of(command("agent token biller --channel spare --widen")) == ("spare",)

    def test_widening_holds_for_that_token_alone(self, biller):
        assert channels_of(command("agent token biller --widen")) == ()
        assert channels_of(command("agent token biller")) == ("crm", "files")

    def test_no_channel_in_common_never_means_all(self, biller):
        command("agent revoke biller")
        command("agent token biller --channel spare --widen")
        with pytest.raises(CommandError, match="--widen"):
            command("agent token biller")

    @pytest.mark.parametrize(
        ("ticked", "expected"),
        [({}, ("crm", "files")), ({"widen": "on"}, ()), ({"channels": "spare", "widen": "on"}, ("spare",))],
    )
    def test_in_the_console(self, biller, admin, ticked, expected):
        assert channels_of(admin.post(BILLER, {"do": "issue"} | ticked).context["secret"]) == expected

    def test_the_console_refuses_another_channel(self, biller, admin):
        assert "also tick “Allow more”" in admin.post(BILLER, {"do": "issue", "channels": "spare"}).text
        assert biller.tokens.count() == 1

    def test_a_personal_one_keeps_the_limit_of_the_one_it_replaces(self, office):
        command(f"user token {MIRA} --channel crm")
        command(f"user revoke {MIRA}")
        assert channels_of(command(f"user token {MIRA}")) == ("crm",)
        assert channels_of(command(f"user token {MIRA} --widen")) == ()

    def test_a_deactivated_agent_gets_none(self, biller, admin):
        access.set_agent_active(SET_UP, biller, False)
        assert "has been deactivated" in admin.post(BILLER, {"do": "issue"}, follow=True).text


class TestAPageOpenedEarlier:
    @pytest.fixture
    def stale(self, joon, admin):
        form = fields_of(admin.get(page_of(joon))) | {"do": "save"}
        people.change_person(SET_UP, joon, role="reviewer", groups=[], slack_id="UJOON")
        return form

    def test_saves_only_what_was_edited(self, joon, admin, stale):
        admin.post(page_of(joon), stale | {"name": "Joon"})
        joon.refresh_from_db()
        assert joon.name == "Joon"
        assert joon.role == "reviewer"
        assert joon.groups == []
        assert handles_of(joon) == {"slack_id": "UJOON"}

    def test_refuses_an_edit_of_what_has_changed_and_keeps_the_rest(self, joon, admin, stale):
        refused = admin.post(page_of(joon), stale | {"name": "Joon", "groups": "finance, legal"})
        assert "You had entered “finance, legal”" in refused.text
        assert Person.objects.get(pk=joon.pk).name == ""

        admin.post(page_of(joon), fields_of(refused) | {"do": "save"})
        joon.refresh_from_db()
        assert (joon.name, joon.role, joon.groups) == ("Joon", "reviewer", [])

    def test_restores_nothing_by_way_of_a_form_with_errors(self, joon, admin, stale):
        refused = admin.post(page_of(joon), stale | {"name": "x" * 200})
        admin.post(page_of(joon), fields_of(refused) | {"do": "save", "name": "Joon"})
        joon.refresh_from_db()
        assert (joon.name, joon.role, joon.groups) == ("Joon", "reviewer", [])

    def test_restores_no_name_on_the_profile(self, office, admin):
        form = fields_of(admin.get(PROFILE))
        people.change_person(SET_UP, office.admin.who, name="Mira Seo")
        admin.post(PROFILE, form | {"time_zone": "Asia/Seoul"})
        assert Person.objects.values_list("name", "time_zone").get() == ("Mira Seo", "Asia/Seoul")

    @pytest.mark.parametrize("now", [[], ["https://new.example.test/hook"]])
    def test_restores_no_webhook(self, biller, admin, now):
        webhooks.set_url(SET_UP, biller, "https://old.example.test/hook")
        form = fields_of(admin.get(f"{BILLER}webhook/"))
        webhooks.remove(SET_UP, biller)
        for url in now:
            webhooks.set_url(SET_UP, biller, url)

        admin.post(f"{BILLER}webhook/", form | {"do": "set"})

        assert list(Webhook.objects.values_list("url", flat=True)) == now


class TestAnAdminsOwnAccount:
    @pytest.mark.parametrize("groups", ["finance", " Finance ,"])
    def test_they_cannot_join_a_group(self, office, admin, groups):
        page = admin.post(page_of(office.admin.who), {"do": "save", "role": "admin", "groups": groups})
        assert "cannot give yourself a group" in page.text
        assert Person.objects.get().groups == []

    def test_they_can_leave_one(self, joon, client):
        client.force_login(joon)
        client.post(page_of(joon), fields_of(client.get(page_of(joon))) | {"do": "save", "groups": ""})
        assert Person.objects.get(pk=joon.pk).groups == []

    def test_another_admin_can_add_them(self, office, joon, client):
        client.force_login(joon)
        client.post(page_of(office.admin.who), {"do": "save", "role": "admin", "groups": "finance"})
        assert Person.objects.get(email=MIRA).groups == ["finance"]

    @pytest.mark.parametrize("action", ["invite", "recover"])
    def test_they_get_no_link_that_replaces_their_password(self, office, admin, action):
        assert "on your profile" in admin.post(page_of(office.admin.who), {"do": action}, follow=True).text
        assert Person.objects.get().has_usable_password()
