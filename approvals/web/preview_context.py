"""One version of an operation as its pages show it: its content, what to look out for, and what became of it."""

from collections.abc import Sequence
from functools import cached_property

from adapters import exact
from adapters.outcome import Verdict
from adapters.preview import Body
from approvals import previews
from approvals.explanations import approvers_of, late_arrivals, words_for
from approvals.facts import readings
from approvals.inspection import changes, flags
from approvals.inspection.figures import about_figures, figure_check
from approvals.inspection.flags import Flag, Party
from approvals.judge import advice
from approvals.permissions import Caller
from approvals.policies.rules import policy_of
from content import masking
from content.figures.checking import Check
from content.pictures import drawing
from ledger.delivery import claims
from ledger.models import Attempt, Event, Operation, Version


class PreviewContext:
    # `inspect` sets these.
    parties: Sequence[Party] = ()
    flags: Sequence[Flag] = ()
    opinion: advice.Opinion | None = None

    def __init__(self, operation: Operation, version: Version) -> None:
        self.preview = previews.masked(operation, version)
        self.operation = operation
        self.version = version
        self.is_current = version.number == operation.version
        self.reading = readings.of(operation, version)
        self.awaits_reading = self.is_current and readings.is_awaited(operation)
        self.policy = policy_of(version)
        self.title_fits = previews.title_fits(operation, version.number)
        self.has_first_content = previews.has_first_content(operation.id, version.number)

    @property
    def title(self) -> str:
        if self.is_current:
            return previews.title_of(self.operation)
        if self.title_fits:
            return masking.mask(self.operation.title)
        if self.preview and self.preview.heading and self.preview.heading[1]:
            return self.preview.heading[1]
        return f"Version {self.version.number} of an operation on {self.operation.channel}"

    @cached_property
    def approvers(self) -> list[str]:
        return approvers_of(self.operation, self.version.number)

    @cached_property
    def destination(self) -> dict[str, str]:
        """As it was when the version was made."""
        place = masking.mask_destination(exact.loads(self.version.destination))
        fallback = dict(place.get("fallback", {}))
        channel = fallback.pop("channel", "")
        return {"main": previews.spelled(place), "fallback": channel, "other": previews.spelled(fallback)}

    @cached_property
    def request_id(self) -> str:
        """Empty unless something may have left under it."""
        if self.is_current and claims.attempts_may_be_missing(self.operation):
            return self.operation.request_id
        if self.attempts:
            return self.attempts[0].request_id
        return ""

    @cached_property
    def attempts(self) -> list[Attempt]:
        """The latest, newest first."""
        return list(self.operation.attempt_set.filter(version=self.version.number).order_by("-number")[:100])

    @cached_property
    def figures(self) -> Check | None:
        """None while they are being checked."""
        return figure_check(self.operation)

    @property
    def bodies(self) -> list[Body]:
        """HTML first, since that is what most recipients see."""
        assert self.preview
        return sorted(self.preview.bodies, key=lambda body: body.format != "html")

    @property
    def has_pictures(self) -> bool:
        assert self.preview
        return any(drawing.kind_of(file.content) for file in self.preview.attachments)

    def changes_since(self, number: int) -> changes.Changes | None:
        if number >= self.version.number or self.preview is None:
            return None
        return changes.between(self.operation, self.operation.versions.get(number=number), self.version, self.preview)

    @cached_property
    def sources(self) -> list[dict[str, str]]:
        sources = exact.loads(self.version.sources or "[]")
        return [{key: masking.mask(text) for key, text in source.items()} for source in sources]

    @cached_property
    def masks(self) -> list[str]:
        if self.preview is None:
            return []
        operation = self.operation
        texts = [
            *previews.texts_of(self.preview),
            *map(str, self.preview.thread),
            *(file.content.decode(errors="ignore") for file in self.preview.attachments),
            *map(masking.mask, [operation.title, operation.reason, *operation.warnings]),
            *(text for source in self.sources for text in source.values()),
        ]
        return list(dict.fromkeys(mask for text in texts for mask in masking.MASK.findall(text)))

    @cached_property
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


def inspect(reader: Caller, contexts: Sequence[PreviewContext]) -> None:
    """Look up what a reviewer might miss, in the same few queries for any number of operations."""
    shown = {each.operation: each.preview for each in contexts if each.preview}
    parties = flags.parties_of(shown)
    current = [each.operation for each in contexts if each.is_current]
    opinions = advice.opinions(current)
    found = flags.flags_for_each([operation for operation in current if not operation.final], shown, parties, reader)
    for each in contexts:
        each.parties = parties[each.operation]
        each.opinion = opinions.get(each.operation)
        if each.operation in found:
            ranked = sorted(found[each.operation] + about_figures(each.figures), key=flags.by_gravity)
            each.flags = [flag for flag in ranked if flag.code not in ("outside", "first_time")]  # those are badges
