"""What an admin may change in the browser, and what becomes of the secrets that they type."""

import tomllib
import zipfile
from contextlib import suppress

import pytest
from django.core.management import call_command
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.actions import configure
from approvals.config import config
from approvals.configuration import exporting, layers, revisions
from approvals.configuration.models import Revision, TypedSecret
from content import intake
from ledger.config import one_configuration
from ledger.models import Event
from sendoff import applying
from sendoff.config import parse
from tests.fakes.http import Answer
from tests.helpers import http_channel, post
from tests.world import refused

pytestmark = pytest.mark.database

SMTP = {"adapter": "smtp", "host": "smtp.example.test", "sender": "a@example.test", "username": "a"}
SMTP |= {"password": "typed-8c41e07b"}
OAUTH = {"token_url": "https://login.example.test/token", "client_id": "a", "client_secret": "typed-8c41e07b"}
API = {"adapter": "http", "base_url": "https://api.example.test", "oauth": OAUTH}
MODEL = {"provider": "openai", "model": "m", "api_key": "typed-8c41e07b"}


def stored(part):
    return configure.current().layers.get(part)


def faults(world, parts):
    return {fault.path: fault.message for fault in configure.plan(world.admin, parts).faults}


def test_a_new_channel_sends_with_its_typed_secret(world, change, crm, receiver):
    change({"channels.crm": crm})
    world.reaches(world.approved("crm", post()), "sent")
    assert receiver.requests[0].headers["Authorization"] == "Bearer old-5d1c9e7a41"


def test_only_an_admin_changes_it(world, crm):
    assert refused(configure.plan, world.add_person("joon"), {"channels.crm": crm}).status == 403


def test_a_form_of_a_part_that_has_changed_since_is_refused(world, change, crm):
    base = change({"channels.crm": crm}).number
    change({"channels.crm": stored("channels.crm") | {"concurrency": 2}})
    assert refused(configure.plan, world.admin, {"channels.crm": None}, base).code == "stale"


def test_changes_to_different_parts_both_hold(world, change, crm):
    planned = configure.plan(world.admin, {"channels.crm": crm})
    change({"channels.tools": {"adapter": "agent"}})
    configure.save(world.admin, planned)
    assert set(config().channels) == {"crm", "tools"}


def test_a_form_that_is_posted_twice_makes_one_revision(world, crm):
    planned = configure.plan(world.admin, {"channels.crm": crm})
    first, second = (configure.save(world.admin, planned) for _ in range(2))
    assert first.number == second.number


def test_a_channel_that_stays_the_same_keeps_its_adapter(change, crm):
    change({"channels.crm": crm})
    before = config().routes["crm"].adapter
    change({"policies": [{"quorum": 2}]})
    assert config().routes["crm"].adapter is before


def test_a_request_keeps_its_revision_while_another_thread_takes_one_up(world, settings):
    with one_configuration():
        before = config()
        settings.SENDOFF = parse("lease = 7", world.home)
        assert config() is before


def test_a_revision_that_was_altered_in_the_database_does_not_count(world, change):
    revision = change({"channels.tools": {"adapter": "agent"}})
    Revision.objects.filter(pk=revision.pk).update(content=revision.content.replace("tools", "forged"))
    assert revisions.current().layers.browser == {}


class TestTheFileBinds:
    @pytest.mark.parametrize("value", [None, {"adapter": "agent"}])
    def test_its_channel_is_neither_removed_nor_replaced(self, world, receiver, value):
        world.configure(http_channel(receiver))
        assert "sendoff.toml" in faults(world, {"channels.crm": value})["channels.crm"]

    def test_nor_through_the_whole_table(self, world):
        assert "channels" in faults(world, {"channels": {"x": {"adapter": "file", "root": "/"}}})

    def test_its_rule_applies_beside_a_laxer_one(self, world, change, receiver):
        world.configure(http_channel(receiver), "[[policies]]\nquorum = 2")
        change({"policies": [{"channel": "crm", "quorum": 1}]})
        assert world.approved("crm", post()).state == "pending"

    def test_its_catch_all_does_not_hide_a_stricter_rule(self, world, change, receiver):
        world.configure(http_channel(receiver), "[[policies]]\nquorum = 1")
        change({"policies": [{"channel": "crm", "deny": True}]})
        assert world.submit("crm", post()).state == "rejected"

    def test_it_takes_over_a_name(self, world, change, receiver, crm):
        change({"channels.crm": crm})
        world.configure(http_channel(receiver))
        assert (configure.current().layers.browser, TypedSecret.objects.count()) == ({}, 0)

    def test_a_fault_counts_the_rules_of_the_browser(self, world):
        world.configure("[[policies]]\nquorum = 2")
        assert list(faults(world, {"policies": [{"quorum": 0}]})) == ["policies[0].quorum"]

    @pytest.mark.parametrize(
        ("part", "value", "path"),
        [
            ("channels.x", {"adapter": "mcp", "command": ["true"]}, "channels.x.command"),
            ("channels.x", {"adapter": "mcp", "url": "http://a.test", "env": {"A": "b"}}, "channels.x.env"),
            ("channels.x", {"adapter": "file", "root": "reports"}, "channels.x.root"),
            ("channels.x", SMTP | {"ca_file": "ca.pem"}, "channels.x.ca_file"),
            ("channels.x", SMTP | {"password": {"env": "HOME"}}, "channels.x.password"),
            ("channels.x", API | {"oauth": {"service_account_file": "k"}}, "channels.x.oauth.service_account_file"),
            ("notices", SMTP | {"ca_file": "ca.pem"}, "notices.ca_file"),
            ("policies", [{"name": {"env": "HOME"}}], "policies[0].name"),
            ("signin", {"require_second_factor": "nobody"}, "signin"),
        ],
    )
    def test_what_reaches_into_the_server_is_for_the_file_alone(self, world, part, value, path):
        assert "sendoff.toml" in faults(world, {part: value})[path]


