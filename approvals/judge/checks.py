import time
from collections.abc import Iterator
from datetime import timedelta
from importlib.util import find_spec
from typing import Literal

from django.db.models import Count, Q, Sum
from django.utils import timezone

from adapters.fields import count
from adapters.http_client import Remote
from adapters.outcome import Verdict
from approvals.config import config
from approvals.judge import judging
from approvals.llm.client import NOT_INSTALLED
from approvals.llm.models import ModelCall
from ledger.checks import PROBE_SECONDS, Result, checkup


@checkup
def models() -> Iterator[Result]:
    for name, model in config().models.items():
        if not find_spec(model.provider):
            yield Result("fault", f"model {name}", NOT_INSTALLED)
            continue
        outcome = Remote(model.url).probe(time.monotonic() + PROBE_SECONDS)
        yield Result("ok" if outcome.verdict == Verdict.DONE else "fault", f"model {name}", outcome.detail)
        recent = ModelCall.objects.filter(model=name, at__gte=timezone.now() - timedelta(days=1))
        day = recent.aggregate(
            calls=Count("id"),
            failed=Count("id", filter=~Q(outcome=Verdict.DONE)),
            tokens=Sum("input_tokens") + Sum("output_tokens"),
            cost=Sum("cost"),
        )
        if day["calls"]:
            used = f"{count(day['calls'], 'call')} in 24 hours, {day['failed']:,} failed; {day['tokens']:,} tokens"
            level: Literal["ok", "warning"] = "warning" if day["failed"] * 2 > day["calls"] else "ok"
            yield Result(level, f"model {name}", f"{used}, {day['cost']:.4f} {config().runs.currency}")


@checkup
def judge() -> Iterator[Result]:
    if settings := config().judge:
        calls_left, cap = judging.allowance(settings)
        backlog = f"{count(judging.waiting().count(), 'version')} waiting"
        yield Result("warning" if cap else "ok", "judge", f"{backlog}; {cap or f'{calls_left:,} calls left for today'}")
