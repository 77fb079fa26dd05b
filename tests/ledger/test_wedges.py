"""One bad row, result or adapter must not stop the worker."""

import asyncio
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from django.utils import timezone

from adapters.http.adapter import HttpAdapter
from adapters.outcome import Outcome, Verdict
from approvals.actions import runs
from approvals.explanations import what_happened
from ledger.models import Upstream
from ledger.transitions import sending
from tests.fakes.http import DROP
from tests.helpers import http_channel, post
from tests.world import refused

pytestmark = pytest.mark.database


def cancelled(*_):
    raise asyncio.CancelledError


def test_a_read_that_died_on_trial_does_not_hold_the_breaker(world, receiver):
    world.configure(http_channel(receiver))
    past = timezone.now() - timedelta(seconds=1)
    Upstream.objects.update(failures=5, open_until=past, trial="read:dead", trial_until=past)
    operation = world.approved("crm", post())
    world.settle()
    assert world.get(operation).state == "sent"


def test_a_run_whose_cost_fills_its_column_still_sends(world, receiver):
    world.configure(http_channel(receiver, "cost = 2"))
    runs.record_step(world.agent, {"run": "r", "name": "costly", "cost": Decimal(10**9 - 1)})
    for name in ("first", "second"):
        world.reaches(world.approved("crm", post(name), run="r"), "sent")


def test_a_result_with_fields_of_other_types_is_recorded(world, receiver, monkeypatch):
    world.configure(http_channel(receiver))
    monkeypatch.setattr(HttpAdapter, "send", lambda *_: Outcome(Verdict.DONE, reply=None, remote_id=17))
    receipt = world.reaches(world.approved("crm", post()), "sent").receipt
    assert (receipt["remote_id"], receipt["reply"]) == ("17", "")


@pytest.mark.parametrize("look_up", [lambda *_: None, cancelled])
def test_a_look_up_that_gives_no_finding_leaves_it_unknown(world, receiver, monkeypatch, look_up):
    world.configure(http_channel(receiver, 'lookup.path = "/requests/{id}"'))
    monkeypatch.setattr(HttpAdapter, "look_up", look_up)
    receiver.script("/call", DROP)
    operation = world.approved("crm", post())
    world.work_until(lambda: world.get(operation).lookups, seconds=10)
    assert world.get(operation).state == "unknown"


@pytest.mark.parametrize("breaker_open", [False, True])
def test_an_operation_that_the_gate_cannot_read_fails_alone(world, receiver, breaker_open):
    world.configure(http_channel(receiver, 'fallback = "spare"'), http_channel(receiver, name="spare"))
    broken, sound = world.approved("crm", post("broken")), world.approved("crm", post("sound"))
    world.tamper(world.get(broken).current, terms="{")
    if breaker_open:
        Upstream.objects.filter(name="crm").update(open_until=timezone.now() + timedelta(hours=1))
    world.reaches(sound, "sent")
    assert (world.get(broken).state, receiver.to("/broken")) == ("failed", [])


def test_such_an_operation_keeps_no_other_from_a_new_policy(world, receiver):
    world.configure(http_channel(receiver))
    broken, sound = world.submit("crm", post("broken")), world.submit("crm", post("sound"))
    world.tamper(world.get(broken).current, terms="{")
    world.configure(http_channel(receiver), "[[policies]]\nquorum = 2")
    world.run_jobs(starters=True)
    assert world.get(sound).version == 2


@pytest.mark.parametrize("stage", ["claim", "record"])
def test_a_fault_on_one_channel_does_not_stop_the_others(world, receiver, monkeypatch, stage):
    world.configure(http_channel(receiver), http_channel(receiver, name="bad"))
    name = {"claim": "begin", "record": "end"}[stage]
    real = getattr(sending, name)
    monkeypatch.setattr(
        sending, name, lambda change, row, *rest: 1 / 0 if row.route == "bad" else real(change, row, *rest)
    )
    bad, good = world.approved("bad", post("bad")), world.approved("crm", post())
    world.reaches(good, "sent")
    world.settle()
    assert world.get(bad).state == {"claim": "approved", "record": "sending"}[stage]
    assert len(receiver.to("/bad")) == (stage == "record")


@pytest.mark.parametrize("altered", [{"expires_at": timezone.now() + timedelta(days=90)}, {"after_id": None}])
def test_a_row_whose_seal_is_broken_is_not_sent_even_on_an_admins_order(world, receiver, altered):
    world.configure(http_channel(receiver))
    earlier = world.submit("crm", post("earlier"))
    operation = world.approved("crm", post(), after=str(earlier.id))
    world.tamper(operation, **altered)
    world.reaches(world.decide(earlier), "sent")
    assert "sendoff verify" in what_happened(world.reaches(operation, "failed"))
    world.reaches(world.resolve(operation, "resend"), "failed")
    assert not receiver.to("/call")


def test_a_repeat_that_is_retried_after_the_clock_stepped_back_is_taken_once(world, receiver, monkeypatch):
    world.configure(http_channel(receiver))
    first = world.submit("crm", post())
    older = (UUID(int=first.id.int - (hours * 3600_000 << 80)) for hours in range(1, 100))
    monkeypatch.setattr("ledger.models.operations.uuid7", older.__next__)
    repeat = world.submit("crm", post(), repeat_of=str(first.id))
    assert refused(world.submit, "crm", post(), repeat_of=str(first.id)).operation.id == repeat.id
    assert world.submit("crm", post(), repeat_of=str(repeat.id)).repeat_of_id == repeat.id
