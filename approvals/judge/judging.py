"""Works through the versions that await advice. Nothing here can decide, or hold up, an operation."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Count, F, Sum
from django.utils import timezone

from adapters.fields import count
from approvals.judge.asking import ACTOR, GIVEN, PURPOSE, Delay, judge_version
from approvals.judge.config import JudgeConfig, config
from approvals.judge.models import Advice
from approvals.llm.models import ModelCall
from ledger.states import State
from ledger.transitions import Change, transact

logger = logging.getLogger(__name__)

AT_ONCE = 100  # rows in one transaction, so that a backlog never holds up a decision


def step(judge: JudgeConfig) -> float | None:
    """Judge the next few versions. Returns the seconds until there is more to do, or None if nothing waits."""
    now = timezone.now()
    rows = list(Advice.objects.awaited().order_by("due_at", "id")[:AT_ONCE])
    if not rows:
        return None
    wanted = _still_wanted(judge, rows)
    due = [row for row in wanted if row.due_at and row.due_at <= now]
    if not due:
        return min(((row.due_at - now).total_seconds() for row in wanted if row.due_at), default=0)
    calls_left, cap = allowance(judge)
    if cap:
        return _hold(cap, (_midnight(now) + timedelta(days=1) - now).total_seconds())
    batch = due[: min(judge.concurrency, calls_left)]
    if len(batch) == 1:
        delays = [judge_version(judge, batch[0])]
    else:
        with ThreadPoolExecutor(len(batch)) as pool:
            delays = list(pool.map(lambda row: _judge_in_thread(judge, row), batch))
    return next((_hold(*delay) for delay in delays if delay), 0)


def allowance(judge: JudgeConfig) -> tuple[int, str]:
    """The calls left for today (UTC) and, if a cap is reached, which."""
    today = ModelCall.objects.filter(purpose=PURPOSE, at__gte=_midnight(timezone.now()))
    spent = today.aggregate(calls=Count("id"), cost=Sum("cost", default=0))
    if spent["calls"] >= judge.daily_calls:
        return 0, f"the judge has used its {count(judge.daily_calls, 'call')} for today (judge.daily_calls)"
    if judge.daily_cost is not None and spent["cost"] >= judge.daily_cost:
        return 0, f"the judge has spent its {judge.daily_cost:f} {config().runs.currency} for today (judge.daily_cost)"
    return judge.daily_calls - spent["calls"], ""


def _midnight(now: datetime) -> datetime:
    return now.replace(hour=0, minute=0, second=0, microsecond=0)


def _still_wanted(judge: JudgeConfig, rows: list[Advice]) -> list[Advice]:
    """Forgets the versions that were decided or replaced meanwhile."""
    current = Advice.objects.filter(id__in=[row.id for row in rows], operation__version=F("version"))
    found = current.values_list("id", "operation__state", "operation__channel")
    wanted = {id for id, state, channel in found if state == State.PENDING and judge.rubric_for(channel)}
    if dropped := [row.id for row in rows if row.id not in wanted]:
        Advice.objects.filter(id__in=dropped, why_none="").delete()
        Advice.objects.filter(id__in=dropped).update(due_at=None)
    return [row for row in rows if row.id in wanted]


def _judge_in_thread(judge: JudgeConfig, row: Advice) -> Delay | None:
    with closing(connection):
        return judge_version(judge, row)


def _hold(reason: str, seconds: float) -> float:
    """Tell every version that has heard nothing yet why it has no advice for now."""
    untold = list(Advice.objects.awaited().filter(why_none="").order_by("due_at")[:AT_ONCE])
    if not untold:
        return seconds

    def apply(change: Change) -> None:
        operations = change.operations(row.operation_id for row in untold)
        Advice.objects.filter(id__in=[row.id for row in untold]).update(why_none=reason)
        for row in untold:
            operation = operations[row.operation_id]
            if operation.state == State.PENDING and operation.version == row.version:
                change.note(operation, GIVEN, ACTOR, of_version=row.version, scores={})

    transact(apply)
    logger.warning("No advice for %s, because %s.", count(len(untold), "more version"), reason)
    return 0 if len(untold) == AT_ONCE else seconds
