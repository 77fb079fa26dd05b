"""How a run stands. "Nothing found" and "source unavailable" never read alike."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from django.db.models import Count, Model, Q, QuerySet

from approvals.explanations import bounced_in_part, failure_of, late_arrivals, what_happened
from ledger.models import Operation, Run, Step
from ledger.states import RAN_WITH_ERROR, State

M = TypeVar("M", bound=Model)

FINISHED = (Step.Outcome.DONE, Step.Outcome.EMPTY)
LISTED = 100
NAMED = 5  # in the sentence
LONGEST_QUOTE = 300

_STEP_TROUBLE = ~Q(outcome__in=FINISHED) | ~Q(warning="")
_FAILED_AFTER_SENDING = Q(state=State.SENT, receipt__has_key="failed")
_OPERATION_TROUBLE = (
    Q(state__in=(State.FAILED, State.UNKNOWN, State.ABANDONED, State.EXPIRED))
    | Q(needs_attention_since__isnull=False)
    | _FAILED_AFTER_SENDING
)
_STEP_WORDS: dict[str, str] = {
    Step.Outcome.DONE: "done",
    Step.Outcome.EMPTY: "found nothing (the source answered)",
    Step.Outcome.UNAVAILABLE: "source unavailable (what it holds is not known)",
    Step.Outcome.FAILED: "failed",
}
UNDELIVERED = "failed_after_sending"
_OPERATION_WORDS: dict[str, str] = {
    State.SENT: "sent",
    State.ANSWERED: "answered",
    UNDELIVERED: "taken by the provider, which then reported a failure",
    RAN_WITH_ERROR: "ran, with an error",
    State.PENDING: "waiting for approval, not sent",
    State.CHANGES_REQUESTED: "sent back for changes, not delivered",
    State.APPROVED: "approved, not yet sent",
    State.SENDING: "being sent",
    State.REJECTED: "rejected, which is final",
    State.CANCELLED: "cancelled",
    State.EXPIRED: "expired unsent",
    State.FAILED: "failed, not sent",
    State.UNKNOWN: "may or may not have been delivered",
    State.ABANDONED: "closed without knowing whether it was delivered",
}


@dataclass(frozen=True)
class Summary:
    """The counts cover the whole run. The lists are in order, and keep what went wrong when they must be cut."""

    run: Run
    degraded: bool
    steps: list[Step]  # without their outputs
    step_counts: dict[str, int]
    operations: list[Operation]
    operation_counts: dict[str, int]
    outcome_counts: dict[str, int]  # as by state, but with late failures apart from what was sent
    warnings: list[str]
    sentence: str

    @property
    def truncated(self) -> bool:
        total = sum(self.step_counts.values()) + sum(self.operation_counts.values())
        return total > len(self.steps) + len(self.operations)

    @property
    def cost(self) -> Decimal:
        return plain(self.run.cost)


def plain(cost: Decimal) -> Decimal:
    """Without the column's trailing zeros."""
    return Decimal(f"{cost.normalize():f}")


def summary(run: Run, *, channels: Collection[str] = (), listed: int = LISTED) -> Summary:
    """The caller checks who may see it, and masks it for people. `channels` is a token's limit."""
    all_operations = Operation.objects.of_run(run.agent_id, run.name)
    if channels:
        all_operations = all_operations.filter(channel__in=channels)
    steps, step_counts, troubled_steps = _survey(run.steps.defer("output"), "outcome", _STEP_TROUBLE, listed)
    operations, operation_counts, troubled = _survey(all_operations, "state", _OPERATION_TROUBLE, listed)
    warnings = [step.warning for step in steps if step.warning]
    for operation in operations:
        if bounced_in_part(operation) or operation.ran_with_error:
            warnings.append(f"Operation {operation.id}: {failure_of(operation)} {what_happened(operation)}")
        elif operation.failed_after_sending:
            warnings.append(f"Operation {operation.id} was not delivered: {what_happened(operation)}")
        elif operation.final and operation.needs_attention_since:
            warnings.append(f"Operation {operation.id} is {operation.state}, but: {what_happened(operation)}")
    warnings += [warning for operation in operations for warning in [*operation.warnings, *late_arrivals(operation)]]
    warnings = list(dict.fromkeys(warnings))[:listed]
    degraded = bool(troubled_steps or troubled)
    outcomes = Counter(operation_counts)
    if troubled:
        counts = all_operations.filter(_FAILED_AFTER_SENDING).aggregate(
            failed=Count("pk"), errors=Count("pk", filter=Q(receipt__status=RAN_WITH_ERROR))
        )
        failed, errors = counts["failed"], counts["errors"]
        outcomes.update({State.SENT.value: -failed, UNDELIVERED: failed - errors, RAN_WITH_ERROR: errors})
    sentence = _sentence(run, degraded, steps, step_counts, +outcomes, warnings)
    return Summary(run, degraded, steps, step_counts, operations, operation_counts, +outcomes, warnings, sentence)


def _survey(rows: QuerySet[M], column: str, trouble: Q, listed: int) -> tuple[list[M], dict[str, int], int]:
    """Some of the rows, how many there are of each kind, and how many are in trouble."""
    counting: Any = rows.values_list(column).annotate(all=Count("pk"), troubled=Count("pk", filter=trouble))
    groups = list(counting)
    counts, troubled = {kind: count for kind, count, _ in groups}, sum(count for _, _, count in groups)
    ordered = rows.order_by("pk")
    shown = list(ordered.filter(trouble)[:listed]) if troubled else []
    if sum(counts.values()) > troubled:
        shown += ordered.exclude(trouble)[: listed - len(shown)]
    return sorted(shown, key=lambda row: row.pk), counts, troubled


def _sentence(
    run: Run,
    degraded: bool,
    steps: Sequence[Step],
    step_counts: Mapping[str, int],
    operation_counts: Mapping[str, int],
    warnings: Sequence[str],
) -> str:
    parts = [f'Run "{run.name}" is degraded.' if degraded else f'Run "{run.name}" has had no failures.']
    if step_counts:
        told = (
            f"{step_counts[outcome]:,} {words}{_names(steps, outcome, step_counts[outcome])}"
            for outcome, words in _STEP_WORDS.items()
            if outcome in step_counts
        )
        parts.append(f"Steps: {'; '.join(told)}.")
    if operation_counts:
        told = (
            f"{operation_counts[state]:,} {words}"
            for state, words in _OPERATION_WORDS.items()
            if state in operation_counts
        )
        parts.append(f"Operations: {'; '.join(told)}. Do not submit any of them again.")
    if warnings:
        quoted = (text if len(text) <= LONGEST_QUOTE else f"{text[:LONGEST_QUOTE]}…" for text in warnings[:NAMED])
        parts += ["Warnings:", *(text if text.endswith((".", "!", "?", "…")) else f"{text}." for text in quoted)]
        parts += ["There are more."] * (len(warnings) > NAMED)
    if degraded:
        parts.append("Say what is missing or uncertain; do not present the result as complete.")
    return " ".join(parts)


def _names(steps: Sequence[Step], outcome: str, count: int) -> str:
    names = [f'"{step.name}"' for step in steps if step.outcome == outcome][:NAMED]
    if outcome == Step.Outcome.DONE or not names:
        return ""
    return f": {', '.join(names)}{' and others' if count > len(names) else ''}"
