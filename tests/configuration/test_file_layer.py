"""When sendoff.toml is applied, and where its secrets are."""

from io import StringIO

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command

from approvals.configuration import revisions, vault
from approvals.configuration.models import Revision
from ledger.models import Control, Event
from sendoff import applying
from sendoff.config import config, parse
from tests.helpers import http_channel, post
from tests.world import SET_UP
from workflows import catalog
from workflows.engine import runs
from workflows.language import parsing

pytestmark = pytest.mark.database

CRM = '[channels.crm]\nadapter = "http"\nbase_url = "https://crm.example.test"\n'
KEYED = CRM + 'headers.X-Key = "filed-90ab33cd"\n'
FROM_ENVIRONMENT = CRM + 'headers.X-Key = { env = "CRM_KEY" }\n'


@pytest.fixture
def start(world, settings):
    """As a new process does, in a home of this name."""

    def start(text, home="first", port=None):
        folder = world.home / home
        folder.mkdir(exist_ok=True)
        (folder / "sendoff.toml").write_text(text)
        vault._seen.clear()
        settings.SENDOFF = parse("", folder)
        applying.start(port)
        return config()

    return start


def command(text, *arguments):
    (config().home / "sendoff.toml").write_text(text)
    call_command("config", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def test_a_file_that_has_not_changed_is_not_applied_again(start):
    start("lease = 11")
    start("lease = 12", "second")
    assert start("# Only a comment.\nlease = 11").lease == 12


def test_one_that_has_changed_is(start):
    start("lease = 11")
    start("lease = 12", "second")
    assert start("lease = 13").lease == 13


def test_the_same_file_in_another_home_makes_no_revision(start):
    assert start(KEYED).revision == start(KEYED, "second").revision


def test_a_new_homes_empty_file_wipes_nothing(start):
    start(CRM)
    assert list(start("", "second").channels) == ["crm"]


def test_emptying_a_file_is_a_change(start):
    start(CRM)
    assert not start("").channels


@pytest.mark.parametrize("broken", ["[channels.crm", CRM + "retry = 7", FROM_ENVIRONMENT])
def test_a_start_with_a_broken_file_keeps_the_revision_and_its_secrets(start, broken):
    start(KEYED)
    assert start(broken).channels["crm"].settings.headers["X-Key"].get_secret_value() == "filed-90ab33cd"


def test_without_a_revision_a_broken_file_stops_the_start(start):
    Revision.objects.all().delete()
    Control.objects.update(revision=0)
    with pytest.raises(ImproperlyConfigured, match="retry"):
        start(CRM + "retry = 7")


def test_a_home_that_lacks_a_secret_uses_the_channel_once_its_file_has_it(start):
    start(KEYED)
    assert start("", "second").unusable_channels == {"crm"}
    (config().home / "sendoff.toml").write_text(KEYED + "# Arrived by git.")
    revisions.take_up()
    assert not config().unusable


def test_a_channel_is_not_used_without_its_fallback(start):
    start(KEYED + '[channels.main]\nadapter = "http"\nbase_url = "https://a.example.test"\nfallback = "crm"')
    assert start("", "second").unusable_channels == {"crm", "main"}


def test_no_channel_is_used_without_the_rules(start, monkeypatch):
    text = CRM + '[[policies]]\nreviewers = { env = "GROUP" }'
    monkeypatch.setenv("GROUP", "finance")
    start(text)
    monkeypatch.delenv("GROUP")
    assert start(text).unusable_channels == {"crm"}


def test_a_changed_variable_that_is_no_secret_makes_a_revision(start, monkeypatch):
    text = '[channels.crm]\nadapter = "http"\nbase_url = { env = "CRM_URL" }'
    monkeypatch.setenv("CRM_URL", "https://a.example.test")
    first = start(text).revision
    monkeypatch.setenv("CRM_URL", "https://b.example.test")
    assert start(text).revision == first + 1


def test_another_part_can_be_applied_without_a_channels_secret(start, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "varied-90ab33cd")
    start(FROM_ENVIRONMENT)
    monkeypatch.delenv("CRM_KEY")
    command(FROM_ENVIRONMENT + '[[policies]]\nchannel = "crm"\nquorum = 2', "apply")
    assert config().policies[0].quorum == 2


def test_no_secret_of_the_file_reaches_the_database_or_the_terminal(start, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "varied-90ab33cd")
    start("")
    text = f"""metrics_token = "opens-metrics-90ab33cd"
        {FROM_ENVIRONMENT}
        proxy = "http://user:passes-90ab33cd@proxy.example.test:3128"
        [channels.hook]
        adapter = "http"
        base_url = "https://hooks.slack.com/services/T0123/B0123/Xq7Lm2Zp90ab33cdVb8Nk4Ty"
        [channels.tools]
        adapter = "mcp"
        command = ["server", "--token", "argued-90ab33cd"]
        env.KEY = "handed-90ab33cd"
        """
    printed = [command(text, action) for action in ("check", "apply", "history", "export")]
    kept = (config().home / vault.APPLIED_FILE).read_text()
    assert "90ab33cd" not in str([*Revision.objects.values(), *Event.objects.values(), printed, kept])


def test_check_says_what_would_change_and_changes_nothing(world, start, receiver):
    before = start(http_channel(receiver)).revision
    world.approved("crm", post())
    printed = command(http_channel(receiver) + "[[policies]]\nquorum = 2", "check")
    assert "+ the file's rule 1 = { quorum = 2 }" in printed
    assert "void the approvals of 1 operation" in printed
    assert Control.objects.get().revision == before


def test_check_does_not_promise_to_void_nothing_on_a_channel_that_it_cannot_use(world, start, monkeypatch):
    monkeypatch.setenv("CRM_KEY", "only-the-server-has-it")
    start(FROM_ENVIRONMENT)
    world.approved("crm", post())
    monkeypatch.delenv("CRM_KEY")
    assert "perhaps of those on the channels" in command(FROM_ENVIRONMENT + "[[policies]]\nquorum = 2", "check")


def test_links_use_the_port_of_the_web_server(start):
    start("", port=9123)
    assert start("").public_url == "http://127.0.0.1:9123"


def test_a_workflow_waits_for_a_secret_that_is_missing(world, start):
    start(KEYED)
    start("", "second")
    nodes = [
        {"id": "go", "name": "Go", "type": "trigger", "config": {}},
        {"id": "get", "name": "Get", "type": "read", "config": {"channel": "crm", "path": "/a"}},
    ]
    graph = parsing.read({"nodes": nodes, "edges": [{"from": "go", "to": "get"}]})
    catalog.activate(SET_UP, catalog.save(SET_UP, "weekly", graph))
    run, _ = runs.start(SET_UP, catalog.find("weekly"), {})
    world.run_jobs()
    run.refresh_from_db()
    assert (run.state, run.results.filter(state="failed").count()) == ("running", 0)
