import time
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from importlib.util import find_spec
from typing import Any

from django.core.checks import CheckMessage, Error, Info, Warning
from django.db.models import Count, Q, Sum
from django.utils import timezone

from adapters.fields import count
from adapters.http_client import NoReply, Remote
from adapters.outcome import Verdict
from approvals.llm.client import NOT_INSTALLED
from approvals.llm.config import ModelConfig, config
from approvals.llm.models import ModelCall
from ledger.checks import PROBE_SECONDS, doctor_check, probe_message


@doctor_check
def models(**kwargs: Any) -> Iterator[CheckMessage]:
    for name, model in config().models.items():
        yield probe(model, f"model {name}")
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


def probe(model: ModelConfig, subject: str) -> CheckMessage:
    if not find_spec(model.provider):
        return Error(NOT_INSTALLED, obj=subject)
    return probe_message(Remote(model.url).probe(time.monotonic() + PROBE_SECONDS), subject)


def key_message(model: ModelConfig, subject: str) -> CheckMessage:
    """Asks for the list of models, which takes the key but no prompt, and costs nothing."""
    key = model.api_key.get_secret_value() if model.api_key else "none"
    url, headers = model.url.rstrip("/"), {"Authorization": f"Bearer {key}"}
    if model.provider == "anthropic":
        url, headers = url.removesuffix("/v1") + "/v1", {"x-api-key": key, "anthropic-version": "2023-06-01"}
    try:
        with closing(Remote(url)) as remote:
            reply = remote.exchange("GET", "/models", headers, b"", time.monotonic() + PROBE_SECONDS)
    except NoReply as failure:
        return Error(failure.outcome.detail, obj=subject)
    if reply.status == 200:
        return Info("It lists its models, so the address and the key work", obj=subject)
    if reply.status == 401:
        return Error(f"It refuses the key: {reply.status_and_complaint}", obj=subject)
    return Warning(f"It does not list its models (HTTP {reply.status}), so the key is untested", obj=subject)
