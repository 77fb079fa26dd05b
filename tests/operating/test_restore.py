"""The commands, on real homes."""

import json
import signal
import sqlite3
import zipfile
from contextlib import closing

import pytest

from sendoff.backups.archive import MANIFEST
from tests import postgres
from tests.helpers import http_channel, post, until
from tests.installation import Installation

pytestmark = [pytest.mark.database, pytest.mark.timeout(600)]  # each restore runs every migration

AWKWARD = {"text": "박도윤 \\N\t'\"\r\n😀", "id": 2**63 + 1}
WORKFLOW = {
    "nodes": [
        {"id": "start", "type": "trigger", "name": "By hand", "config": {}},
        {"id": "ping", "type": "send", "name": "Ping", "config": {"channel": "crm", "payload": {"path": "/ping"}}},
    ],
    "edges": [{"from": "start", "to": "ping"}],
}


def refusal(installation, *arguments):
    done = installation.run(*arguments)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_a_restored_backup_does_not_send_again(installation, receiver):
    backup = installation.home / "before.backup"
    installation.configure(http_channel(receiver))
    installation.cli("workflow", "add", "ping", "-", stdin=json.dumps(WORKFLOW))
    installation.cli("workflow", "activate", "ping", 1)  # it and its version now refer to each other
    installation.start("web")
    queued = installation.approved("crm", post("queued", json=AWKWARD), title=AWKWARD["text"])
    installation.cli("backup", backup)
    installation.start("worker")
    installation.reaches(queued, "sent")
    later = installation.submit("crm", post("later"))
    assert "Stop" in refusal(installation, "restore", backup)
    installation.stop("web", "worker", number=signal.SIGTERM)

    installation.cli("restore", backup)
    installation.start("serve")
    assert installation.api(installation.agent, "/operations").status_code == 401
    installation.cli("restored", "reconfirm", "--all")
    installation.cli("resume")
    installation.reaches(installation.approved("crm", post("new")), "sent")
    now = installation.get(queued)
    assert (now["state"], now["payload"], now["title"]) == ("unknown", queued["payload"], queued["title"])
    assert len(receiver.to("/queued")) == 1
    assert installation.api(installation.agent, f"/operations/{later['id']}").status_code == 404
    [replaced] = installation.home.glob("replaced-*.backup")
    assert later["id"].replace("-", "") in zipfile.ZipFile(replaced).read("ledger_operation.jsonl").decode().replace(
        "-", ""
    )
    assert "version 1 is active" in installation.cli("workflow", "list")
    installation.cli("verify")