class TestTypedSecrets:
    def test_it_is_stored_nowhere_in_the_clear(self, change):
        revision = change({"channels.mail": SMTP | {"username": SMTP["password"]}})
        rows = [*Revision.objects.values(), *TypedSecret.objects.values(), *Event.objects.values()]
        assert "8c41e07b" not in str(rows) + exporting.as_toml(revision)

    @pytest.mark.parametrize(
        ("part", "table", "edit"),
        [
            ("channels.x", SMTP, {"host": "other.example.test"}),
            ("channels.x", SMTP, {"port": 2525}),
            ("channels.x", SMTP, {"security": "none"}),
            ("channels.x", SMTP | {"security": "tls"}, {"security": "starttls"}),
            ("channels.x", SMTP, {"lookup": {"host": "imap.example.test"}}),
            ("channels.x", API, {"base_url": "http://api.example.test"}),
            ("channels.x", API, {"proxy": "http://proxy.example.test:3128"}),
            ("models.x", MODEL, {"base_url": "https://other.example.test"}),
            ("models.x", MODEL, {"provider": "anthropic"}),
        ],
    )
    def test_it_does_not_follow(self, world, change, part, table, edit):
        change({part: table})
        [message] = faults(world, {part: stored(part) | edit}).values()
        assert "type it again" in message

    def test_it_does_not_follow_a_token_url(self, world, change):
        change({"channels.x": API})
        table = stored("channels.x")
        table["oauth"]["token_url"] = "https://other.example.test/token"
        assert list(faults(world, {"channels.x": table})) == ["channels.x.oauth.client_secret"]

    @pytest.mark.parametrize("edit", [{"security": "tls"}, {"sender": "b@example.test"}, {"concurrency": 1}])
    def test_it_stays_otherwise(self, change, edit):
        change({"channels.x": SMTP})
        change({"channels.x": stored("channels.x") | edit})
        assert config().channels["x"].settings.password.get_secret_value() == SMTP["password"]

    def test_another_channel_cannot_borrow_it(self, world, change):
        change({"channels.x": SMTP})
        assert list(faults(world, {"channels.y": stored("channels.x")})) == ["channels.y.password"]

    def test_another_key_cannot_borrow_it(self, world, change):
        change({"channels.x": SMTP})
        table = stored("channels.x")
        assert list(faults(world, {"channels.x": table | {"username": table["password"]}})) == ["channels.x.username"]

    def test_what_failed_on_the_old_one_is_resent_with_the_new(self, world, change, crm, receiver):
        receiver.script("/v1/denied", Answer(401), 200)
        receiver.script("/v1/invalid", Answer(422))
        change({"channels.crm": crm})
        denied, _ = (world.reaches(world.approved("crm", post(name)), "failed") for name in ("denied", "invalid"))
        assert configure.failed_on_old_secret("crm") == []
        change({"channels.crm": crm | {"headers": {"Authorization": "Bearer new-77aa99bb11"}}})
        assert configure.failed_on_old_secret("crm") == [denied]
        assert configure.resend(world.admin, "crm", [denied.id]) == 1
        world.reaches(denied, "sent")
        assert receiver.requests[-1].headers["Authorization"] == "Bearer new-77aa99bb11"

    def test_without_it_operations_wait_until_it_is_typed_again(self, world, change, crm):
        change({"channels.crm": crm})
        operation = world.approved("crm", post())
        TypedSecret.objects.all().delete()  # as in a backup
        world.configure("")
        world.run_jobs(starters=True)
        world.settle()
        assert world.get(operation).state == "approved"
        assert refused(world.submit, "crm", post("more")).code == "channel_unavailable"
        change({"channels.crm": crm})
        assert world.reaches(operation, "sent").version == 1

    def test_without_it_pages_still_open(self, world, change, crm, client):
        change({"channels.crm": crm})
        operation = world.submit("crm", post())
        TypedSecret.objects.all().delete()
        world.configure("")
        client.force_login(world.admin.who)
        for path in ("/", f"/operations/{operation.id}/", "/console/", "/console/channels/", "/console/workers/"):
            assert "Cannot be used: channels.crm" in client.get(path).text


