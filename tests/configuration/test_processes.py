"""Real processes follow the configuration, and commands work without its secrets."""

import os
from contextlib import closing

import pytest

from tests import postgres
from tests.fakes.slack import Slack
from tests.fakes.slack_user import SlackUser
from tests.helpers import http_channel, post, until
from tests.installation import Installation
from tests.slack.tables import slack_table

pytestmark = pytest.mark.database


def test_running_processes_follow_a_change_and_a_second_home(installation, receiver, tmp_path):
    installation.configure(http_channel(receiver, 'headers.X-Key = "first-90ab33cd"'))
    installation.start("serve")
    waiting = installation.submit("crm", post("waiting"))

    # A new key and a new address, with a path.
    url = f"http://localhost:{installation.port}/gate"
    crm = http_channel(receiver, 'headers.X-Key = "second-90ab33cd"')
    installation.configure(crm, public_url=url)
    installation.cli("config", "apply")
    installation.reaches(installation.decide(waiting).json(), "sent")
    assert receiver.requests[-1].headers["X-Key"] == "second-90ab33cd"
    page = installation.http.get("/gate/accounts/login/")
    assert 'href="/gate/static/' in page.text
    assert "Path=/gate" in page.headers["Set-Cookie"]

    # Another machine starts with another file, and goes away.
    with closing(Installation(tmp_path, installation.env.get("DATABASE_URL"))) as second:
        for name in ("secret.key", "sendoff.sqlite3"):
            (tmp_path / name).symlink_to(installation.home / name)
        second.configure(crm, http_channel(receiver, name="added"))
        second.start("web")
    until(lambda: "added" in installation.api(installation.agent, "/channels").text, "the new channel")
    installation.reaches(installation.approved("added", post("added")), "sent")


def test_a_token_is_revoked_without_the_secrets_and_with_a_broken_file(installation, receiver):
    installation.configure(http_channel(receiver, 'headers.X-Key = { env = "CRM_KEY" }'))
    installation.env["CRM_KEY"] = "varied-90ab33cd"
    installation.cli("config", "apply")
    del installation.env["CRM_KEY"]
    installation.cli("pause", "crm")
    installation.configure("[channels.crm")
    installation.cli("agent", "revoke", "reporter")
    assert installation.query("SELECT count(*) FROM ledger_agenttoken WHERE revoked_at IS NULL") == [(0,)]


def test_a_restore_brings_back_the_configuration_and_keeps_typed_secrets(installation, receiver, tmp_path):
    table = {"adapter": "http", "base_url": receiver.url, "headers": {"X-Key": "typed-90ab33cd"}}
    script = f"""
from approvals.actions import configure
from approvals.models import Person
from approvals.permissions import Caller
admin = Caller(Person.objects.get(), "browser")
configure.save(admin, configure.plan(admin, {{"channels.crm": {table}}}))"""
    installation.cli("shell", "-c", script)
    installation.cli("backup", tmp_path / "copy")
    assert "cannot be used" not in installation.run("restore", tmp_path / "copy").stdout

    with closing(Installation(tmp_path / "new")) as elsewhere:
        elsewhere.home.mkdir()
        assert "channels.crm cannot be used yet" in elsewhere.run("restore", tmp_path / "copy").stdout
        assert receiver.url in elsewhere.run("config", "export").stdout


def test_a_move_to_postgresql_keeps_typed_secrets(tmp_path):
    if "DATABASE_URL" not in os.environ:
        pytest.skip("runs with --postgres")
    with closing(Installation(tmp_path)) as home:
        home.cli("shell", "-c", "from approvals.configuration import vault; vault.store({'id': 'typed-90ab33cd'})")
        home.cli("backup", tmp_path / "copy")
        home.env["DATABASE_URL"] = postgres.create_database(os.environ["DATABASE_URL"])
        home.cli("restore", "--move", tmp_path / "copy")
        assert home.query("SELECT id FROM configuration_typedsecret") == [("id",)]


def test_slack_is_set_up_while_running(installation, receiver):
    installation.configure(http_channel(receiver))
    installation.cli("user", "change", "mira@example.test", "--slack-id", "UMIRA")
    installation.start("serve")
    operation = installation.submit("crm", post("waiting"))
    with Slack() as slack:
        installation.configure(http_channel(receiver), slack_table(slack, app_token=slack.app_token))
        installation.cli("config", "apply")
        [card, *_] = until(lambda: slack.about("/waiting"), "the card of what was waiting")
        SlackUser(slack, slack.sockets.deliver, "UMIRA").press(card, "Approve")
        installation.reaches(operation, "sent")
