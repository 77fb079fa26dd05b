"""Sendoff inside the test's own process: the real actions, worker, jobs and database, stepped by hand."""

import time
import tomllib
from ast import literal_eval
from contextlib import suppress
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from django_q.models import Schedule

from approvals import actions
from approvals.actions import access, people
from approvals.configuration import revisions
from approvals.explanations import what_happened
from approvals.gate import gate
from approvals.permissions import Caller
from ledger.delivery.worker import Worker
from ledger.jobs import consumers, queue, scheduler, tasks
from ledger.models import Control, Operation
from ledger.transitions import transact
from sendoff import addressing, applying, config
from tests.helpers import PASSWORD, until

SET_UP = "operator:tests"


def refused(action, *arguments, **fields):
    """The refusal that an action must raise."""
    with pytest.raises(actions.Refusal) as caught:
        action(*arguments, **fields)
    return caught.value


class World:
    def __init__(self, home):
        self.home, self._original = home, settings.SENDOFF
        Control.objects.get_or_create(id=1)
        settings.SENDOFF = config.parse("", home)
        self.configure("")
        self.agent, self.admin = self.add_agent("reporter"), self.add_person("mira", "admin")
        self.worker = Worker(gate, "worker:test")

    def close(self):
        self._close_adapters()
        settings.SENDOFF = self._original
        addressing.move_to(self._original.public_url)

    def _close_adapters(self):
        for channel in settings.SENDOFF.__dict__.get("routes", {}).values():
            channel.adapter.close()

    def configure(self, *tables, take_up=True):
        """Apply this sendoff.toml, with new adapters. Without `take_up`, it is as if another process had applied it."""
        applying.write(tomllib.loads("\n".join(tables)), "system")
        if take_up:
            self._close_adapters()
            settings.SENDOFF = config.parse("", self.home)
            revisions.take_up()

    # Callers. `caller.who` is the Agent or Person; `token(caller)` gives a bearer token.

    def add_agent(self, name):
        return Caller(access.add_agent(SET_UP, name)[0], "api")

    def add_person(self, name, role="reviewer", **profile):
        return Caller(people.add_person(SET_UP, f"{name}@example.test", PASSWORD, role=role, **profile), "api")

    def token(self, caller, *channels):
        return access.issue_token(SET_UP, caller.who, channels)

    # Actions

    def submit(self, channel, payload, by=None, **fields):
        return actions.submit(by or self.agent, {"channel": channel, "payload": payload} | fields).operation

    def decide(self, operation, decision="approve", by=None, **fields):
        body = {"version": operation.version, "decision": decision} | fields
        return actions.decide(by or self.admin, operation.id, body)

    def approved(self, channel, payload, **fields):
        return self.decide(self.submit(channel, payload, **fields))

    def revise(self, operation, payload):
        return actions.revise(self.agent, operation.id, {"version": operation.version, "payload": payload})

    def resolve(self, operation, resolution, by=None):
        body = {"resolution": resolution, "note": "Checked.", "attempts": self.get(operation).attempts}
        return actions.resolve(by or self.admin, operation.id, body)

    def get(self, operation):
        return Operation.objects.get(id=operation.id)

    def kinds(self, operation):
        return list(operation.events.order_by("seq").values_list("kind", flat=True))

    # The worker

    def work_until(self, probe, what="the worker", seconds=30):
        def step():
            self.worker._timed = 0
            self.worker.step()
            return probe()

        return until(step, what, seconds)

    def reaches(self, operation, state):
        try:
            return self.work_until(lambda: (now := self.get(operation)).state == state and now)
        except AssertionError:
            now = self.get(operation)
            raise AssertionError(f"it is {now.state}, not {state}: {what_happened(now)}") from None

    def settle(self, seconds=0):
        """Work until nothing is in flight or due, for at least so long."""
        end = time.monotonic() + seconds
        self.work_until(lambda: not self.worker.step() and not self.worker.busy and time.monotonic() >= end)

    def run_jobs(self, *, starters=False, early=False):
        """Run due jobs here until none is left. `early` first makes every waiting job due."""
        if starters:
            scheduler.enqueue_startup_jobs()
        if early:
            Schedule.objects.update(next_run=timezone.now())
        for _ in range(1000):
            consumers.enqueue_consumers()
            due = list(queue.due())
            if not due:
                return
            for schedule in due:
                with suppress(tasks.JobFailed):
                    tasks.run(*literal_eval(schedule.args))
        raise AssertionError(f"jobs keep falling due: {[schedule.name for schedule in due]}")

    # Behind Sendoff's back

    def tamper(self, row, **fields):
        """Write straight to the database, as time passing or an intruder would."""
        QuerySet(type(row)).filter(pk=row.pk).update(**fields)

    def overdue(self, operation, *fields):
        """As if time had passed, so the row's seal still holds. By default, its lease or its wait ends."""

        def backdate(change):
            locked = change.operation(operation.id)
            for name in fields or [name for name in ("lease_until", "next_attempt_at") if getattr(locked, name)]:
                setattr(locked, name, change.later(-1))

        transact(backdate)

    def skip(self, seconds):
        """Bring every wait and deadline of delivery so much closer."""

        def shift(row, *names):
            for name in names:
                if moment := getattr(row, name):
                    setattr(row, name, moment - timedelta(seconds=seconds))

        def apply(change):
            for upstream in change.upstreams(settings.SENDOFF.channels).values():
                shift(upstream, "hold_until", "open_until")
            for operation in change.operations(Operation.objects.values_list("id", flat=True)).values():
                shift(operation, "next_attempt_at", "lease_until", "deadline_at", "look_up_at")

        transact(apply)
        self.worker._followed_up.clear()

    def live_through(self, seconds, step=10):
        """Work as if so much time were passing."""
        for _ in range(seconds // step):
            self.settle()
            self.skip(step)
        self.settle()

    def sql(self, statement, *params):
        with connection.cursor() as cursor:
            cursor.execute(statement, params)
