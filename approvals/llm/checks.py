import time
from collections.abc import Iterator
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error, Info, Warning
from django.db.models import Count, Q, Sum
from django.utils import timezone

from adapters.fields import count
from adapters.http_client import Remote
from adapters.outcome import Verdict
from approvals.llm.client import NOT_INSTALLED
from approvals.llm.config import config
from approvals.llm.models import ModelCall
from ledger.checks import PROBE_SECONDS, doctor_check, probe_message


@doctor_check
def models(**kwargs: Any) -> Iterator[CheckMessage]:
    for name, model in config().models.items():
        if not find_spec(model.provider):
            yield Error(NOT_INSTALLED, obj=f"model {name}")
            continue
        yield probe_message(Remote(model.url).probe(time.monotonic() + PROBE_SECONDS), f"model {name}")
        recent = ModelCall.objects.filter(model=name, at__gte=timezone.now() - timedelta(days=1))
        day = recent.aggregate(
            calls=Count("id"),
            failed=Count("id", filter=~Q(outcome=Verdict.DONE)),
            tokens=Sum("input_tokens") + Sum("output_tokens"),
            cost=Sum("cost"),
        )
        if day["calls"]:
            used = f"{count(day['calls'], 'call')} in 24 hours, {day['failed']:,} failed; {day['tokens']:,} tokens"
            message = Warning if day["failed"] * 2 > day["calls"] else Info
            yield message(f"{used}, {day['cost']:.4f} {config().runs.currency}", obj=f"model {name}")
