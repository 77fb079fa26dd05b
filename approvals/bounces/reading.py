"""Reads a channel's mailbox, and gives each bounce to the send that it is about."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.db.models import Q
from django.utils import timezone

from adapters.outcome import Bounce, BounceBatch, Outcome, Verdict
from approvals.bounces import addresses
from approvals.bounces.models import Mailbox
from approvals.config import config
from approvals.gate import gate
from approvals.search import references
from approvals.search.cursor import Progress
from content.masking import excerpt
from ledger.calls import retry
from ledger.config import Channel
from ledger.delivery import lookups
from ledger.models import Attempt
from ledger.transitions import Change, transact

logger = logging.getLogger(__name__)

EVERY = 60
TIMEOUT = 30
LOOK_BACK = timedelta(days=3)  # without a cursor, how much of the mailbox's past is read


def channels() -> dict[str, Channel]:
    return {name: channel for name, channel in config().routes.items() if channel.adapter.reads_bounces}


def fetch(channel: Channel, mailbox: Mailbox, seconds: float) -> BounceBatch | Outcome:
    return channel.adapter.read_bounces(mailbox.cursor, mailbox.caught_up_at - LOOK_BACK, time.monotonic() + seconds)


def read(channel: Channel) -> float:
    """Returns the seconds until the next reading. Trouble here never counts toward the channel's breaker."""
    mailbox, _ = Mailbox.objects.get_or_create(channel=channel.name)
    batch = fetch(channel, mailbox, TIMEOUT)
    if isinstance(batch, Outcome):
        problem = excerpt(batch.detail, 1000) or "The mailbox gave no answer."
        if problem != mailbox.problem:
            logger.warning("Bounces of the channel %s go unnoticed for now. %s", channel.name, problem)
        mailbox.problem = problem
        mailbox.save()
        return _wait_after(batch)
    record(channel.name, batch.bounces)  # before the cursor moves, so that a crash loses none
    if mailbox.problem:
        logger.info("The mailbox of the channel %s can be read again.", channel.name)
    mailbox.cursor = batch.cursor
    mailbox.problem = ""
    if not batch.more:
        mailbox.caught_up_at = timezone.now()
    mailbox.save()
    return 0 if batch.more else EVERY


def _wait_after(failure: Outcome) -> float:
    if failure.verdict == Verdict.DENIED:
        return 5 * EVERY  # a wrong password each minute could lock the account that also sends
    return max(EVERY, min(failure.retry_after or 0, retry.MAX_HOLD))


def record(route: str, bounces: Sequence[Bounce]) -> None:
    by_mail = defaultdict(list)
    for bounce in bounces:
        by_mail[bounce.message_ids].append(bounce)
    for message_ids, of_mail in by_mail.items():
        attempt = next(_attempts_named(route, message_ids), None)
        if attempt:
            transact(partial(_record, attempt=attempt, bounces=of_mail))


def _attempts_named(route: str, message_ids: Sequence[str]) -> Iterator[Attempt]:
    """An attempt that certainly had no effect cannot have bounced."""
    may_have_left = Attempt.objects.filter(route=route, verdict__in=["", Verdict.UNKNOWN, Verdict.DONE])
    for message_id in message_ids:
        spellings = references.spellings(message_id)
        named = Q(request_id__in=spellings) | Q(remote_id__in=spellings)
        operations = references.find(message_id, Progress())  # the ledger has no index of remote ids
        yield from may_have_left.filter(named, operation__in=operations).order_by("-number")


def _record(change: Change, attempt: Attempt, bounces: Sequence[Bounce]) -> None:
    operation = change.operation(attempt.operation_id)
    if operation.purged_at:
        logger.warning("A bounce for operation %s came after its purge, so it cannot be checked.", operation.id)
        return
    recipients = addresses.recipients_of(operation, operation.versions.get(number=attempt.version))
    ours = {}
    for bounce in bounces:
        address = recipients.get(addresses.comparable(bounce.address))
        if address and address not in ours:
            ours[address] = replace(bounce, address=address)
    if ours:
        new = lookups.record_bounces(change, gate, attempt, list(ours.values()), len(recipients))
        addresses.remember(new, change.now)
