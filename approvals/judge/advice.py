"""What a reviewer is told about an operation's current version. All of it is plain text, with secrets masked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from approvals.inspection import flags
from approvals.inspection.figures import about_figures, figure_check
from approvals.inspection.flags import Flag
from approvals.judge.config import config
from approvals.judge.models import Advice
from approvals.permissions import Caller
from content.figures import checking
from ledger.models import Operation
from ledger.states import State

WEAK = 2  # a score up to this one is called out
MAX_LINE = 300


@dataclass(frozen=True)
class Score:
    criterion: str
    score: int
    reason: str

    @property
    def label(self) -> str:
        return self.criterion.replace("_", " ")

    @property
    def weak(self) -> bool:
        return self.score <= WEAK


@dataclass(frozen=True)
class Opinion:
    """Scores, or why there are none, or neither while the judge has not got to it."""

    scores: list[Score] = field(default_factory=list)
    model: str = ""
    unseen: list[str] = field(default_factory=list)
    why_none: str = ""
    awaited: bool = False  # the judge still means to ask

    @property
    def lowest(self) -> int:
        return min(score.score for score in self.scores)

    @property
    def concern(self) -> str:
        """One short sentence if any score is poor."""
        weak = [score for score in self.scores if score.weak]
        if not weak:
            return ""
        worst = [score.label for score in weak if score.score == self.lowest]
        if len(worst) == len(self.scores) > 1:
            return f"The judge scored it {self.lowest}/5 on everything."
        if len(weak) > 1:
            return f"The judge scored it {self.lowest}/5 on {worst[0]}, and poorly on {len(weak) - 1} more."
        return f"The judge scored it {self.lowest}/5 on {worst[0]}."


def opinion(operation: Operation) -> Opinion | None:
    """None if it was not judged and is not meant to be."""
    return opinions([operation])[operation]


def opinions(operations: Sequence[Operation]) -> dict[Operation, Opinion | None]:
    stored = {(each.operation_id, each.version): each for each in Advice.objects.filter(operation__in=operations)}
    return {operation: _opinion(operation, stored.get((operation.id, operation.version))) for operation in operations}


def _opinion(operation: Operation, stored: Advice | None) -> Opinion | None:
    if operation.purged_at:
        return None
    judge = config().judge
    is_judged = bool(judge and judge.rubric_for(operation.channel))
    awaited = is_judged and operation.state == State.PENDING
    if stored and (stored.scores or stored.why_none):
        scores = [Score(**score) for score in stored.scores]
        return Opinion(scores, stored.model, stored.unseen, stored.why_none, awaited and stored.due_at is not None)
    if awaited:
        return Opinion(awaited=True)
    return Opinion(why_none="the review ended before the judge got to it") if is_judged else None


def all_flags(operation: Operation, reader: Caller) -> list[Flag]:
    """Everything that the operation's page warns of, the gravest first."""
    found = []
    if not operation.final:
        found = flags.flags_for(operation, reader=reader) + about_figures(figure_check(operation))
    said = config().judge and opinion(operation)
    if said and said.concern:
        found.append(Flag("warning", "judge", said.concern))
    return sorted(found, key=flags.by_gravity)


def lines(operation: Operation) -> list[str]:
    """At most four short lines, for a chat card. They quote a model and an agent, so show them as plain text."""
    found = [*_opinion_lines(opinion(operation) or Opinion()), *_figure_lines(figure_check(operation))]
    return [line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…" for line in found]


def _opinion_lines(said: Opinion) -> Iterator[str]:
    if said.scores:
        yield "Advice from a model: " + ", ".join(f"{score.label} {score.score}/5" for score in said.scores)
        lowest = min(said.scores, key=lambda score: score.score)
        if lowest.score < 4:
            yield f"On {lowest.label}: {lowest.reason}"
        if said.unseen:
            yield f"The model did not see {' or '.join(said.unseen)}."
    elif said.why_none:
        yield f"No advice, because {said.why_none}."


def _figure_lines(checked: checking.Check | None) -> Iterator[str]:
    if checked is None:
        yield "Its figures are still being checked against its sources."
    elif checked.missing:
        named = [
            f"{f.spelled[:40]} (rounded from {f.rounds})" if f.rounds else f.spelled[:40] for f in checked.listed[:5]
        ]
        more = f" and {checked.missing - len(named):,} more" if checked.missing > len(named) else ""
        yield f"Figures without a source: {'; '.join(named)}{more}"
