import random
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from approvals import actions, retention
from ledger import processes
from ledger.models import Attempt, Operation, Process, Run, Step, Version
from sendoff import purging
from tests.audit.conftest import faults
from tests.fakes.http import HANG, Answer
from tests.helpers import http_channel, post, until
from tests.world import refused

pytestmark = pytest.mark.database


def purge():
    call_command("purge", "--older-than", "0")


@pytest.fixture(autouse=True)
def committed(transactional_db):
    """The file is rewritten from another connection."""


def all_rows():
    return str([list(model.objects.values_list()) for model in apps.get_models() if hasattr(model, "objects")])


def test_a_purge_removes_all_content_of_final_operations_and_the_trail_still_verifies(world, trail, receiver):
    receiver.script("/answered", Answer(200, {"id": "r9", "note": "plantedreply"}))
    answered = world.reaches(world.approved("crm", post("answered")), "sent")
    assert "plantedreply" in answered.receipt["reply"]
    purge()
    world.run_jobs(early=True)
    assert "planted" not in all_rows() and faults() == []
    sent = world.get(trail.sent)
    assert (sent.key, sent.digest, sent.state) == ("k1", trail.sent.digest, "sent")
    assert sent.purged_at and world.kinds(sent)[-1] == "operation.purged"
    assert "plantedreply" in answered.receipt.pop("result")
    assert world.get(answered).receipt == answered.receipt | {"reply": ""}
    assert "waiting" in world.get(trail.pending).current.payload


def test_replays_conflicts_and_twins_outlive_a_purge(world, trail, client):
    purge()
    body = {"channel": "crm", "key": "k1", "payload": post("plantedfirst")}
    headers = {"Authorization": f"Bearer {world.token(world.agent)}"}
    replay = client.post("/api/v1/operations", body, "application/json", headers=headers)
    assert (replay.status_code, replay.json()["state"], replay.json()["payload"]) == (200, "sent", None)
    assert refused(world.submit, "crm", post("other"), key="k1").code == "key_conflict"
    assert refused(world.submit, "crm", post("second")).code == "twin"


def test_the_job_purges_only_what_is_old_enough_and_only_if_configured(world, trail, receiver):
    world.run_jobs(starters=True)
    with pytest.raises(CommandError, match="Set purge_after"):
        call_command("purge")
    world.configure("purge_after = 3600", http_channel(receiver))
    world.run_jobs(starters=True)
    assert not Operation.objects.filter(purged_at__isnull=False).exists()
    world.configure("purge_after = 0.001", http_channel(receiver))
    world.run_jobs(early=True)
    assert set(Operation.objects.filter(purged_at__isnull=False)) == {trail.sent, trail.rejected}


def test_blanking_content_without_the_event_is_a_fault(world, trail):
    world.tamper(trail.sent, purged_at=timezone.now(), title="")
    world.tamper(trail.sent.current, payload="")
    assert [fault.split(": ", 1)[1] for fault in faults()] == [
        "its row was altered",
        "version 2: its payload was erased",
    ]


def test_a_purge_does_not_cover_up_tampering_before_or_after_it(world, trail):
    world.tamper(trail.rejected.current, payload="{}")
    purge()
    world.tamper(Version.objects.get(operation=trail.sent, number=1), payload="{}")
    world.tamper(Attempt.objects.get(number=2), remote_id="another")
    assert [fault.split(": ", 1)[1] for fault in faults()] == [
        "version 1: content was put back after the purge",
        "an attempt's result was altered after the purge",
        "it had been altered before it was purged",
    ]


def test_a_reply_that_comes_after_the_purge_verifies_and_is_purged_in_its_turn(world, receiver):
    world.configure("purge_after = 0.001", http_channel(receiver))
    receiver.script("/slow", HANG)
    operation = world.reaches(world.approved("crm", post("slow")), "sending")
    world.overdue(operation)
    world.resolve(world.reaches(operation, "unknown"), "abandon")
    purge()
    receiver.release()
    assert world.reaches(operation, "sent").receipt["reply"] and faults() == []
    until(lambda: world.run_jobs(early=True) or not world.get(operation).receipt["reply"])
    assert not Attempt.objects.get().reply and faults() == []


