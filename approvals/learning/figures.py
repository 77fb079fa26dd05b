"""The numbers and comments of the Learning pages."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from django.db.models import QuerySet, Sum

from approvals.judge.advice import WEAK
from approvals.learning import outcomes
from approvals.learning.models import DailyCount, Outcome, Review
from approvals.models import Decision

COMMENTS = 30


@dataclass
class Shares:
    """Some reviews, by their outcome."""

    counts: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def parts(self) -> list[tuple[str, int, str]]:
        """Each outcome's label, number and share."""
        return [(str(outcome.label), self.counts[outcome], self._share(self.counts[outcome])) for outcome in Outcome]

    @property
    def untouched(self) -> str:
        return self._share(self.counts[Outcome.APPROVED])

    def _share(self, number: int) -> str:
        """One among thousands is neither none nor all."""
        percent = round(100 * number / (self.total or 1))
        if number and percent == 0:
            return "<1%"
        if number < self.total and percent == 100:
            return ">99%"
        return f"{percent}%"


def since(first_day: date) -> QuerySet[DailyCount]:
    return DailyCount.objects.filter(day__gte=first_day, number__gt=0)


def grouped(counts: QuerySet[DailyCount], *columns: str) -> dict[Any, Shares]:
    """By the values of these columns, as a tuple."""
    found: dict[Any, Shares] = defaultdict(Shares)
    for *values, outcome, number in counts.values_list(*columns, "outcome").annotate(total=Sum("number")).order_by():
        found[tuple(values)].counts[outcome] = number
    return found


def by_score(counts: QuerySet[DailyCount]) -> list[tuple[int, Shares]]:
    return sorted((score, shares) for (score,), shares in grouped(counts.filter(score__gt=0), "score").items())


def agreement(scores: list[tuple[int, Shares]]) -> dict[str, int]:
    """How well a poor score foretold that a person would step in."""
    poor = sum((shares.counts for score, shares in scores if score <= WEAK), Counter[str]())
    fine = sum((shares.counts for score, shares in scores if score > WEAK), Counter[str]())
    return {
        "poor": poor.total(),
        "caught": poor.total() - poor[Outcome.APPROVED],
        "fine": fine.total(),
        "missed": fine.total() - fine[Outcome.APPROVED],
    }


def latest_comments(agent_id: int, channel: str) -> list[Decision]:
    reviews = Review.objects.filter(agent_id=agent_id, commented=True, channel=channel).order_by("-operation_id")
    ids = list(reviews.values_list("operation_id", flat=True)[:COMMENTS])
    said = Decision.objects.filter(operation__in=ids, kind__in=outcomes.REVIEW_KINDS).exclude(comment="")
    return list(said.select_related("person").order_by("-id")[:COMMENTS])
