"""What has become of an operation's current version, for templates/web/outcome.html."""

from dataclasses import dataclass
from functools import cached_property

from adapters.outcome import Verdict
from approvals.explanations import late_arrivals, what_happened, words_for
from approvals.waits import Wait, why_waiting
from ledger.models import Attempt, Event, Operation


@dataclass(frozen=True)
class Outcome:
    operation: Operation

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The latest of this version, newest first."""
        return list(self.operation.attempt_set.filter(version=self.operation.version).order_by("-number")[:100])

    @property
    def reply(self) -> str:
        """The remote's own words to the last attempt, unless the operation's detail quotes them already."""
        if not self.attempts or self.attempts[0].reply in what_happened(self.operation):
            return ""
        return self.attempts[0].reply

    @cached_property
    def wait(self) -> Wait | None:
        return why_waiting(self.operation)

    @property
    def deliveries(self) -> list[Attempt]:
        """The attempt that delivered it or, if nobody saw one succeed, those that may have. Newest first."""
        done = [attempt for attempt in self.attempts if attempt.verdict == Verdict.DONE]
        return done[-1:] or [attempt for attempt in self.attempts if attempt.doubtful]

    @cached_property
    def confirmation(self) -> Event | None:
        """The event that showed it delivered, if that was not the attempt's own answer."""
        sent = self.operation.events.filter(kind="operation.sent").order_by("seq").last()
        if sent and "shown_by" in sent.facts:
            return sent
        return None

    @property
    def whether_sent(self) -> str:
        """For an operation that was stopped."""
        late = late_arrivals(self.operation)
        if late:
            return " ".join(late)
        sent = words_for(self.operation)["sent"]
        if self.operation.restored_at:
            return f"It may have been {sent} before Sendoff was restored from a backup."
        return f"Nothing was {sent}."
