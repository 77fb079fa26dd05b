"""Any order of events keeps the promises. The test plays the remote and keeps its own account of approvals."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from adapters import exact
from adapters.outcome import Finding, Outcome, Presence, Verdict
from approvals import actions
from approvals.actions import controls
from approvals.gate import gate
from ledger.config import config
from ledger.delivery import claims, due, lookups, results
from ledger.models import Upstream
from ledger.states import FINAL
from ledger.transitions import transact
from tests.helpers import post

pytestmark = pytest.mark.database

CHANNEL = """[channels.crm]
adapter = "http"
base_url = "http://127.0.0.1:9/v1"
account = "{account}"
retry = {{ attempts = 3, backoff = 0 }}
breaker.threshold = 1000
{extra}"""
KEYED, LISTED = "idempotency.retention = 86400", 'lookup.path = "/requests/{id}"'
HOURS = st.sampled_from([None, None, 0, 1])  # until its `send_at`


def spelled(time):
    return time.isoformat() if time else "now"


@dataclass
class Call:
    attempt: object
    arrived: bool = False
    ruled_out: bool = False  # it was reported as certainly not sent, or an admin took the risk
    open: bool = True


@dataclass
class Account:
    approved: tuple | None = None  # the version, content and destination that the reviewer last approved
    send_at: datetime | None = None  # as the agent or the reviewer last set it
    released_at: datetime | None = None  # by an approval or a resend
    calls: list = field(default_factory=list)
    admin_said: set = field(default_factory=set)


class Clock:
    """The ledger's time, which the test can put forward."""

    ahead = timedelta()

    def now(self, tz=UTC):
        return datetime.now(tz) + self.ahead


