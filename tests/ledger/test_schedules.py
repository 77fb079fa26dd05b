"""Sends at a set time, and the undo window."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from adapters import exact
from approvals import actions
from approvals.actions import controls, perform
from approvals.explanations import is_agents_turn, message_for, what_happened
from ledger.models import Operation
from sendoff.api.waiting import HELD_STATES
from tests.fakes.http import Receiver
from tests.helpers import http_channel, post
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database
DAY = 86400
TOOLS = '[channels.tools]\nadapter = "agent"\n'
CALL = {"tool": "refund", "arguments": {}}


def soon(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


@pytest.fixture
def crm(world, receiver):
    world.configure(http_channel(receiver), TOOLS)
    return world


def revise(world, operation, **fields):
    return actions.revise(world.agent, operation.id, {"version": operation.version, "payload": post()} | fields)


def test_it_leaves_at_its_time_and_not_before(crm):
    operation = crm.approved("crm", post(), send_at=soon(1))
    crm.reaches(operation, "sent")
    assert operation.attempt_set.get().started_at >= operation.send_at


def test_its_fallback_steps_in_only_after_its_time(world, receiver):
    with Receiver() as spare:
        world.configure(
            http_channel(receiver, "not_applied = [503]", 'fallback = "spare"'), http_channel(spare, name="spare")
        )
        receiver.script("/call", 503)
        operation = world.approved("crm", post(), send_at=soon(1))
        world.settle()
        assert (receiver.requests, spare.requests) == ([], [])
        world.settle(1)
        world.live_through(60)
        assert (world.get(operation).state, len(spare.requests)) == ("sent", 1)


def test_waiting_runs_no_deadline_and_gives_the_worker_nothing_to_do(crm):
    operation = crm.approved("crm", post(), send_at=soon(DAY))
    crm.settle()
    assert crm.get(operation).deadline_at is None
    assert "It is scheduled for" in message_for(operation)


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%dT%H:%M:%S+02:00", " %Y-%m-%d %H:%M+0200 ", "%Y-%m-%dT%H:%M:00.000+02:00[Europe/Athens]"]
)
def test_every_spelling_of_a_time_gives_the_same_one(crm, spelling):
    moment = (datetime.now(timezone(timedelta(hours=2))) + timedelta(days=1)).replace(second=0, microsecond=0)
    assert crm.submit("crm", post(), send_at=moment.strftime(spelling)).send_at == moment


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("2031-05-17T09:00:00", "has no time zone"),
        ("2031-05-17", "has no time zone"),
        ("tomorrow at 9", "is not an ISO 8601 time"),
        ("0001-01-01T00:00:00+05:00", "is not an ISO 8601 time"),
        (1936774800, "must be an ISO 8601 time"),
        ("2020-01-01T00:00:00Z", "is in the past"),
        ("9999-12-31T00:00:00Z", "more than a year ahead"),
    ],
)
def test_a_bad_time_is_refused_with_its_cause(crm, given, said):
    assert said in refused(crm.submit, "crm", post(), send_at=given).message


def test_a_version_without_a_time_keeps_its_digest(crm):
    version = crm.submit("crm", post()).current
    assert version.digest == exact.sha256(version.destination, version.precondition, version.payload)


def test_a_time_that_was_changed_in_the_database_stops_the_send(crm):
    operation = crm.approved("crm", post(), send_at=soon(DAY))
    crm.tamper(operation.current, send_at=None)
    crm.overdue(operation)
    assert "no longer matches its digest" in what_happened(crm.reaches(operation, "failed"))


def test_neither_a_reset_nor_a_due_queue_entry_brings_it_forward(crm):
    operation = crm.approved("crm", post(), send_at=soon(DAY))
    controls.reset_breaker(SET_UP, "crm")
    assert crm.get(operation).next_attempt_at == operation.send_at
    crm.overdue(operation, "next_attempt_at")
    crm.settle()
    assert crm.get(operation).next_attempt_at == operation.send_at


def test_a_revision_keeps_changes_or_clears_the_time(crm):
    first = crm.approved("crm", post("draft"), send_at=soon(DAY))
    kept = revise(crm, first)
    assert kept.send_at == first.send_at
    moved = revise(crm, crm.decide(kept), send_at=soon(2 * DAY))
    assert moved.state == "pending"
    assert moved.digest != kept.digest
    assert revise(crm, moved, send_at=None).send_at is None


def test_an_edit_keeps_the_time_unless_it_gives_one(crm):
    first = crm.submit("crm", post(), send_at=soon(DAY))
    edited = crm.decide(first, "edit", payload=post("other"))
    assert edited.send_at == first.send_at
    later = soon(2 * DAY)
    assert crm.decide(edited, send_at=later).next_attempt_at.isoformat() == later


def test_a_null_beside_an_approval_does_not_send_it_at_once(crm):
    assert crm.decide(crm.submit("crm", post(), send_at=soon(DAY)), send_at=None).state == "pending"


def test_a_key_replays_only_with_its_time(crm):
    time = soon(DAY)
    operation = crm.submit("crm", post(), key="k", send_at=time)
    assert crm.submit("crm", post(), key="k", send_at=time).id == operation.id
    assert "another `send_at`" in refused(crm.submit, "crm", post(), key="k", send_at=soon(DAY + 1)).message
    assert refused(crm.submit, "crm", post(), key="k").code == "key_conflict"
    assert refused(crm.submit, "crm", post(), send_at=soon(DAY + 1)).code == "twin"


def test_the_default_expiry_counts_from_the_time(crm):
    operation = crm.submit("crm", post(), send_at=soon(30 * DAY))
    assert operation.expires_at == operation.send_at + timedelta(days=7)


def test_losing_its_time_after_weeks_does_not_expire_it(crm):
    operation = crm.submit("crm", post(), send_at=soon(DAY))
    crm.tamper(operation, created_at=operation.created_at - timedelta(days=20))
    cleared = revise(crm, operation, send_at="now")
    assert cleared.expires_at > operation.created_at
    assert crm.revise(cleared, post("again")).expires_at == cleared.expires_at


def test_a_time_past_a_stated_expiry_is_refused(crm, receiver):
    assert "by its `expires_in`" in refused(crm.submit, "crm", post(), send_at=soon(DAY), expires_in=60).message
    crm.configure(http_channel(receiver), f"[[policies]]\nexpires_in = {7 * DAY}")
    assert "policy's" in refused(crm.submit, "crm", post(), send_at=soon(8 * DAY)).message
    assert "policy's" in refused(crm.decide, crm.submit("crm", post()), send_at=soon(8 * DAY)).message


def test_what_follows_it_must_outlast_it(crm):
    first = crm.submit("crm", post(), send_at=soon(30 * DAY))
    assert "Schedule this one too" in refused(crm.submit, "crm", post("next"), after=str(first.id)).message


def test_a_missed_time_goes_back_to_review_and_a_new_approval_sends_it(crm):
    controls.set_paused(SET_UP, "crm", True)
    operation = crm.approved("crm", post(), send_at=soon(-1))
    crm.overdue(operation, "late_at")
    reopened = crm.reaches(operation, "pending")
    assert "Sending was paused" in what_happened(reopened)
    assert "goes as soon as it is approved" in message_for(reopened)
    controls.set_paused(SET_UP, "crm", False)
    crm.reaches(crm.decide(reopened), "sent")


def test_a_page_that_offered_to_schedule_it_cannot_send_it_long_after(crm, monkeypatch):
    operation = crm.submit("crm", post(), send_at=soon(60))
    mark = actions.review_mark(operation)
    monkeypatch.setattr("django.utils.timezone.now", lambda: operation.send_at + timedelta(hours=2))
    assert "Its time has passed" in refused(crm.decide, operation, seen=mark).message


def test_a_resend_after_a_restore_waits_for_the_time(crm):
    operation = crm.approved("crm", post(), send_at=soon(DAY))
    controls.distrust(SET_UP, datetime.now(UTC))
    assert crm.resolve(operation, "resend").next_attempt_at == operation.send_at


def test_an_agent_waits_for_the_time_too(crm):
    operation = crm.approved("tools", CALL, send_at=soon(600))
    assert not is_agents_turn(operation)
    assert not Operation.objects.moved_on([operation.id], HELD_STATES, ["tools"], datetime.now(UTC))
    assert Operation.objects.moved_on([operation.id], HELD_STATES, ["tools"], operation.send_at)
    assert refused(perform.claim, crm.agent, operation.id, {"version": 1, "nonce": "12345678"}).retry_after > 500


def test_the_gate_finds_a_late_claim_with_no_worker_running(crm):
    operation = crm.approved("tools", CALL, send_at=soon(-1))
    crm.overdue(operation, "late_at")
    refused(perform.claim, crm.agent, operation.id, {"version": 1, "nonce": "12345678"})
    assert crm.get(operation).state == "pending"


def test_the_undo_window_holds_a_send_back(world, receiver):
    world.configure(http_channel(receiver, "undo = 600"))
    operation = world.approved("crm", post())
    controls.reset_breaker(SET_UP, "crm")
    world.settle()
    assert world.get(operation).state == "approved"
    world.overdue(operation, "undo_until", "next_attempt_at")
    world.reaches(operation, "sent")
