"""Fills the home in SENDOFF_HOME through the real actions and transitions. Only the network is left out."""

import logging
import random
import sys
from typing import Any

from sendoff import cli

AT_ONCE = 500
_SYLLABLES = ["ka", "lo", "mi", "ren", "sto", "ver", "an", "del", "or", "pu", "sha", "tri", "ne", "bus", "col", "fi"]
_chance = random.Random(2)
_VOCABULARY = [
    *("order refund customer invoice report weekly the and for with 주문 환불 보고서 고객".split() * 40),  # noqa: SIM905
    *("".join(_chance.choices(_SYLLABLES, k=_chance.randint(2, 4))) for _ in range(3000)),
]


def _proposal(number: int) -> dict[str, Any]:
    text = " ".join(_chance.choices(_VOCABULARY, k=125))
    about = {"key": f"k{number}", "run": f"run-{number // 20}", "reason": f"Ticket T{number} asks for it."}
    if number % 2:
        refund = {"order": number, "amount": _chance.randrange(1500), "note": text}
        return about | {"channel": "crm", "payload": {"path": "/refunds", "json": refund}}
    to = f"customer{_chance.randrange(50_000)}@shop{_chance.randrange(500)}.example"
    return about | {"channel": "mail", "payload": {"to": to, "subject": f"Your order {number}", "text": text}}


def fill(total: int) -> None:
    """Nearly all end as sent. One in 200 stays pending, and a few are rejected, failed or unknown."""
    from django.db import connection

    from adapters.outcome import Outcome, Verdict
    from approvals import actions
    from approvals.gate import gate
    from approvals.models import Person
    from approvals.permissions import Caller
    from ledger.config import config
    from ledger.delivery import claims, results
    from ledger.models import Agent, Operation
    from ledger.transitions import Change, transact

    def deliver(change: Change) -> None:
        for channel in config().routes.values():
            made = claims.claim(change, gate, channel, "seed", "worker:seed")
            change.flush()
            verdicts = _chance.choices([Verdict.DONE, Verdict.INVALID, Verdict.UNKNOWN], [997, 2, 1], k=len(made))
            outcomes = [(claim.attempt, Outcome(v, reply="{}")) for claim, v in zip(made, verdicts, strict=True)]
            results.record(change, gate, outcomes, "worker:seed")

    with connection.cursor() as cursor:
        cursor.execute("PRAGMA synchronous=OFF" if connection.vendor == "sqlite" else "SET synchronous_commit=off")
    agent, reviewer = Caller(Agent.objects.get(), "api"), Caller(Person.objects.get(role="admin"), "api")
    for start in range(Operation.objects.count(), total, AT_ONCE):
        submitted = actions.submit_many(agent, [_proposal(number) for number in range(start, start + AT_ONCE)])
        words = _chance.choices(["approve", "reject", ""], [985, 10, 5], k=AT_ONCE)
        ids = [answer.operation.id for answer in submitted if answer.operation]
        actions.decide_many(
            reviewer, [{"id": id, "version": 1, "decision": w} for id, w in zip(ids, words, strict=True) if w]
        )
        transact(deliver)
        _follow_events()
        print(f"\r{start + AT_ONCE:,} of {total:,}", end="", file=sys.stderr)


def _follow_events() -> None:
    from ledger.jobs.queue import active_consumers, all_jobs

    for name in active_consumers():
        while name != "logs.events" and all_jobs()[name].handler("") == 0:
            pass


if __name__ == "__main__":
    with cli.django_ready():
        from sendoff import applying, database

        logging.disable(logging.INFO)
        database.prepare()
        applying.start()
        fill(int(sys.argv[1]))
