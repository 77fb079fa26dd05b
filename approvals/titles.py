"""What an operation is called on pages, on cards and in notices."""

from functools import lru_cache
from uuid import UUID

from content import masking
from ledger.models import Operation, Version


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
