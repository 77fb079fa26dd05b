from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Info, Warning

from adapters.fields import count
from approvals.judge import judging
from approvals.judge.config import config
from approvals.judge.models import Advice
from ledger.checks import doctor_check


@doctor_check
def judge(**kwargs: Any) -> Iterator[CheckMessage]:
    settings = config().judge
    if settings:
        calls_left, cap = judging.allowance(settings)
        backlog = f"{count(Advice.objects.awaited().count(), 'version')} waiting"
        if cap:
            yield Warning(f"{backlog}; {cap}", obj="judge")
        else:
            yield Info(f"{backlog}; {calls_left:,} calls left for today", obj="judge")
