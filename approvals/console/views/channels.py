import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.text import capfirst

from adapters.fields import count
from approvals.actions import Refusal, controls
from approvals.config import config
from approvals.console import counts, health
from approvals.console.pages import actor_of, admin_page, back, button, page
from approvals.wording import duration
from content import masking
from ledger.config import Channel, Limits
from ledger.models import Control


@admin_page
def channels(request: HttpRequest) -> HttpResponse:
    upstreams = health.upstreams()
    if action := button(request):
        if (name := request.POST.get("name")) is not None and name not in upstreams:
            raise Refusal(404, "not_found", "That channel is no longer configured.")
        if action == "reset" and name:
            controls.reset_breaker(actor_of(request), name)
            return back(request, f"Calls to {name} may start again.")
        if action in ("pause", "resume"):
            controls.set_paused(actor_of(request), name, action == "pause")
        return back(request, f"Resumed {name or 'delivery'}." if action == "resume" else "")
    queues = counts.queues(list(config().channels))
    cards = [
        {
            "upstream": upstream,
            "statuses": health.of_upstream(upstream),
            "is_held": bool(upstream.trouble) or upstream.on_hold(timezone.now()),
            "queue": queues.get(name),
            **_described(name),
        }
        for name, upstream in upstreams.items()
    ]
    return page(
        request, "console/channels.html", "channels", cards=cards, control=Control.objects.current(), caps=config().runs
    )


def _described(name: str) -> dict[str, Any]:
    if (channel := config().routes.get(name)) is None:
        model = config().models[name.removeprefix("model:")]
        return {"kind": model.provider, "destination": [("Model", model.model)], "limits": _limits(model)}
    settings, place = channel.config, masking.mask_destination(json.loads(channel.destination))
    destination = [
        (capfirst(key.replace("_", " ").replace("url", "URL")), str(value))
        for key, value in place.items()
        if key not in ("adapter", "fallback")
    ]
    destination += [("Fallback", settings.fallback)] if settings.fallback else []
    destination += [("Owner", settings.owner or "admins"), ("A lost reply", _settling(channel))]
    limits = [*_limits(settings), ("At once", count(settings.concurrency, "operation")), *worst_case(channel)]
    limits.append(("Throttling", "spends no attempt: the channel waits, and slows down"))
    return {"kind": settings.adapter, "destination": destination, "limits": limits}


def _seconds(seconds: float) -> str:
    """Limits are shown exactly."""
    return duration(seconds) if seconds in (60, 300, 600, 900, 1800, 3600) else f"{seconds:,.10g} s"


def _limits(limits: Limits) -> list[tuple[str, str]]:
    retry, breaker = limits.retry, limits.breaker
    return [
        ("Attempts", f"{retry.attempts}, of up to {_seconds(retry.timeout)} each"),
        ("Waits", f"from {_seconds(retry.backoff)}, doubling; no attempt starts after {_seconds(retry.deadline)}"),
        (
            "Breaker",
            f"opens after {count(breaker.threshold, 'failed call')} in a row, for {_seconds(breaker.cooldown)}",
        ),
    ]


def _settling(channel: Channel) -> str:
    adapter = channel.adapter
    steps = ["is looked up"] * bool(adapter.lookup()) + ["is repeated under its key"] * bool(adapter.dedupe())
    return ", else ".join([*steps, "waits for an admin"])


def worst_case(channel: Channel) -> list[tuple[str, str]]:
    own = channel.config
    legs = [own, *([config().channels[own.fallback]] if own.fallback else [])]
    calls, cost = sum(leg.retry.attempts for leg in legs), sum(leg.retry.attempts * leg.cost for leg in legs)
    split = f" ({own.retry.attempts} here, {calls - own.retry.attempts} on {own.fallback})" if own.fallback else ""
    price = f", costing {cost:f} {config().runs.currency}" if cost else ""
    # Calls that are under way when the breaker opens still use up their attempts.
    outage = (own.breaker.threshold + own.concurrency - 1) * own.retry.attempts
    worst = f"{count(calls, 'call')} for one approval{split}{price}"
    if channel.waits_out_outages:
        worst += f"; if none had any effect, one more every {_seconds(own.breaker.cooldown)} until the deadline"
    return [
        ("Worst case", worst),
        ("In an outage", f"at most {count(outage, 'call')}, then one trial at a time"),
    ]
