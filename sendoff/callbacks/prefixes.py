"""Where an agent's `callback_url` may point. `actor` has been authorised by the interface."""

import re
import secrets
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from adapters.network.transport import DEFAULT_PORTS
from approvals.actions.answers import Refusal, invalid
from approvals.actions.controls import note
from content import intake
from ledger.jobs import enqueue
from ledger.jobs.consumers import newest_event
from ledger.models import Agent, Cursor, Operation
from sendoff.callbacks import webhooks
from sendoff.callbacks.models import Prefix, Waiter

CONSUMER = "callbacks.wake"
POSTING = "callbacks.post_to_waiters"
MAX_WAITERS = 10  # of one operation


class Place(NamedTuple):
    origin: tuple[str, str | None, int]
    segments: list[str]

    def is_under(self, prefix: "Place") -> bool:
        return self.origin == prefix.origin and self.segments[: len(prefix.segments)] == prefix.segments


def place_of(url: str, field: str) -> Place:
    """Refuses a path that servers read in different ways, since one of them may lead out of the prefix."""
    webhooks.require_usable(url, field)
    parts = urlsplit(url)
    segments = [unquote(segment) for segment in parts.path.removesuffix("/").split("/")[1:]]
    for segment in segments:
        if re.match(r"\.+\s*(;|$)", segment) or re.search(r"[/\\%\x00-\x1f]", segment):
            raise invalid([intake.fault((field,), "must have no . or .. in its path, and no escaped /, \\ or %")])
    return Place((parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]), segments)


def find(agent: Agent, url: str) -> Prefix | None:
    place = place_of(url, "prefix")
    return next((each for each in Prefix.objects.filter(agent=agent) if place_of(each.url, "prefix") == place), None)


@transaction.atomic
def allow(actor: str, agent: Agent, url: str) -> str:
    """Returns the secret that signs the callbacks under it."""
    url = url.strip()
    if "?" in url:
        raise invalid([intake.fault(("prefix",), "must have no query")])
    if find(agent, url):
        raise Refusal(409, "exists", f"{agent} may already use that prefix.")
    if not Prefix.objects.exists():  # the consumer has been asleep, and need not read what it missed
        Cursor.objects.update_or_create(name=CONSUMER, defaults={"position": newest_event(), "gaps": {}})
    prefix = Prefix.objects.create(agent=agent, url=url, salt=secrets.token_hex(16))
    note(actor, "callback_prefix.allowed", agent=agent.name, host=urlsplit(url).netloc)
    return prefix.secret


@transaction.atomic
def disallow(actor: str, agent: Agent, prefix: Prefix | None) -> None:
    """Nothing more is posted under it, even for operations that are open."""
    if prefix is None:
        raise Refusal(404, "not_found", f"{agent} has no such prefix.")
    prefix.delete()
    note(actor, "callback_prefix.removed", agent=agent.name, host=urlsplit(prefix.url).netloc)


def add_waiter(operation: Operation, url: str, is_new: bool, **kwargs: object) -> None:
    """Receives `callback_requested`."""
    place = place_of(url, "callback_url")
    allowed = Prefix.objects.filter(agent_id=operation.agent_id)
    above = [prefix for prefix in allowed if place.is_under(place_of(prefix.url, "prefix"))]
    if not above:
        advice = "An admin allows one with `sendoff webhook allow AGENT PREFIX`"
        raise invalid([intake.fault(("callback_url",), f"is not under a prefix that this agent may use. {advice}")])
    nearest = max(above, key=lambda prefix: len(prefix.url))
    waiter = Waiter(operation_id=operation.id, prefix=nearest, url=url)
    if not is_new:
        known = Waiter.objects.filter(operation_id=operation.id).values_list("url", flat=True)
        if url in known:
            return
        if len(known) >= MAX_WAITERS:
            raise invalid([intake.fault(("callback_url",), f"operation {operation.id} already has {MAX_WAITERS}")])
        waiter.due_at = timezone.now()  # it may be over already, so that no event will follow
        enqueue(POSTING)
    waiter.save()


def working_waiters() -> QuerySet[Waiter]:
    return Waiter.objects.filter(prefix__agent__is_active=True)


def status(prefix: Prefix) -> tuple[str, str]:
    """A tone and a sentence."""
    failing = prefix.waiters.filter(due_at__isnull=False, attempts__gt=0).order_by("-attempts").first()
    if failing:
        return "warning", f"The callback of operation {failing.operation_id} is being retried. {failing.trouble}"
    if prefix.dropped:
        return "warning", f"{prefix.dropped:,} of its callbacks were never accepted and were dropped."
    return "success", "No callback is failing."
