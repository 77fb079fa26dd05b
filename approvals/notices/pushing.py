"""Rings each target as soon as there is news for it, and less and less often while news keeps coming."""

import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.utils import timezone

from approvals.config import absolute
from approvals.groups import entries as group_entries
from approvals.models import Person
from approvals.notices import digests, pending, services
from approvals.notices.config import Timing, notices_config
from approvals.notices.digests import Digest
from approvals.notices.models import Reader, Target
from approvals.notices.pending import Topic
from approvals.notices.services import Link
from ledger.jobs.overlap import Overlap

logger = logging.getLogger(__name__)

SHORTEST_GAP = 3.0
LONGEST_GAP = 60.0
LONGEST_RETRY = 300.0
LOOK_EVERY = timedelta(seconds=30)  # escalations and reminders come with no event
REST_FACTOR = 4  # however long the queue grows, looking through it takes at most a fifth of a core
LISTED = 3
SORTED = 100  # into groups, before a notice goes. The rest of a burst is sorted by its own job


@dataclass(eq=False)
class _Push:
    target: Target
    digest: Digest


def push_due() -> float:
    """Returns the seconds until it is time to look again."""
    pushes: Overlap[_Push, str] = Overlap("Sendoff failed to send it; see the log.")
    for finished in pushes.run(partial(_start_due, pushes)):
        for push, error in finished:
            _record(push, error)
    now = timezone.now()
    first = min(map(_due_at, Target.objects.all()), default=now)
    return max((first - now).total_seconds(), 0)


def _due_at(target: Target) -> datetime:
    if target.may_have_news or target.gap:
        return target.rests_until
    return target.rests_until + LOOK_EVERY


def _start_due(pushes: Overlap[_Push, str]) -> None:
    now = timezone.now()
    idle = Target.objects.exclude(pk__in=[push.target.pk for push in pushes.under_way])
    if all(_due_at(target) > now for target in idle):
        return
    targets = [target for target in idle if target.rests_until <= now]
    Target.objects.filter(pk__in=[target.pk for target in targets]).update(may_have_news=False)
    began = time.process_time()
    everyone = list(Person.objects.filter(is_active=True))
    groups = pending.everything(everyone, now) if everyone else []
    readers = Reader.objects.in_bulk([target.reader_name for target in targets])
    quiet = []
    for target in targets:
        theirs = [group for group in groups if any(map(target.is_for, group.people))]
        digest = Digest(readers.get(target.reader_name) or Reader(target.reader_name), theirs, now)
        if digest.is_due(_timing()):
            pushes.start(_Push(target, digest), partial(_send, target, *words(digest)))
        else:
            quiet.append(target.pk)
    rest = timedelta(seconds=REST_FACTOR * (time.process_time() - began))
    Target.objects.filter(pk__in=quiet).update(gap=0, rests_until=timezone.now() + rest)


def _send(target: Target, title: str, links: list[Link]) -> str:
    return services.send(target.url, title, links)


def _timing() -> Timing:
    """Reminders come as for mail. A target's own rest stands in for the other two."""
    return (notices_config() or Timing()).model_copy(update={"gather": 0, "spacing": 0})


def words(digest: Digest) -> tuple[str, list[Link]]:
    """A title and links. They pass through others' servers, so they hold less than a mail does."""
    context = digests.for_mail(digest, SORTED)
    parts = [context.get(topic) for topic in (Topic.HANDOVER, Topic.ESCALATED, Topic.REVIEW)]
    entries = {entry["url"]: entry for part in parts if part for entry in part["entries"]}
    listed = [entry for entry in entries.values() if entry["is_new"] or context["is_reminder"]][:LISTED]
    links = [Link(_title(entry), entry["url"]) for entry in listed]
    if sum(1 + entry["like_it"] for entry in listed) != sum(len(group.items) for group in digest.to_tell):
        links.append(Link("All that waits", absolute("/")))
    sender = "Reminder from Sendoff" if context["is_reminder"] else "Sendoff"
    return f"{sender}: {', '.join(context['headlines'])}", links


def _title(entry: dict[str, Any]) -> str:
    if entry["like_it"]:
        return group_entries.title(entry["title"], 1 + entry["like_it"])
    return entry["title"]


@transaction.atomic
def _record(push: _Push, error: str) -> None:
    target, digest = push.target, push.digest
    if error and error != digest.reader.error:
        logger.warning("The notice to %s will be tried again. %s", target, error)
    gap = SHORTEST_GAP
    if error:
        gap = min(max(2 * target.gap, SHORTEST_GAP), LONGEST_RETRY)
    elif target.gap and not digest.reader.error and any(item.since < target.rests_until for item in digest.news):
        gap = min(2 * target.gap, LONGEST_GAP)  # news came during the last rest, so the burst goes on
    if Target.objects.filter(pk=target.pk).update(gap=gap, rests_until=timezone.now() + timedelta(seconds=gap)):
        digest.record(error)
