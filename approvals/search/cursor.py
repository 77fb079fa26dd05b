"""How far the indexes have read the events."""

from django.db.models import Q, QuerySet

from ledger.jobs.consumers import newest_event
from ledger.models import Cursor, Event

CONSUMER = "web.index"
MAX_GAPS = 500


class Progress:
    def __init__(self) -> None:
        cursor = Cursor.objects.filter(name=CONSUMER).first() or Cursor()
        self.position = cursor.position  # the last event that is indexed
        self.gaps = sorted(map(int, cursor.gaps))[-MAX_GAPS:]  # earlier ones that may not have been committed then
        self.newest = newest_event()
        self.backlog = self.newest - self.position

    def unread(self, limit: int) -> QuerySet[Event]:
        """The newest `limit` events that are not indexed, and those in the gaps."""
        start = max(self.position, self.newest - limit)
        return Event.objects.filter(Q(id__range=(start + 1, self.newest)) | Q(id__in=self.gaps))