class TestBringingBack:
    def back(self, world, revision):
        planned = configure.plan_return(world.admin, revision.number)
        configure.save(world.admin, planned)
        return planned

    def test_a_replaced_secret_does_not_come_back(self, world, change):
        first = change({"channels.x": SMTP})
        change({"channels.x": SMTP | {"password": "newer-90ab33cd", "concurrency": 1}})
        self.back(world, first)
        channel = config().channels["x"]
        assert (channel.concurrency != 1, channel.settings.password.get_secret_value()) == (True, "newer-90ab33cd")

    def test_todays_secret_does_not_go_to_the_old_host(self, world, change):
        first = change({"channels.x": SMTP})
        change({"channels.x": SMTP | {"host": "other.example.test"}})
        assert self.back(world, first).missing_secrets == ["channels.x.password"]
        assert config().unusable_channels == {"x"}

    def test_the_command_brings_back_the_files_layer_too(self, world, receiver):
        world.configure(http_channel(receiver, 'headers.X-Key = "filed-90ab33cd"'))
        number = configure.current().number
        world.configure("")
        call_command("config", "revert", number)
        revisions.take_up()
        world.reaches(world.approved("crm", post()), "sent")


def test_the_trail_says_who_changed_what(world, change):
    change({"channels.x": SMTP})
    change({"channels.x": stored("channels.x") | {"password": "newer-90ab33cd", "undo": 5}})
    event = Event.objects.filter(kind="config.changed").latest("id")
    expected = ["~ channels.x.password: (a secret) -> (a new value)", "+ channels.x.undo = 5"]
    assert (event.actor, event.facts["changes"]) == (world.admin.actor, expected)


def test_an_export_is_a_file_that_gives_the_same(world, change, receiver, monkeypatch):
    world.configure(http_channel(receiver, 'headers.X-Key = "filed-90ab33cd"'))
    rule = {"channel": "mail", "when": [{"field": "subject", "equals": ["주문"]}], "reviewers": None}
    text = exporting.as_toml(change({"channels.mail": SMTP, "policies": [rule]}))
    assert tomllib.loads(text)["channels"]["mail"]["password"] == {"env": "CHANNELS_MAIL_PASSWORD"}
    monkeypatch.setenv("CHANNELS_MAIL_PASSWORD", SMTP["password"])
    monkeypatch.setenv("CHANNELS_CRM_HEADERS_X_KEY", "filed-90ab33cd")
    again = parse(text, world.home)
    assert (again.channels, again.policies) == (config().channels, config().policies)


def test_a_backup_holds_the_configuration_but_no_typed_secret(change, tmp_path):
    change({"channels.x": SMTP})
    call_command("backup", tmp_path / "copy")
    with zipfile.ZipFile(tmp_path / "copy") as backup:
        everything = b"".join(map(backup.read, backup.namelist())).decode()
    assert "smtp.example.test" in everything
    assert TypedSecret.objects.get().value not in everything


KEYS = st.sampled_from(
    "adapter host password proxy oauth command headers rate count fallback facts channel when env $typed $file".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.sampled_from(["smtp", "http", "mcp", "x", "", "http://[", 7, 0.5, True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
PARTS = st.sampled_from(["channels.x", "channels.y", "channels.!", "channels", "models.x", "policies", "slack", "what"])


def test_any_settings_give_a_configuration_or_faults(world, change):
    change({"channels.x": API | {"rate": {"count": 1, "per": 1}}})

    @settings(max_examples=150)
    @given(PARTS, VALUES, st.booleans())
    def check(part, value, is_an_edit):
        if is_an_edit and isinstance(value, dict):
            value = stored("channels.x") | value
        planned = configure.plan(world.admin, {part: value})
        assert bool(planned.faults) != bool(planned.config)
        for tolerant in (False, True):
            with suppress(intake.Invalid):
                applying.plan(layers.document_of({part: value}), tolerant=tolerant)

    check()


def test_an_export_gives_no_two_secrets_one_variable(change):
    revision = change({f"channels.{name}": SMTP for name in ("eu-mail", "eu_mail", "메일", "편지")})
    channels = tomllib.loads(exporting.as_toml(revision))["channels"]
    assert len({table["password"]["env"] for table in channels.values()}) == 4


def test_an_export_never_joins_two_lists_of_rules_into_a_looser_one(world, change):
    world.configure("[[policies]]\nquorum = 1")
    exported = tomllib.loads(exporting.as_toml(change({"policies": [{"quorum": 2}]})))
    assert (exported["policies"], exported["browser_policies"]) == ([{"quorum": 1}], [{"quorum": 2}])
    with pytest.raises(intake.Invalid, match="browser_policies"):
        applying.plan(exported)