def test_a_restore_that_fails_half_way_changes_nothing(installation, tmp_path):
    installation.cli("backup", tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        manifest = json.loads(good.read(MANIFEST))
        manifest["tables"]["ledger_agent"]["rows"] *= 2
        for name in good.namelist():
            doubled = good.read(name) * (2 if name == "ledger_agent.jsonl" else 1)
            bad.writestr(name, json.dumps(manifest) if name == MANIFEST else doubled)
    installation.cli("agent", "add", "later")
    assert "unique" in refusal(installation, "restore", tmp_path / "bad").lower()
    assert "later" in installation.run("agent", "list").stdout and not list(installation.home.glob(".*restoring*"))


def test_a_backup_from_an_earlier_schema_opens_in_a_wrecked_home_with_another_key(on_sqlite, installation, tmp_path):
    with closing(Installation(tmp_path)) as wrecked:
        installation.cli("migrate", "socialaccount", "0003")
        # Any other command would first bring the schema up to date.
        script = "from django.core.management import call_command as run; run('backup', 'old'); "
        script += "run('backup', 'keyless', '--without-key')"
        installation.command = [installation.command[0], "-c", f"import django; django.setup(); {script}"]
        installation.env["DJANGO_SETTINGS_MODULE"] = "sendoff.settings"
        installation.cli()
        (tmp_path / "sendoff.sqlite3").write_text("not a database " * 1000)
        assert "secret.key" in refusal(wrecked, "restore", installation.home / "keyless")
        wrecked.cli("restore", installation.home / "old")
        assert "[ ]" not in wrecked.run("showmigrations").stdout
        assert wrecked.cli("agent", "list").startswith("reporter")
        assert next(tmp_path.glob("replaced-*.sqlite3")).read_text().startswith("not a database")


def test_a_move_to_postgresql_keeps_the_queue_and_works_only_once(server_url, receiver, tmp_path):
    backup, stale, before_a_run = (tmp_path / f"{name}.backup" for name in ("move", "stale", "before a run"))
    with closing(Installation(tmp_path)) as home:
        home.populate()
        home.configure(http_channel(receiver))
        home.start("web")
        home.cli("workflow", "add", "ping", "-", stdin=json.dumps(WORKFLOW))
        home.cli("workflow", "activate", "ping", 1)
        home.cli("backup", stale)
        queued = home.approved("crm", post("queued", json=AWKWARD), run="nightly", warnings=[AWKWARD["text"]])
        home.cli("backup", before_a_run)
        home.cli("workflow", "start", "ping")
        home.cli("backup", backup)
        home.env["DATABASE_URL"] = postgres.create_database(server_url)
        assert "Stop Sendoff" in refusal(home, "restore", "--move", backup)
        home.stop("web")
        assert "has changed since" in refusal(home, "restore", "--move", stale)
        assert "has changed since" in refusal(home, "restore", "--move", before_a_run)

        with closing(sqlite3.connect(tmp_path / "sendoff.sqlite3")) as database, database:
            database.execute("UPDATE approvals_person SET time_zone = 'Asia/Seoul'")  # as the profile page does
        assert "has changed since" in refusal(home, "restore", "--move", backup)
        del home.env["DATABASE_URL"]
        home.cli("backup", backup)
        home.env["DATABASE_URL"] = postgres.create_database(server_url)

        home.cli("restore", "--move", backup)
        home.start("serve")
        sent = home.reaches(queued, "sent")
        assert (sent["warnings"], sent["created_at"]) == (queued["warnings"], queued["created_at"])
        assert [request.json for request in receiver.requests] == [AWKWARD]
        until(lambda: home.query("SELECT 1 FROM ledger_operation WHERE run = 'ping-1'"), "the moved run's send")
        home.cli("backup", backup)
        home.stop("serve")

        home.env["DATABASE_URL"] = postgres.create_database(server_url)
        assert "--move needs" in refusal(home, "restore", "--move", backup)
        del home.env["DATABASE_URL"]
        assert "DATABASE_URL is not set" in refusal(home, "backup", backup)
        assert "now uses SQLite" in home.run("restore", backup).stdout
        assert "of 2 operations is intact" in home.run("verify").stdout


def test_rows_of_every_table_come_back_unchanged_from_either_database(server_url, tmp_path):
    def every_table(function):
        return home.cli("shell", "-c", f"from tests.operating import every_table; every_table.{function}()")

    def changed_by_a_restore(*options):
        home.cli("restore", *options, tmp_path / "copy")
        now = json.loads(every_table("show"))
        return {table: (rows, now[table]) for table, rows in before.items() if now[table] != rows}

    with closing(Installation(tmp_path)) as home:
        every_table("fill")
        before = json.loads(every_table("show"))
        assert {len(rows) for rows in before.values()} == {2}
        home.cli("backup", tmp_path / "copy")
        home.env["DATABASE_URL"] = postgres.create_database(server_url)
        assert changed_by_a_restore("--move") == {}
        home.cli("backup", tmp_path / "copy")
        assert changed_by_a_restore() == {}
        del home.env["DATABASE_URL"]
        assert changed_by_a_restore() == {}


def test_a_restore_drops_no_table_of_another_program(server_url, installation, tmp_path):
    import psycopg

    installation.cli("backup", tmp_path / "copy")
    shared, foreign = installation.env["DATABASE_URL"], postgres.create_database(server_url)
    for url, table in ((shared, "audit_log"), (foreign, "django_migrations")):
        with psycopg.connect(url) as database:
            database.execute(f"CREATE TABLE {table} AS SELECT 'theirs' AS note")
    installation.cli("restore", tmp_path / "copy")
    assert installation.query("SELECT note FROM audit_log") == [("theirs",)]
    installation.env["DATABASE_URL"] = foreign
    assert "not Sendoff's" in refusal(installation, "restore", tmp_path / "copy")
    assert installation.query("SELECT note FROM django_migrations") == [("theirs",)]
