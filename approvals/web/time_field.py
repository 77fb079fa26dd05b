"""The editor's field for `send_at`. A browser's input has no zone, so the form carries one beside it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from django.http import QueryDict

from approvals.actions import schedule
from approvals.models import Person
from approvals.pages.templatetags.pages import zone_named
from content import intake


@dataclass(frozen=True)
class TimeField:
    value: str
    initial: str  # what the form first showed. Left like that, the time stays, with its seconds
    zone: str
    follows_browser: bool = False  # a script may put it in the browser's zone

    @classmethod
    def showing(cls, send_at: datetime | None, person: Person) -> "TimeField":
        zone = zone_named(person.time_zone)
        value = f"{send_at.astimezone(zone or UTC):%Y-%m-%dT%H:%M}" if send_at else ""
        return cls(value, value, str(zone or "UTC"), follows_browser=zone is None)

    @classmethod
    def posted(cls, form: QueryDict) -> "TimeField":
        initial = form.get("send_at_initial", "")
        return cls(form.get("send_at", initial).strip(), initial, form.get("send_at_zone", "UTC"))

    @property
    def changed(self) -> bool:
        return self.value != self.initial

    def as_send_at(self) -> str:
        """For a decision. Raises `intake.Invalid`."""
        if not self.value:
            return schedule.NOW
        zone = zone_named(self.zone)
        if zone is None:
            raise _invalid("is in a time zone that Sendoff does not know. Choose one in your profile")
        try:
            moment = datetime.fromisoformat(self.value)
        except ValueError:
            raise _invalid("is not a date and time, such as 2031-05-17 09:00") from None
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise _invalid(f"is skipped or comes twice in {self.zone}, because the clocks change. Choose another")
        return moment.isoformat()


def _invalid(problem: str) -> intake.Invalid:
    return intake.Invalid([intake.fault(("send_at",), problem)])
