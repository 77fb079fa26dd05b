"""A stored version as a preview, whatever has happened to its channel or its content since."""

from contextlib import suppress
from functools import lru_cache
from typing import Any
from uuid import UUID

from adapters import exact
from adapters.preview import Body, Preview
from approvals.config import config
from approvals.facts import readings
from approvals.past_settings import AnyAdapter, adapter_as_of
from approvals.policies.rules import policy_of
from content import masking
from ledger.models import Operation, Version
from ledger.states import State


def title_of(operation: Operation) -> str:
    """One masked line, never empty: the agent's title while that fits, and else a summary of the content."""
    if title_fits(operation):
        return masking.mask(operation.title)
    if operation.purged_at:
        return f"Purged operation on {operation.channel}"
    return operation.summary or f"An operation on {operation.channel}"


def title_fits(operation: Operation, version: int | None = None) -> bool:
    """The agent wrote its title for the first version. "Refund $50" must not head a refund that is now 75.50."""
    return bool(operation.title) and has_first_content(operation.id, version or operation.version)


@lru_cache(maxsize=4096)  # versions never change
def has_first_content(id: UUID, version: int) -> bool:
    if version == 1:
        return True
    compared = Version.objects.filter(operation_id=id, number__in=(1, version))
    hashes = list(compared.values_list("content_hash", flat=True))
    return len(hashes) == 2 and hashes[0] == hashes[1]


def unmasked(operation: Operation, version: Version | None = None) -> Preview | None:
    """Of the current version unless another is given. None once it is purged."""
    version = version or operation.current
    if not version.payload:
        return None
    adapter = adapter_of(operation, version)
    if adapter:
        known = exact.loads(version.precondition or "{}")
        if getattr(adapter.settings, "may_lack_currency", False):
            reading = readings.of(operation, version)
            known["currency"] = reading.currency if reading else ""
        with suppress(ValueError):
            return adapter.preview(adapter.thaw(version.payload), known)
    facts = [("Destination", spelled(masking.mask_destination(_place_of(operation, version))))]
    payload = Body("Payload", exact.pretty(exact.loads(version.payload)), "json")
    return Preview("request", "Approve", facts=facts, bodies=[payload])


def adapter_of(operation: Operation, version: Version) -> AnyAdapter | None:
    """The adapter that describes this version truly: today's if it will send it, and else the one of its time."""
    if _went_to_fallback(operation, version):
        return adapter_as_of(operation.route, _place_of(operation, version), None)
    today = config().routes.get(operation.channel)
    under_review = version.number == operation.version and operation.state == State.PENDING
    if under_review and today and today.goes_to(version.destination):
        return today.adapter
    return adapter_as_of(operation.channel, _place_of(operation, version), policy_of(version).settings)


def _went_to_fallback(operation: Operation, version: Version) -> bool:
    return version.number == operation.version and operation.route != operation.channel


def _place_of(operation: Operation, version: Version) -> dict[str, Any]:
    place = exact.loads(version.destination)
    if _went_to_fallback(operation, version):
        return place["fallback"]
    return place


def spelled(place: dict[str, Any]) -> str:
    """A stored destination in words, without its fallback."""
    return ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in place.items() if key != "fallback")


def masked(operation: Operation, version: Version | None = None) -> Preview | None:
    preview = unmasked(operation, version)
    if preview is None:
        return None
    return preview.masked()


def texts_of(preview: Preview) -> list[str]:
    """All its text that leaves, but for the bytes of attachments."""
    return [
        *map(str, preview.recipients),
        *(value for _, value in preview.facts),
        *(body.text for body in preview.bodies),
        *(file.name for file in preview.attachments),
        *(file.text for file in preview.attachments if file.text),
    ]
