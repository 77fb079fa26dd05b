"""How far the indexes have read the events."""

from ledger.models import Cursor

CONSUMER = "web.index"


def progress() -> tuple[int, list[int]]:
    """The last event that is indexed, and the earlier ones that may have been missed so far."""
    position, gaps = Cursor.objects.filter(name=CONSUMER).values_list("position", "gaps").first() or (0, {})
    return position, sorted(map(int, gaps))[-500:]
