"""What differs from an earlier version, in plain text."""

from adapters.preview import Preview
from approvals.inspection import changes
from approvals.slack import blocks
from approvals.slack.rendering.parts import Part
from ledger.models import Operation, Version

MAX_LENGTH = 1500  # the version itself is shown whole beside it
_SPELLING = {"same": "{}", "removed": "⟦removed: {}⟧", "added": "⟦added: {}⟧", "skipped": " … "}


def since(old: Version, operation: Operation, preview: Preview) -> Part:
    label = f"Changed since version {old.number}"
    found = changes.between(operation, old, operation.current, preview)
    if found is None:
        return Part(label, "")
    lines = [f"Added to {to.role}: {to.address}" for to in found.added]
    lines += [f"Removed from {to.role}: {to.address}" for to in found.removed]
    for part in found.parts:
        text = "".join(_SPELLING[kind].format(words) for kind, words in part.pieces)
        lines.append(f"{part.label}: {' '.join(text.split())}")
    return Part(label, blocks.shorten("\n".join(lines), MAX_LENGTH))
