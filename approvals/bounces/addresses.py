"""The addresses that bounced, so that the next reviewer who writes to one is warned."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from adapters.mail.payload import mailbox
from adapters.outcome import Bounce
from approvals import previews
from approvals.bounces.models import BouncedAddress
from approvals.config import config
from ledger.models import Attempt, Event, Operation, Version, with_versions
from ledger.seals import keyed_hash

TIME_TO_BOUNCE = timedelta(minutes=15)  # a later mail clears the warning only once it has had time to bounce too
_UNKNOWN_USER = "the address does not exist"
_UNKNOWN_DOMAIN = "its domain takes no mail"
# By the status code without its first digit (RFC 3463 and 7505; Exchange uses 5.1.10 for an unknown user).
_CAUSES = {
    "1.1": _UNKNOWN_USER,
    "1.2": _UNKNOWN_DOMAIN,
    "1.3": _UNKNOWN_USER,
    "1.6": "the mailbox has moved",
    "1.10": "the address or its domain takes no mail",
    "2.1": "the mailbox is disabled",
    "2.2": "the mailbox was full, which may have passed",
    "2.3": "that mail was too large",
    "3.4": "that mail was too large",
    "4.4": _UNKNOWN_DOMAIN,
}


def comparable(address: str) -> str:
    """The same for every spelling: a report has the domain in ASCII, and may change the case."""
    try:
        return mailbox(address).wire.lower()
    except ValueError:
        return address.lower()


def _key(address: str) -> str:
    return keyed_hash("bounced", comparable(address))[:32]


def recipients_of(operation: Operation, version: Version) -> dict[str, str]:
    """Each address as it was written, by its comparable form. Empty once it is purged."""
    preview = previews.unmasked(operation, version)
    if preview is None:
        return {}
    return {comparable(to.address): to.address for to in preview.recipients}


def remember(bounces: Iterable[Bounce], now: datetime) -> None:
    for bounce in bounces:
        latest = {"status": bounce.status, "bounced_at": now, "sent_again_at": None}
        BouncedAddress.objects.update_or_create(key=_key(bounce.address), defaults=latest)


def note_later_mail(events: list[Event]) -> None:
    """Only mail through a channel that reads bounces counts. Of any other, silence says nothing."""
    uncleared = BouncedAddress.objects.filter(sent_again_at=None)
    if not uncleared.exists():
        return
    channels = [name for name, channel in config().routes.items() if channel.adapter.reads_bounces]
    sent = Operation.objects.filter(id__in=[event.operation_id for event in events], route__in=channels)
    attempts = Attempt.objects.filter(operation__in=sent).order_by("number")
    left_at = dict(attempts.values_list("operation_id", "started_at"))
    for operation in with_versions(sent.filter(id__in=left_at)):
        keys = map(_key, recipients_of(operation, operation.current))
        at = left_at[operation.id]
        uncleared.filter(key__in=list(keys), bounced_at__lt=at).update(sent_again_at=at)


def warnings_for(addresses: Iterable[str]) -> dict[str, str]:
    """A sentence for each of these whose last mail bounced. One query."""
    keys = {address: _key(address) for address in set(addresses) if "@" in address}
    standing = Q(sent_again_at=None) | Q(sent_again_at__gt=timezone.now() - TIME_TO_BOUNCE)
    found = {row.key: row for row in BouncedAddress.objects.filter(standing, key__in=keys.values())}
    return {address: _warning(address, found[key]) for address, key in keys.items() if key in found}


def _warning(address: str, bounce: BouncedAddress) -> str:
    detail = bounce.status.partition(".")[2]
    if detail in _CAUSES:
        cause = _CAUSES[detail]
    elif detail.startswith("7."):
        cause = "the receiving server refused it by policy"
    elif bounce.status.startswith("4"):
        cause = "it could not be delivered in time"
    else:
        cause = "the receiving server refused it"
    # A date and not an age, since the check of an edit compares these sentences.
    day = f"{bounce.bounced_at.day} {bounce.bounced_at:%B %Y}"
    return f"A mail to {address} bounced on {day}: {cause} ({bounce.status})."
