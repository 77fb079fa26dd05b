"""What differs between two versions, recipients first."""

from collections.abc import Iterator
from dataclasses import dataclass

from adapters import exact
from adapters.preview import Preview, Recipient
from approvals import previews
from approvals.policies.rules import policy_of
from content import diff, masking
from ledger.models import Operation, Version

CONTEXT = 120  # unchanged characters kept on each side of a change


@dataclass(frozen=True)
class Part:
    label: str
    pieces: list[tuple[str, str]]  # as `diff` gives them, and "skipped" for unchanged text that is left out
    code: bool = False


@dataclass(frozen=True)
class Changes:
    since: int
    added: list[Recipient]
    removed: list[Recipient]
    parts: list[Part]


def between(operation: Operation, old: Version, new: Version, now: Preview) -> Changes | None:
    was = previews.masked(operation, old)
    if was is None:
        return None
    before, after = _texts(was, old), _texts(now, new)
    if (
        was.has_one_source
        and now.has_one_source
        and was.drafts != now.drafts
        and was.quotes_thread == now.quotes_thread
    ):
        for body in now.bodies:  # one change, not three
            before[body.label] = after[body.label]
        before["Markdown"], after["Markdown"] = was.drafts[0].text, now.drafts[0].text
    code = {body.label for body in (*was.bodies, *now.bodies) if body.format != "text"}
    parts = [
        Part(label, list(_in_context(diff.pieces(before.get(label, ""), after.get(label, "")))), label in code)
        for label in after | before
        if before.get(label, "") != after.get(label, "")
    ]
    added = [to for to in now.recipients if to not in was.recipients]
    return Changes(old.number, added, [to for to in was.recipients if to not in now.recipients], parts)


def _texts(preview: Preview, version: Version) -> dict[str, str]:
    files = (f"{f.name} ({len(f.content):,} bytes, {exact.sha256(f.content.hex())[:8]})\n" for f in preview.attachments)
    return {
        "Destination": exact.pretty(masking.mask_destination(exact.loads(version.destination))),
        **dict(preview.facts),
        **{body.label: body.text for body in preview.bodies if not (body.format == "diff" and body.is_metadata)},
        "Attachments": "".join(files),
        "Thread": "\n\n".join(map(str, preview.thread)),
        "Approval needed": " and ".join(map(str, policy_of(version).needs)),
    }


def _in_context(pieces: list[diff.Piece]) -> Iterator[tuple[str, str]]:
    for n, (kind, text) in enumerate(pieces):
        head = CONTEXT if n else 0
        tail = CONTEXT if n < len(pieces) - 1 else 0
        if kind != "same" or len(text) < head + tail + CONTEXT:
            yield kind, text
        else:
            yield "same", text[:head]
            yield "skipped", f"{len(text) - head - tail:,} unchanged characters"
            yield "same", text[len(text) - tail :]
