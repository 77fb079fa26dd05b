"""A channel's own rate."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import F

from adapters.outcome import Outcome, Verdict
from approvals import timing
from approvals.actions import controls, perform
from approvals.explanations import message_for
from approvals.gate import gate
from ledger.config import config
from ledger.delivery import claims, due, results
from ledger.delivery.worker import Worker
from ledger.models import Attempt, CountedAttempt, Operation, Upstream
from ledger.transitions import transact
from tests.helpers import http_channel, post
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database
HOUR = timedelta(hours=1)


@pytest.fixture
def hourly(world, receiver):
    world.configure(http_channel(receiver, "rate = { count = 2, per = 3600 }"))
    return world


def approve(world, count, **fields):
    return [world.approved("crm", post(str(n)), **fields) for n in range(count)]


def test_no_window_holds_more_than_the_count(world, receiver):
    world.configure(http_channel(receiver, "rate = { count = 3, per = 0.4 }"))
    for operation in approve(world, 10):
        world.reaches(operation, "sent")
    made = list(Attempt.objects.order_by("started_at"))
    assert min(b.started_at - a.started_at for a, b in zip(made, made[3:], strict=False)) >= timedelta(seconds=0.4)
    assert CountedAttempt.objects.count() <= 3


def test_a_new_worker_keeps_the_rate_and_finds_nothing_to_do(hourly):
    approve(hourly, 5)
    hourly.settle()
    hourly.worker = Worker(gate, "worker:second")
    controls.reset_breaker(SET_UP, "crm")
    hourly.settle()
    assert Attempt.objects.count() == 2
    assert not due.survey().sendable


def test_a_higher_rate_counts_at_once(hourly, receiver):
    approve(hourly, 5)
    hourly.settle()
    hourly.configure(http_channel(receiver, "rate = { count = 4, per = 3600 }"))
    hourly.settle()
    assert Attempt.objects.count() == 4


def test_a_channel_without_one_counts_nothing(world, receiver):
    world.configure(http_channel(receiver))
    world.reaches(world.approved("crm", post()), "sent")
    assert not CountedAttempt.objects.exists()


def test_a_retry_spends_no_deadline_on_its_turn(world, receiver):
    world.configure(http_channel(receiver, "rate = { count = 1, per = 3600 }", "retry.deadline = 60"))
    [operation] = approve(world, 1)
    [claim] = transact(lambda change: claims.claim(change, gate, config().routes["crm"], "w", "worker:w"))
    transact(lambda change: results.record(change, gate, [(claim.attempt, Outcome(Verdict.UNREACHABLE))], "worker:w"))
    world.overdue(operation, "next_attempt_at")
    world.settle()
    assert world.get(operation).deadline_at > datetime.now(UTC) + HOUR
    assert not due.survey().sendable


def test_waiting_behind_it_is_not_being_late(hourly):
    approve(hourly, 3, send_at=datetime.now(UTC).isoformat())
    hourly.settle()
    [last] = Operation.objects.filter(state="approved")
    Upstream.objects.update(rate_wait_since=F("rate_wait_since") - HOUR)
    hourly.overdue(last, "late_at")
    hourly.settle()
    assert hourly.get(last).state == "approved"
    # Then the worker stops for hours.
    Upstream.objects.update(rate_wait_until=F("rate_wait_until") - 3 * HOUR)
    hourly.overdue(last, "late_at")
    hourly.reaches(last, "pending")


def test_the_estimate_counts_the_queue(hourly):
    operations = approve(hourly, 7)
    hourly.settle()
    third = hourly.get(operations[2])
    forecast = timing.behind_rate(third)
    assert round((forecast.turn - third.created_at) / HOUR, 1) == 1
    assert round((forecast.last - third.created_at) / HOUR, 1) == 3
    assert "at most 2 in 1 hour" in message_for(third)


def test_a_forecast_counts_those_that_would_expire(hourly):
    [forecast] = timing.if_approved([hourly.submit("crm", post(str(n)), expires_in=5000) for n in range(7)])
    assert forecast.expiring == 3


def test_an_agent_is_held_to_it(world):
    world.configure('[channels.tools]\nadapter = "agent"\nrate = { count = 1, per = 60 }')
    first, second = (world.approved("tools", {"tool": name, "arguments": {}}) for name in "ab")
    body = {"version": 1, "nonce": "12345678"}
    perform.claim(world.agent, first.id, body)
    assert "at most 1 in 1 minute" in refused(perform.claim, world.agent, second.id, body).message
