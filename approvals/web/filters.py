"""A search and its filters, as the end of a URL carries them from page to page."""

from dataclasses import asdict, dataclass, fields
from datetime import UTC, date, datetime, time
from typing import Self
from urllib.parse import urlencode

from django.http import QueryDict

from approvals.models import Person
from approvals.pages.templatetags.pages import zone_named
from content import intake

MAX_LENGTH = 300
_YEARS = range(1971, 3000)


@dataclass(frozen=True)
class Filters:
    q: str = ""
    channel: str = ""
    agent: str = ""
    approver: str = ""  # an email address
    start: str = ""  # the first day on which it may have been proposed
    end: str = ""  # the last
    zone: str = ""  # the browser's, for those days

    @classmethod
    def read(cls, query: QueryDict) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{name: intake.printable(query.get(name, "")).strip()[:MAX_LENGTH] for name in names})

    def __bool__(self) -> bool:
        return any([self.q, self.channel, self.agent, self.approver, self.start, self.end])

    def __str__(self) -> str:
        """As the end of a URL."""
        if not self:
            return ""
        return f"?{urlencode(self.parameters)}"

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, value in asdict(self).items() if value}

    @property
    def fault(self) -> str:
        """Why the dates cannot be used."""
        for text in filter(None, [self.start, self.end]):
            if not _is_day(text):
                return f"“{text}” is not a date. Write it like 2027-01-31."
        if self.start and self.end and date.fromisoformat(self.start) > date.fromisoformat(self.end):
            return "The first day is after the last."
        return ""

    def period(self, person: Person) -> tuple[datetime, datetime] | None:
        """Its first and last moment, in the zone that times are shown in: the person's own, the browser's, or UTC."""
        if not (self.start or self.end):
            return None
        zone = zone_named(person.time_zone or self.zone) or UTC
        first = date.fromisoformat(self.start or f"{_YEARS[0]}-01-01")
        last = date.fromisoformat(self.end or f"{_YEARS[-1]}-12-31")
        return datetime.combine(first, time.min, zone), datetime.combine(last, time.max, zone)


def _is_day(text: str) -> bool:
    try:
        return date.fromisoformat(text).year in _YEARS
    except ValueError:
        return False
