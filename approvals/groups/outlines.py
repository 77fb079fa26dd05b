"""All that a group's page needs of one version, worked out beforehand: masking and checking a thousand takes seconds.

A stored outline is sealed to its version and to the configuration. Any other is ignored, and made afresh.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from importlib.metadata import version as release_of
from time import monotonic
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import QuerySet

from adapters import exact
from adapters.preview import Preview
from approvals import previews
from approvals.config import config
from approvals.facts import readings
from approvals.groups import parts
from approvals.groups.finding import AT_ONCE
from approvals.groups.models import Member
from approvals.inspection import changes, figures, flags
from approvals.inspection.flags import Flag
from content.alike.table import Part
from ledger.models import Operation, Version, with_versions
from ledger.seals import keyed_hash

logger = logging.getLogger(__name__)

MAX_EARLIER = 5  # versions that the present one is compared with, besides the first
_RELEASE = release_of("sendoff")


class Outline(msgspec.Struct, array_like=True):
    parts: list[Part]
    envelope: Preview  # only what the checks of its recipients read
    found: list[tuple[str, str, str]]  # the level, code and text of each flag that follows from the version alone
    changes: dict[int, list[str]]  # since each of some earlier versions

    @property
    def flags(self) -> list[Flag]:
        return [Flag(*flag) for flag in self.found]  # type: ignore[arg-type]


_decoder = msgspec.json.Decoder(Outline)


def _today() -> str:
    return exact.sha256(_RELEASE, config().digest)[:32]


def _seal(operation: Operation, today: str, text: str) -> str:
    reading = readings.of(operation)  # an amount may be written in the currency that it found
    about = f"{operation.id} {operation.version} {operation.digest} {today} {reading.currency if reading else ''}"
    return keyed_hash("outline", f"{about}\n{text}")


def missing() -> QuerySet[Member]:
    return Member.objects.filter(is_grouped=True).exclude(outlined_for=_today())


def store(ids: Sequence[UUID]) -> None:
    today = _today()
    for start in range(0, len(ids), AT_ONCE):
        operations = with_versions(Operation.objects.load(id=ids[start : start + AT_ONCE]))
        readings.load(operations)
        texts = {operation: _encoded(operation) for operation in operations}
        with transaction.atomic():
            for operation, text in texts.items():
                seal = _seal(operation, today, text)
                Member.objects.filter(pk=operation.id).update(outline=text, seal=seal, outlined_for=today)


def _encoded(operation: Operation) -> str:
    try:
        if figures.figure_check(operation) is None:
            figures.check_and_store(operation.id)
        outline = _outline(operation)
    except Exception:  # one that cannot be read must not hold up the others
        logger.exception("Operation %s could not be outlined", operation.id)
        return ""
    return msgspec.json.encode(outline).decode() if outline else ""


def load(operations: Collection[Operation], members: dict[UUID, Member], seconds: float) -> dict[Operation, Outline]:
    """Those that the job has not got to are made here for so many seconds, and the rest of them left out."""
    deadline = monotonic() + seconds
    today = _today()
    found = {}
    for operation in operations:
        member = members[operation.id]
        if member.outline and member.seal == _seal(operation, today, member.outline):
            found[operation] = _decoder.decode(member.outline)
            continue
        if monotonic() > deadline:
            continue
        whole = copy(operation)  # with its payload, which may be megabytes and so is not kept
        if operation.current.get_deferred_fields():
            [whole.current] = Version.objects.load(operation_id=[operation.id], number=[operation.version])
        outline = _outline(whole)
        if outline:
            found[operation] = outline
    return found


def _outline(operation: Operation) -> Outline | None:
    preview = previews.masked(operation)
    if preview is None:
        return None
    found = [*flags.about_version(operation, preview), *figures.about_figures(figures.figure_check(operation))]
    envelope = Preview(
        preview.kind,
        "",
        preview.recipients,
        [fact for fact in preview.facts if fact[0] in ("From", "Reply-To")],
        thread=[replace(message, text="", facts=[]) for message in preview.thread],
    )
    return Outline(
        parts.of(operation, preview),
        envelope,
        [(flag.level, flag.code, flag.text) for flag in found],
        {old.number: list(_changes(operation, old, preview)) for old in _earlier_versions(operation)},
    )


def _earlier_versions(operation: Operation) -> list[Version]:
    numbers = {1, *range(max(operation.version - MAX_EARLIER, 1), operation.version)} - {operation.version}
    return Version.objects.load(operation_id=[operation.id], number=numbers)


def _changes(operation: Operation, old: Version, preview: Preview) -> Iterator[str]:
    """Without the words around them, so that one correction reads the same for all."""
    if old.send_at != operation.current.send_at:
        yield "its time"
    found = changes.between(operation, old, operation.current, preview)
    if found is None:
        return
    yield from (f"added {to.role} {to}" for to in found.added)
    yield from (f"removed {to.role} {to}" for to in found.removed)
    for part in found.parts:
        edits = [f"{kind} “{text.strip()}”" for kind, text in part.pieces if kind in ("added", "removed")]
        yield f"in {part.label}, {', '.join(edits)}"