class Machine(RuleBasedStateMachine):
    def __init__(self, world, clock):
        super().__init__()
        self.clock, clock.ahead = clock, timedelta()
        self.world, self.known, self.drafts, self.savepoint = world, Account(), 0, transaction.savepoint()

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    @property
    def now(self):
        return self.world.get(self.operation)

    def configure(self, account):
        self.account = account
        self.world.configure(CHANNEL.format(account=account, extra=self.extra))

    def content(self):
        self.drafts += 1
        return post(str(self.drafts))

    def in_hours(self, hours):
        return None if hours is None else self.clock.now() + timedelta(hours=hours)

    @initialize(extra=st.sampled_from(["", KEYED, LISTED]), hours=HOURS)
    def submit(self, extra, hours):
        self.extra = extra
        self.configure("first")
        self.known.send_at = self.in_hours(hours)
        self.operation = self.world.submit("crm", self.content(), send_at=spelled(self.known.send_at))
        self.was = self.operation.state
        self.approve(edit=False, stale=False)
        self.claim()

    @rule(edit=st.booleans(), stale=st.booleans())
    def approve(self, edit, stale):
        with suppress(actions.Refusal):
            done = self.world.decide(self.operation if stale else self.now, payload=self.content() if edit else None)
            assert not stale or done.version == 1 + edit
            self.known.approved = done.version, exact.loads(done.current.payload), self.account
            self.known.released_at = self.clock.now()

    @rule(hours=HOURS, by_agent=st.booleans())
    def reschedule(self, hours, by_agent):
        time, before = self.in_hours(hours), self.now
        body = {"version": before.version, "payload": exact.loads(before.current.payload), "send_at": spelled(time)}
        with suppress(actions.Refusal):
            if by_agent:
                actions.revise(self.world.agent, before.id, body)
            else:
                actions.decide(self.world.admin, before.id, body | {"decision": "edit"})
            if time != self.known.send_at:
                self.known.send_at, self.known.approved = time, None

    @rule(minutes=st.sampled_from([45, 90]))
    def the_clock_moves_on(self, minutes):
        self.clock.ahead += timedelta(minutes=minutes)
        self.claim()

    @rule()
    def reset_breaker(self):
        controls.reset_breaker("operator:tests", "crm")
        self.claim()

    @rule(way=st.sampled_from(["revise", "cancel", "revoke", "reject", "request_changes"]))
    def undo(self, way):
        with suppress(actions.Refusal):
            if way == "revise":
                self.world.revise(self.now, self.content())
            elif way == "cancel":
                actions.cancel(self.world.agent, self.operation.id)
            else:
                self.world.decide(self.now, way)
            self.known.approved = None

    @rule(account=st.sampled_from(["first", "second"]))
    def change_destination(self, account):
        self.configure(account)

    @rule()
    def claim(self):
        for claim in transact(lambda change: claims.claim(change, gate, config().routes["crm"], "w", "worker:w")):
            version, attempt = claim.operation.current, claim.attempt
            assert (version.number, exact.loads(version.payload), self.account) == self.known.approved
            if time := self.known.send_at:
                assert attempt.started_at >= time
                assert attempt.started_at <= max(time, self.known.released_at) + timedelta(hours=1)
            for earlier in self.known.calls:
                deduplicated = self.extra == KEYED and earlier.attempt.request_id == attempt.request_id
                assert earlier.ruled_out or deduplicated
            self.known.calls.append(Call(attempt))

    @precondition(lambda self: any(call.open for call in self.known.calls))
    @rule(
        data=st.data(), verdict=st.sampled_from([*Verdict, Verdict.UNKNOWN, Verdict.UNREACHABLE]), lucky=st.booleans()
    )
    def finish(self, data, verdict, lucky):
        call = data.draw(st.sampled_from([call for call in self.known.calls if call.open]))
        call.open, call.arrived = False, verdict == Verdict.DONE or (verdict == Verdict.UNKNOWN and lucky)
        call.ruled_out = verdict != Verdict.DONE and (call.ruled_out or verdict != Verdict.UNKNOWN)
        before = self.now
        transact(lambda change: results.record(change, gate, [(call.attempt, Outcome(verdict))] * 2, "worker:w"))
        if verdict == Verdict.DONE and call.attempt.version != before.version:
            assert self.now.state != "approved" and self.now.warnings
            call.ruled_out = True  # whoever approves from here on has been warned
        elif verdict == Verdict.DONE:
            assert self.now.state == "sent"
        elif call.attempt.number != before.attempts:
            assert self.now.state == before.state or not any(c.open or c.arrived for c in self.under_this_id())

    def under_this_id(self):
        return [call for call in self.known.calls if call.attempt.request_id == self.now.request_id]

    @rule(
        timer=st.sampled_from(
            ["lease_until", "next_attempt_at", "next_attempt_at", "look_up_at", "deadline_at", "expires_at"]
        )
    )
    def time_passes(self, timer):
        now = self.now
        if getattr(now, timer):
            self.world.overdue(now, timer)
        Upstream.objects.update(hold_until=None)
        transact(lambda change: due.run_out(change, gate, due.overdue()))

    @rule()
    def look_into_doubt(self):
        for search in transact(lambda change: lookups.claim(change, config().routes["crm"], 8)):
            found = any(c.arrived and c.attempt.request_id == search.operation.request_id for c in self.known.calls)
            finding = Finding(Presence.FOUND if found else Presence.ABSENT)
            transact(lambda change, s=search, finding=finding: lookups.record(change, gate, s, finding, "w"))

    @rule(said=st.sampled_from(["resend", "resend", "not_delivered", "not_delivered", "delivered", "abandon"]))
    def resolve(self, said):
        with suppress(actions.Refusal):
            self.world.resolve(self.operation, said)
            self.known.admin_said.add(said)
            if said == "resend":
                self.known.released_at = self.clock.now()
            for call in self.known.calls if said in ("resend", "not_delivered") else ():
                call.ruled_out = True

    @invariant()
    def the_state_tells_the_truth(self):
        now, calls, said = self.now, self.known.calls, self.known.admin_said
        if now.state == "sent":
            assert "delivered" in said or any(c.arrived and c.attempt.version == now.version for c in calls)
        if now.state in ("pending", "changes_requested", "failed", "rejected", "cancelled", "expired"):
            assert "not_delivered" in said or not any(call.arrived or call.open for call in calls)
        assert self.was not in FINAL or now.state in (self.was, "sent")
        assert now.attempts == len(calls)
        self.was = now.state


@pytest.mark.slow
def test_any_order_of_events_keeps_the_promises(world, monkeypatch):
    clock = Clock()
    for module in ("ledger.transitions.change", "ledger.delivery.due", "django.utils.timezone"):
        monkeypatch.setattr(f"{module}.datetime", clock)
    run_state_machine_as_test(
        lambda: Machine(world, clock), settings=settings(max_examples=120, stateful_step_count=25)
    )
