"""An operation's events as the lines of a timeline."""

from collections import defaultdict
from typing import NamedTuple

from approvals import questions
from approvals.explanations import words_for
from approvals.models import Decision
from content import masking
from ledger.models import Attempt, Event, Operation

SHOWN = 200

# What follows the actor's name, and the tone of its dot.
_WORDS = {
    "operation.submitted": ("proposed it", ""),
    "operation.revised": ("revised it", "info"),
    "operation.edited": ("edited it", "info"),
    "comment.added": ("commented", ""),
    "operation.reopened": ("reopened it for review", "info"),
    "operation.voted": ("approved version {version}", "success"),
    "operation.approved": ("approved version {version}", "success"),
    "operation.answered": ("answered", "success"),
    "operation.rejected": ("rejected it", "error"),
    "operation.changes_requested": ("asked for changes", "warning"),
    "operation.cancelled": ("cancelled it", ""),
    "operation.expired": ("closed it, because its time ran out", ""),
    "approval.revoked": ("revoked the approval", "warning"),
    "vote.withdrawn": ("withdrew the approval of {voter}", "warning"),
    "decision.refused": ("was not allowed to {attempted}", "warning"),
    "secret.revealed": ("revealed {mask}", "warning"),
    "attempt.started": ("started attempt {attempt} on {route}", ""),
    "attempt.failed": ("did not get it through, and will try again", "warning"),
    "attempt.ended_late": ("saw attempt {attempt} end late", ""),
    "attempt.arrived_late": ("learned that an earlier version {did arrive} after all", "error"),
    "operation.diverted": ("turned to the fallback channel {route}", "warning"),
    "operation.sent": ("{sent it}", "success"),
    "operation.failed": ("could not {send} it", "error"),
    "operation.unknown": ("could not tell whether it {did arrive}", "warning"),
    "operation.barred": ("stopped further automatic attempts", "warning"),
    "operation.repeating": ("found it safe to try again", ""),
    "operation.resent": ("ordered a resend", "info"),
    "operation.abandoned": ("closed it without knowing the outcome", ""),
    "operation.troubled": ("reported trouble", "error"),
    "operation.restored": ("restored it from a backup", "warning"),
    "operation.purged": ("purged its content", ""),
    "resend.requested": ("asked for a resend", "info"),
    "resend.declined": ("declined the resend", "warning"),
    "lookup.requested": ("asked for another look-up", ""),
    "lookup.made": ("looked it up: {presence}", ""),
    "delivery.reported": ("reported it as {status}", ""),
    "facts.read": ("read its own facts about it", ""),
    "advice.given": ("looked at it", ""),
    "trouble.dismissed": ("dismissed the failure", ""),
}
_OF_A_QUESTION = {"operation.submitted": "asked it", "operation.voted": "answered", "operation.rejected": "declined it"}
_SHOWN_BY = {"admin": "found that it {was delivered}", "lookup": "found it at the remote", "report": "confirmed it"}
_VIA = {"slack": "in Slack", "api": "through the API", "admin": "in the Django admin"}


class Line(NamedTuple):
    event: Event
    words: str
    tone: str
    quote: str  # a person's comment, or how an attempt ended


def lines(operation: Operation, version: int) -> list[Line]:
    """The latest until that version was replaced, oldest first."""
    so_far = {"operation": operation, "version__lte": version}
    events = list(Event.objects.filter(**so_far).order_by("-seq")[:SHOWN])[::-1]
    commented = Decision.objects.filter(**so_far).exclude(comment="", answer=None).order_by("-id")[:SHOWN]
    comments = {decision.facts()["decision"]: _said(operation, decision) for decision in commented}
    tried = Attempt.objects.filter(**so_far).order_by("-number")[:SHOWN]
    endings = dict(tried.values_list("number", "detail"))
    return [_line(operation, event, comments, endings) for event in events]


def _said(operation: Operation, decision: Decision) -> str:
    if not decision.answer:
        return decision.comment
    answer = questions.answer_lines(operation.versions.get(number=decision.version), decision.answer)
    return "\n".join([*answer, "", decision.comment]).strip()


def _line(operation: Operation, event: Event, comments: dict[str, str], endings: dict[int, str]) -> Line:
    facts = event.facts
    words, tone = _WORDS.get(event.kind, (f"recorded {event.kind}", ""))
    if facts.get("said") == Decision.Kind.NOT_DELIVERED:
        words = "found that it {was not delivered}"
    elif operation.is_question:
        words = _OF_A_QUESTION.get(event.kind, words)
    words = _SHOWN_BY.get(facts.get("shown_by", ""), words)
    if facts.get("with_error"):
        words = "saw that it ran, with an error"
        tone = "error"
    elif event.kind == "operation.sent" and operation.failed_after_sending and not operation.ran_with_error:
        words = "saw the provider take it"
        tone = ""
    elif event.kind == "facts.read" and facts["failed"]:
        words = "could not read its own facts about it"
        tone = "warning"
    elif event.kind == "operation.troubled" and "bounced" in facts:
        words = "reported a bounce for {bounced} of its recipients"
    elif event.kind == "operation.troubled" and "status" in facts:
        words = "reported that it was not delivered: {status}"
    words = words.format_map(defaultdict(lambda: "?", facts | words_for(operation), version=event.version))
    ending = ""
    if "verdict" in facts:
        ending = endings.get(facts.get("attempt", 0), "")
    if "on_behalf_of" in facts:
        words += f" for {facts['on_behalf_of']}"
    words = f"{words} {_VIA.get(facts.get('via', ''), '')}".strip()
    return Line(event, words, tone, masking.mask(comments.get(facts.get("decision", ""), ending)))