def test_steps_are_purged_only_once_their_whole_run_is_old_and_settled(world, trail):
    world.submit("crm", post("open"), run="waiting")
    cutoff = timezone.now()
    for name, ages in {"old": [9, 8], "waiting": [9], "resumed": [9, -1]}.items():
        run, _ = Run.objects.get_or_create(agent=world.agent.who, name=name)
        for age in ages:
            at = cutoff - timedelta(days=age)
            Step.objects.create(run=run, name=str(age), outcome="done", output='"x"', warning="w", recorded_at=at)
    assert [retention.purge_some_steps(cutoff) for _ in range(2)] == [2, 0]
    assert set(Step.objects.filter(output="", warning="").values_list("run__name", flat=True)) == {"old"}


@pytest.mark.parametrize("by", ["command", "job"])
def test_purged_bytes_leave_sqlites_files(world, receiver, by):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL reuses the space in its own time")
    world.configure("purge_after = 0.001" * (by == "job"), http_channel(receiver))
    chance, path = random.Random(1), Path(connection.settings_dict["NAME"])

    def words(most):
        return " ".join(f"planted{chance.randrange(10**6)}" for _ in range(chance.randint(1, most)))

    def on_disk():
        return sum(file.read_bytes().count(b"planted") for file in path.parent.glob(f"{path.name}*"))

    # Rows of many sizes that grow in random order make SQLite move them between pages.
    bodies = [{"channel": "crm", "reason": words(30), "payload": post(json={"text": words(400)})} for _ in range(100)]
    made = chance.sample([done.operation for done in actions.submit_many(world.agent, bodies)], 100)
    rulings = [{"id": str(op.id), "version": 1, "decision": "reject", "comment": words(30)} for op in made]
    actions.decide_many(world.admin, rulings)
    world.run_jobs()  # search takes its copy
    assert on_disk()
    purge() if by == "command" else world.run_jobs(starters=True)
    until(lambda: world.run_jobs(early=True) or not on_disk(), "the bytes to go")


def test_a_large_file_is_not_rewritten_under_a_running_sendoff(world, trail, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite is rewritten")
    monkeypatch.setattr(purging, "MAX_VACUUM_SIZE", 1)
    with processes.Heartbeat(Process.Role.WEB), pytest.raises(CommandError, match="may hold fragments"):
        purge()
    purge()


def is_on_disk(text):
    path = Path(connection.settings_dict["NAME"])
    return any(text in file.read_bytes() for file in path.parent.glob(f"{path.name}*"))


def test_a_second_run_after_a_long_read_leaves_nothing(world, trail, monkeypatch):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite has a journal to empty")
    monkeypatch.setattr("sendoff.management.commands.purge.PATIENCE", 0.01)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM ledger_operation").fetchall()
        with pytest.raises(CommandError, match="long read"):
            purge()
    assert is_on_disk(b"planted")
    purge()
    assert not is_on_disk(b"planted")


def test_the_command_fails_while_a_copy_cannot_be_removed(world, trail):
    world.sql("ALTER TABLE web_words RENAME TO web_words_away")
    try:
        with pytest.raises(CommandError, match="did not remove its copies"):
            purge()
    finally:
        world.sql("ALTER TABLE web_words_away RENAME TO web_words")
    purge()


def test_the_command_purges_a_reply_that_came_after_the_purge(world, receiver):
    world.configure(http_channel(receiver))
    receiver.script("/slow", HANG)
    operation = world.reaches(world.approved("crm", post("slow")), "sending")
    world.overdue(operation)
    world.resolve(world.reaches(operation, "unknown"), "abandon")
    purge()
    receiver.release()
    assert world.reaches(operation, "sent").receipt["reply"]
    purge()
    assert not world.get(operation).receipt["reply"]
