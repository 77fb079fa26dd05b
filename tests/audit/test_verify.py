import logging
import threading
from datetime import datetime, timedelta
from uuid import UUID, uuid4

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from approvals.actions import controls
from approvals.learning.models import Review
from approvals.models import Decision
from ledger.audit import checkpoints, verification
from ledger.audit.models import Checkpoint
from ledger.models import Attempt, Event, Operation, Version
from ledger.transitions import transact
from tests.audit.conftest import faults, in_thread
from tests.fakes.http import DROP
from tests.helpers import http_channel, post, until

pytestmark = pytest.mark.database

# What only schedules the work, and the restore's mark. A row's own number says nothing.
UNSEALED = {
    Operation: {
        "next_attempt_at",
        "lease_until",
        "holds_slot",
        "retrying",
        "attempts_waived",
        "look_up_at",
        "lookups",
        "restored_at",
        "weight",
        "waits_for",
        "has_followers",
    }
}
LINKS = {"id", "operation_id"}


def another(row, field):
    value = getattr(row, field.attname)
    match field.get_internal_type(), value:
        case "ForeignKey", int():
            return field.related_model.objects.exclude(pk=value).first().pk
        case "ForeignKey", _:
            return row.pk
        case "DateTimeField", _:
            return (value or datetime.fromisoformat("2020-01-01T00:00Z")) + timedelta(microseconds=1)
        case "JSONField", _:
            return ["other"]
        case "TextField", _:
            return (value or "") + " "
    return not value if isinstance(value, bool) else (value or 0) + 100


def remove(world, operation, *models):
    for model in models:
        column = "id" if model is Operation else "operation_id"
        world.sql(f"DELETE FROM {model._meta.db_table} WHERE {column} = %s", operation.id.hex)


def test_an_untouched_trail_verifies_and_gives_its_anchor(trail, capsys):
    call_command("verify")
    assert capsys.readouterr().out == (
        f"The audit trail of 3 operations is intact.\nAnchor: {checkpoints.newest().anchor}\n"
    )


def test_every_kind_of_ending_verifies(world, receiver):
    world.configure(http_channel(receiver))
    receiver.script("/lost", DROP)
    for number, said in enumerate(["delivered", "not_delivered", "resend", "abandon"]):
        world.resolve(world.reaches(world.approved("crm", post("lost", json={"n": number})), "unknown"), said)
        world.settle()
    edited = world.decide(world.submit("crm", post("a")), payload=post("b"), comment="고쳤습니다")
    world.decide(world.decide(edited, "revoke"), "request_changes")
    world.run_jobs()
    assert faults() == []


@pytest.mark.parametrize("model", [Operation, Version, Attempt, Decision, Event])
def test_a_change_to_any_column_is_found_and_its_operation_named(world, trail, model):
    world.add_agent("other"), world.add_person("joon")
    row = world.get(trail.sent) if model is Operation else model.objects.filter(operation=trail.sent).latest("id")
    for field in model._meta.concrete_fields:
        if field.attname not in LINKS | UNSEALED.get(model, set()):
            with transaction.atomic():
                world.tamper(row, **{field.attname: another(row, field)})
                found = faults()
                assert found and all(str(trail.sent.id) in fault for fault in found), field
                transaction.set_rollback(True)


@pytest.mark.parametrize(
    ("table", "which", "named"),
    [
        ("ledger_event", "seq = 2", "event 2 was removed"),
        ("ledger_event", "seq > 5", "events 6 to 7 were removed"),
        ("ledger_version", "number = 1", "version 1 was removed"),
        ("ledger_attempt", "number = 1", "attempt 1 was removed"),
        ("approvals_decision", "true", "(approve by person:mira@example.test) was altered or removed"),
    ],
)
def test_a_removed_record_is_named(world, trail, capsys, table, which, named):
    world.sql(f"DELETE FROM {table} WHERE operation_id = %s AND {which}", trail.sent.id.hex)
    with pytest.raises(CommandError, match="found in the audit trail"):
        call_command("verify")
    first = capsys.readouterr().out.splitlines()[0]
    assert first.startswith(f"operation {trail.sent.id}: ") and first.endswith(named)


def test_an_operation_removed_without_a_trace_is_named_by_its_checkpoint(world, trail):
    remove(world, trail.sent, Review, Event, Version, Attempt, Decision, Operation)
    assert faults() == [f"operation {trail.sent.id}: it was removed; checkpoint 1 lists it"]


def test_rows_left_behind_by_a_removed_operation_are_found_before_any_checkpoint(world, trail):
    fresh = world.submit("crm", post("fresh"))
    with transaction.atomic():
        remove(world, fresh, Operation)
        assert {UUID(fault.split()[1].rstrip(":")) for fault in faults()} == {fresh.id}
        transaction.set_rollback(True)


def test_an_operation_put_back_as_it_once_was_is_found_even_after_it_moves_on(world, trail):
    before = world.get(trail.pending)
    world.decide(before, "reject")
    world.run_jobs(early=True)
    world.sql("DELETE FROM ledger_event WHERE operation_id = %s AND seq = 2", before.id.hex)
    remove(world, before, Decision)
    world.tamper(before, **{field.attname: getattr(before, field.attname) for field in before._meta.concrete_fields})
    assert faults() == [f"operation {before.id}: event 2 was removed; checkpoint 2 lists it"]
    world.decide(before)
    assert faults() == [f"operation {before.id}: event 2 is not the one that checkpoint 2 lists"]


