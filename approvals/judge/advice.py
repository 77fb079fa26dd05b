"""What a reviewer is told about an operation's current version. All of it is plain text, with secrets masked."""

from dataclasses import dataclass, field

from approvals.config import config
from approvals.inspection.figures import figure_check
from approvals.judge.models import Advice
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
    if operation.purged_at:
        return None
    pending, judge = operation.state == State.PENDING, config().judge
    judged = bool(judge and judge.rubric_for(operation.channel))
    stored = Advice.objects.filter(operation_id=operation.id, version=operation.version).first()
    if stored and (stored.scores or stored.why_none):
        scores, awaited = [Score(**score) for score in stored.scores], judged and pending and stored.due_at is not None
        return Opinion(scores, stored.model, stored.unseen, stored.why_none, awaited)
    if not judged:
        return None
    return Opinion(awaited=True) if pending else Opinion(why_none="the review ended before the judge got to it")


def concern(operation: Operation) -> str:
    """For wherever it can be approved without its panel in sight. Empty unless a score is poor."""
    if config().judge and (said := opinion(operation)):
        return said.concern
    return ""


def lines(operation: Operation) -> list[str]:
    """At most four short lines, for a chat card. They quote a model and an agent, so show them as plain text."""
    said, checked = opinion(operation), figure_check(operation)
    found = (_opinion_lines(said) if said else []) + _figure_lines(checked)
    return [line if len(line) <= MAX_LINE else line[: MAX_LINE - 1] + "…" for line in found]


def _opinion_lines(said: Opinion) -> list[str]:
    if not said.scores:
        return [f"No advice, because {said.why_none}."] if said.why_none else []
    found = ["Advice from a model: " + ", ".join(f"{score.label} {score.score}/5" for score in said.scores)]
    if (lowest := min(said.scores, key=lambda score: score.score)).score < 4:
        found.append(f"On {lowest.label}: {lowest.reason}")
    return found + [f"The model did not see {' or '.join(said.unseen)}."] * bool(said.unseen)


def _figure_lines(checked: checking.Check | None) -> list[str]:
    if checked is None:
        return ["Its figures are still being checked against its sources."]
    if not checked.missing:
        return []
    named = [f"{f.spelled[:40]} (rounded from {f.rounds})" if f.rounds else f.spelled[:40] for f in checked.listed[:5]]
    more = f" and {checked.missing - len(named):,} more" if checked.missing > len(named) else ""
    return [f"Figures without a source: {'; '.join(named)}{more}"]
