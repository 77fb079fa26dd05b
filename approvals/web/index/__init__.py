"""What pages look up by content: words and ids, for search, and earlier recipients.

A follower (approvals/web/jobs.py) fills them from the events, and rebuilds them if its cursor is deleted. Readers
add the operations that it has not reached yet.
"""

from ledger.models import Cursor

CONSUMER = "web.index"


def progress() -> tuple[int, list[int]]:
    """The last event that is indexed, and the earlier ones that may have been missed so far."""
    position, gaps = Cursor.objects.filter(name=CONSUMER).values_list("position", "gaps").first() or (0, {})
    return position, sorted(map(int, gaps))[-500:]
