"""A request's fields, the facts that Sendoff read itself and the rest of its run, as parts of a card."""

from datetime import UTC, timedelta

from django.utils import timezone

from adapters.preview import Body
from approvals import run_context
from approvals.facts import readings
from approvals.permissions import Caller
from approvals.slack import tracking
from approvals.slack.models import Topic
from approvals.slack.rendering import parts
from approvals.slack.rendering.parts import Part
from content.masking import mask
from ledger.models import Operation
from ledger.states import State

WORTH_WAITING = timedelta(seconds=5)
MAX_OTHERS = 5
OWN = "Read by Sendoff, not from the agent"


def fields(body: Body) -> str:
    lines = []
    for field in body.fields:
        lines.append((mask(field.label), f"{field.text} ({field.hint})" if field.money else field.text))
    return parts.lines(lines)


def facts(operation: Operation) -> list[Part]:
    """Labels are blocks of their own, so no payload can imitate these."""
    reading = readings.of(operation)
    if reading is None:
        return [Part(OWN, "Sendoff has not read its own facts yet.")] if readings.is_awaited(operation) else []
    found = []
    for result in reading.results:
        label = f"🔎 {result.title}. {OWN}: {result.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC, {result.source}"
        text = f"⚠️ Sendoff could not read this. {result.failure}" if result.failure else parts.lines(result.lines)
        found.append(Part(label, text))
    return found


def facts_are_near(operation: Operation) -> bool:
    """A card that is posted a moment later has them, and the currency, in its notification too."""
    return readings.is_awaited(operation) and timezone.now() - operation.current.created_at < WORTH_WAITING


def rest_of_run(operation: Operation, reader: Caller | None) -> list[Part]:
    """Those on other channels, such as the refund that a mail announces, if their cards stand in the same place."""
    others = tracking.with_terms(run_context.on_other_channels([operation], reader))
    here = tracking.channel_for(Topic.REVIEW, operation.current)
    shown = [other for other in others if tracking.channel_for(Topic.REVIEW, other.current) == here]
    lines = [(State(other.state).label.capitalize(), f"{parts.name(other)} ({other.channel})") for other in shown]
    if len(lines) > MAX_OTHERS:
        lines[MAX_OTHERS:] = [("More", "in the browser")]
    return [Part("Also in this run", parts.lines(lines))] if lines else []
