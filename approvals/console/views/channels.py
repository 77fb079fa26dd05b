import json
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.text import capfirst

from adapters.fields import count
from approvals.actions import Refusal, configure, controls
from approvals.config import config
from approvals.console import health
from approvals.console.pages import actor_of, admin_page, back, button, page
from approvals.waits import duration
from content import masking
from ledger.config import Channel, Limits
from ledger.models import Control


@admin_page
def channels(request: HttpRequest) -> HttpResponse:
    if button(request):
        return back(request, _act(request))
    queues = {name: health.by_state(route=name) for name in config().channels}
    cards = [
        {
            "upstream": upstream,
            "statuses": health.of_upstream(upstream),
            "is_held": bool(upstream.trouble) or upstream.on_hold(timezone.now()),
            "queue": queues.get(name),
            "to_resend": queues.get(name, {}).get("failed") and len(configure.failed_on_old_secret(name)),
            "url": _settings_url(name),
            **_described(name),
        }
        for name, upstream in health.upstreams().items()
    ]
    context = {"cards": cards, "control": Control.objects.get(), "caps": config().runs}
    return page(request, "console/channels.html", "channels", **context)


def _act(request: HttpRequest) -> str:
    action = button(request)
    name = request.POST.get("name")
    if name is not None and name not in health.upstreams():
        raise Refusal(404, "not_found", "That channel is no longer configured.")
    if action == "reset" and name:
        controls.reset_breaker(actor_of(request), name)
        return f"Calls to {name} may start again."
    if action in ("pause", "resume"):
        controls.set_paused(actor_of(request), name, action == "pause")
    if action == "resume":
        return f"Resumed {name or 'delivery'}."
    return ""


def _settings_url(name: str) -> str:
    if name.startswith("model:"):
        return reverse("console:model", args=[name.removeprefix("model:")])
    return reverse("console:channel", args=[name])


def _described(name: str) -> dict[str, Any]:
    if name not in config().routes:
        model = config().models[name.removeprefix("model:")]
        return {"kind": model.provider, "destination": [("Model", model.model)], "limits": _limits(model)}
    channel = config().routes[name]
    settings = channel.config
    destination = []
    for key, value in masking.mask_destination(json.loads(channel.destination)).items():
        if key not in ("adapter", "fallback"):
            destination.append((capfirst(key.replace("_", " ").replace("url", "URL")), str(value)))
    if settings.fallback:
        destination.append(("Fallback", settings.fallback))
    steps = {"is looked up": channel.adapter.lookup(), "is repeated under its key": channel.adapter.dedupe()}
    settling = [*(step for step, possible in steps.items() if possible), "waits for an admin"]
    destination += [("Owner", settings.owner or "admins"), ("A lost reply", ", else ".join(settling))]
    limits = [*_limits(settings), ("At once", count(settings.concurrency, "operation")), *_worst_case(channel)]
    limits.append(("Throttling", "spends no attempt: the channel waits, and slows down"))
    return {"kind": settings.adapter, "destination": destination, "limits": limits}


def _seconds(seconds: float) -> str:
    """Limits are shown exactly."""
    if seconds in (60, 300, 600, 900, 1800, 3600):
        return duration(seconds)
    return f"{seconds:,.10g} s"


def _limits(limits: Limits) -> list[tuple[str, str]]:
    retry = limits.retry
    failures = count(limits.breaker.threshold, "failed call")
    return [
        ("Attempts", f"{retry.attempts}, of up to {_seconds(retry.timeout)} each"),
        ("Waits", f"from {_seconds(retry.backoff)}, doubling; no attempt starts after {_seconds(retry.deadline)}"),
        ("Breaker", f"opens after {failures} in a row, for {_seconds(limits.breaker.cooldown)}"),
    ]


def _worst_case(channel: Channel) -> list[tuple[str, str]]:
    own = channel.config
    cost = own.retry.attempts * own.cost
    worst = f"{count(own.retry.attempts, 'call')} for one approval"
    if own.fallback:
        other = config().channels[own.fallback]
        cost += other.retry.attempts * other.cost
        split = f"{own.retry.attempts} here, {other.retry.attempts} on {own.fallback}"
        worst = f"{count(own.retry.attempts + other.retry.attempts, 'call')} for one approval ({split})"
    if cost:
        worst += f", costing {cost:f} {config().runs.currency}"
    if channel.waits_out_outages:
        worst += f"; if none had any effect, one more every {_seconds(own.breaker.cooldown)} until the deadline"
    # Calls that are under way when the breaker opens still use up their attempts.
    outage = (own.breaker.threshold + own.concurrency - 1) * own.retry.attempts
    return [("Worst case", worst), ("In an outage", f"at most {count(outage, 'call')}, then one trial at a time")]
