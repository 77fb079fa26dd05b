"""A home that release 0.1.0 really filled, from this repository's history, opened by today's code."""

import io
import os
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests import postgres
from tests.fakes.http import DROP, HANG, Receiver
from tests.helpers import http_channel, post, until
from tests.installation import COMMAND, Installation

pytestmark = [pytest.mark.database, pytest.mark.slow]

FIRST_RELEASE = "b4127c6"
TWO_PEOPLE = '[[policies]]\nchannel = "pair"\nquorum = 2'
KEPT = ("id", "state", "version", "digest", "payload", "approvals", "attempts", "receipt", "comment", "expires_at")
AT_REST = ("pending", "half_approved", "sent_back", "rejected", "sent", "failed", "unknown", "stopped", "queued")


def check_out(folder):
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy of the repository lacks the first release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return [sys.executable, str(folder / "manage.py")]


def fill(site, receiver):
    """One operation for each way that one can stand, as the old release shows it."""
    receiver.script("/v1/failed", 400)
    receiver.script("/v1/unknown", DROP)
    receiver.script("/v1/stopped", DROP)
    receiver.script("/v1/sending", HANG)
    made = {name: site.submit("crm", post(name)) for name in ("pending", "sent_back", "rejected")}
    site.decide(made["sent_back"], "request_changes", comment="Shorter.")
    site.decide(made["rejected"], "reject")
    for name, state in {"sent": "sent", "failed": "failed", "unknown": "unknown", "stopped": "unknown"}.items():
        made[name] = site.reaches(site.approved("crm", post(name)), state)
    site.api(site.agent, f"/operations/{made['stopped']['id']}/cancel", {})
    made["half_approved"] = site.approved("pair", post("half_approved"))
    made["sending"] = site.approved("crm", post("sending"))
    until(lambda: receiver.to("/sending"))
    site.cli("pause")
    made["queued"] = site.approved("crm", post("queued"))
    return {name: site.get(operation) for name, operation in made.items()}


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    server = os.environ.get("DATABASE_URL")
    home, old_release = tmp_path_factory.mktemp("home"), check_out(tmp_path_factory.mktemp("release"))
    site = Installation(home, server and postgres.create_database(server), command=old_release)
    with Receiver() as receiver, closing(site):
        site.configure(http_channel(receiver, "retry.timeout = 120"), http_channel(receiver, name="pair"), TWO_PEOPLE)
        site.populate()
        second = site.add_person("joon")
        site.start("serve")
        before = fill(site, receiver)
        site.cli("backup", home / "old.backup")
        site.stop("serve")
        site.command = COMMAND
        site.start("serve")
        after = {name: site.get(operation) for name, operation in before.items()}
        site.cli("resume")
        yield SimpleNamespace(site=site, receiver=receiver, before=before, after=after, second=second)


@pytest.mark.parametrize("name", AT_REST)
def test_an_operation_reads_as_it_did(upgraded, name):
    before, after = upgraded.before[name], upgraded.after[name]
    assert {key: after[key] for key in KEPT} == {key: before[key] for key in KEPT}


def test_stored_sentences_are_still_told(upgraded):
    assert upgraded.after["failed"]["message"] == upgraded.before["failed"]["message"]
    assert "It was cancelled after an attempt had started." in upgraded.after["stopped"]["message"]


def test_what_was_approved_is_sent_once(upgraded):
    upgraded.site.reaches(upgraded.before["queued"], "sent")
    assert len(upgraded.receiver.to("/queued")) == 1


def test_a_vote_still_counts(upgraded):
    upgraded.site.decide(upgraded.before["half_approved"], token=upgraded.second)
    assert len(upgraded.site.reaches(upgraded.before["half_approved"], "sent")["approvals"]) == 2


def test_a_send_in_flight_becomes_unknown_and_is_not_repeated(upgraded):
    upgraded.site.reaches(upgraded.before["sending"], "unknown")
    assert len(upgraded.receiver.to("/sending")) == 1


def test_the_trail_verifies(upgraded):
    verified = upgraded.site.run("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_the_old_backup_is_restored_and_verifies(upgraded, tmp_path):
    server = os.environ.get("DATABASE_URL")
    with closing(Installation(tmp_path, server and postgres.create_database(server))) as fresh:
        for name in ("sendoff.toml", "secret.key"):
            (tmp_path / name).write_bytes((upgraded.site.home / name).read_bytes())
        fresh.cli("restore", upgraded.site.home / "old.backup")
        fresh.cli("verify")
        assert fresh.query("SELECT count(*) FROM ledger_operation") == [(len(upgraded.before),)]
