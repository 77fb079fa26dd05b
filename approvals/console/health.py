"""How channels, policies and processes stand, for their own pages and for the overview."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from approvals.bounces.models import Mailbox
from approvals.config import config
from ledger import processes
from ledger.models import Operation, Process, Upstream

CAP = 1000
VERSION = version("sendoff")


def capped(found: QuerySet[Any], column: str = "pk") -> int | str:
    """Their number, or "1,000+". If `column` is in the index that finds them, no row is read."""
    number = found.values(column)[: CAP + 1].count()
    if number > CAP:
        return f"{CAP:,}+"
    return number


def by_state(**filters: Any) -> dict[str, int | str]:
    """How many of these operations are in each state that somebody waits on."""
    states = ("pending", "approved", "sending", "unknown", "failed")
    return {state: capped(Operation.objects.filter(state=state, **filters), "state") for state in states}


@dataclass(frozen=True)
class Status:
    tone: str
    label: str
    advice: str = ""
    until: datetime | None = None


def upstreams() -> dict[str, Upstream]:
    """Every configured channel and model."""
    names = [*config().channels, *(f"model:{name}" for name in config().models)]
    stored = Upstream.objects.in_bulk(names)
    return {name: stored.get(name) or Upstream(name=name) for name in names}


def of_upstream(upstream: Upstream) -> list[Status]:
    now = timezone.now()
    found = []
    part = f"channels.{upstream.name}".replace("channels.model:", "models.")
    if part in config().unusable:
        found.append(Status("error", "Cannot be used", config().unusable[part]))
    if upstream.paused:
        found.append(Status("warning", "Paused", "What is approved waits until it is resumed."))
    said = f" The last answer: {upstream.detail}" if upstream.detail else ""
    breaker = upstream.breaker(now)
    if breaker != "closed":
        advice = f"Its last {upstream.failures} calls failed. Calls wait and spend no attempts until a trial succeeds."
        until = upstream.open_until if breaker == "open" else None
        found.append(Status("error", f"Breaker {breaker}", advice + said, until))
    held_until = upstream.hold_until if upstream.on_hold(now) else None
    if upstream.over_quota:
        advice = "The account's quota is used up. What is approved waits until it lifts."
        found.append(Status("error", "Over quota", advice + said, held_until))
    elif held_until:
        found.append(Status("warning", "Rate-limited", f"The remote has asked for a wait.{said}", held_until))
    return found + _of_mailbox(upstream.name)


def _of_mailbox(name: str) -> list[Status]:
    channel = config().routes.get(name)
    if not (channel and channel.adapter.reads_bounces):
        return []
    unread = Mailbox.objects.filter(channel=name).exclude(problem="")
    advice = "Bounces go unnoticed until its mailbox can be read. Sending goes on."
    return [Status("warning", "Mailbox unreadable", f"{advice} {mailbox.problem}") for mailbox in unread]


def of_processes() -> list[tuple[Process, list[Status]]]:
    """The living first. A process with no status is well."""
    living = {process.pk: process for process in processes.living()}
    workers = Counter(process.host for process in living.values() if process.role == Process.Role.WORKER)

    def statuses(process: Process) -> list[Status]:
        if process.pk not in living:
            return [Status("error", "Dead", "It stopped without signing off. It is listed for a day.")]
        found = []
        for part, why in process.unusable.items():
            found.append(Status("error", "Incomplete", f"It cannot use {part}, because of {why}."))
        if process.version != VERSION:
            found.append(Status("warning", "Other version", f"This server runs {VERSION}. Upgrade and restart all."))
        if process.role == Process.Role.WORKER and workers[process.host] > 1:
            advice = f"{workers[process.host]} workers run on this host. That is safe, but often an oversight."
            found.append(Status("warning", "Doubled", advice))
        return found

    listed = [
        *sorted(living.values(), key=lambda process: (process.role, process.started_at), reverse=True),
        *Process.objects.exclude(pk__in=living).order_by("-heartbeat_at")[:20],
    ]
    return [(process, statuses(process)) for process in listed]