def test_a_later_transition_does_not_hide_an_altered_row(world, trail):
    world.tamper(trail.pending, title="Harmless")
    world.reaches(world.decide(trail.pending), "failed")
    assert faults() == [f"operation {trail.pending.id}: its row was altered"]


def test_a_forged_vote_is_found(world, trail):
    vote = Decision.objects.get(operation=trail.sent)
    vote.operation_id, vote.version, vote.digest = trail.pending.id, 1, trail.pending.digest
    transact(lambda change: change.add(vote))
    [fault] = faults()
    assert str(trail.pending.id) in fault and "no event seals it" in fault


def test_a_row_that_cannot_be_read_is_named_and_the_rest_is_still_checked(world, trail):
    if connection.vendor != "sqlite":
        pytest.skip("PostgreSQL checks types")
    world.sql("UPDATE ledger_attempt SET key_retention = 'soon'")
    world.tamper(trail.pending, title="Harmless")
    unreadable, altered = faults()
    assert f"{trail.sent.id}: one of its rows" in unreadable and str(trail.pending.id) in altered


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("UPDATE ledger_event SET actor = 'x' WHERE operation_id IS NULL AND seq = 2", "event 2 (agent.added) was"),
        ("DELETE FROM ledger_event WHERE operation_id IS NULL AND seq = 1", "event 1 was removed"),
        ("DELETE FROM ledger_event WHERE operation_id IS NULL AND seq > 3", "events 4 to"),
        ("UPDATE ledger_control SET head = ''", "the record of where"),
    ],
)
def test_the_system_chain_is_checked(world, trail, statement, named):
    world.sql(statement)
    assert faults()[0].startswith(f"system events: {named}")


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("UPDATE audit_checkpoint SET heads = '{}' WHERE number = 2", "checkpoint 2: it was altered"),
        ("DELETE FROM audit_checkpoint WHERE number = 2", "checkpoint 2 was removed"),
        ("DELETE FROM audit_checkpoint WHERE number = 3", "those after checkpoint 2 were removed"),
        ("DELETE FROM audit_checkpoint", "all were removed"),
    ],
)
def test_a_changed_checkpoint_is_found_and_new_ones_do_not_hide_it(world, trail, statement, named):
    def checkpoint():
        controls.note("operator:tests", "something.happened")
        world.run_jobs(early=True)

    checkpoint(), checkpoint()
    world.sql(statement)
    assert named in faults()[0]
    checkpoint()
    assert faults()


def test_only_the_logged_anchor_shows_that_the_whole_database_was_rolled_back(world, trail, caplog):
    earlier = checkpoints.newest().anchor
    with transaction.atomic(), caplog.at_level(logging.INFO):
        world.decide(trail.pending, "reject")
        world.run_jobs(early=True)
        transaction.set_rollback(True)
    later = caplog.text.rpartition("Audit anchor ")[2].split()[0]
    world.decide(trail.pending)
    world.run_jobs(early=True)
    assert faults() == faults(earlier) == []
    assert "rolled back" in faults(later)[0]
    with pytest.raises(CommandError, match="an anchor is"):
        call_command("verify", "--anchor", "yesterday")


def test_every_page_and_portion_is_checked(world, trail, monkeypatch):
    monkeypatch.setattr(verification, "AT_ONCE", 2)
    monkeypatch.setattr(verification, "PORTION_CHARACTERS", 10)
    assert faults() == []
    world.sql("UPDATE ledger_version SET payload = '' WHERE number = 1")
    assert [fault.split(": ", 1)[1] for fault in faults()] == ["version 1: its payload was erased"] * 3
    assert list(verification.in_portions(ids := [trail.sent.id, uuid4()])) == [ids[:1], ids[1:]]


def test_there_is_no_false_alarm_while_sendoff_works(transactional_db, world, receiver):
    world.configure(http_channel(receiver))

    def work():
        for number in range(30):
            world.reaches(world.approved("crm", post(f"n{number}")), "sent")
            controls.note("operator:tests", "something.happened")
            checkpoints.take(list(Event.objects.order_by("-id")[:5]))

    thread = in_thread(work)
    try:
        while thread.is_alive():
            assert faults() == []
    finally:
        thread.join()
    assert len(receiver.requests) == 30


def test_an_event_that_commits_out_of_order_gets_into_a_checkpoint(transactional_db, world, trail):
    if connection.vendor != "postgresql":
        pytest.skip("SQLite commits in order")
    written, commit = threading.Event(), threading.Event()

    def slow(change):
        change.note(change.operations([trail.rejected.id])[trail.rejected.id], "something.happened", "system")
        change.flush()
        written.set()
        commit.wait(60)

    def covered():
        world.run_jobs(early=True)
        return Checkpoint.objects.filter(heads__contains=f'"{trail.rejected.id.hex}":[3,').exists()

    thread = in_thread(lambda: transact(slow))
    written.wait(60)
    world.decide(trail.pending)
    assert not covered() and faults() == []
    commit.set()
    thread.join()
    until(covered)
