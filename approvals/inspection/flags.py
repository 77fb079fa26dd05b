"""The things that people miss, for one operation. Each flag is a masked sentence in plain text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from django.utils import timezone

from adapters.fields import count
from adapters.preview import Preview
from approvals import explanations, previews, wording
from approvals.callers import Caller
from approvals.explanations import late_arrivals
from approvals.inspection import recipients, related
from approvals.inspection.content import Flag, about_content, listed
from approvals.inspection.recipients import Party
from approvals.models import Decision
from content import characters, masking
from ledger.models import Operation
from ledger.states import State

_OUTCOMES: dict[str, str] = {
    State.UNKNOWN: "may already have been delivered",
    State.ABANDONED: "may already have been delivered",
    State.PENDING: "is also waiting for review",
    State.CHANGES_REQUESTED: "was sent back for changes",
    State.SENDING: "is being sent",
    State.FAILED: "failed, and may be resent",
}


def flags_for(
    operation: Operation, preview: Preview | None = None, reader: Caller | None = None, parties: Sequence[Party] = ()
) -> list[Flag]:
    """The gravest first. Pass the masked `preview` and the `parties` if you have them already.

    Other operations are mentioned only if `reader` may see them; with no reader, only if all its reviewers may.
    """
    flags = [*_about_warnings(operation), *_about_unanswered_request(operation)]
    preview = preview or previews.masked(operation)
    if preview:
        flags += _about_others(operation, reader)
        flags += _about_recipients(parties or recipients.parties(operation, preview), preview)
        flags += about_content(preview)
    return [replace(flag, text=characters.mark(flag.text)) for flag in sorted(flags, key=by_gravity)]


def by_gravity(flag: Flag) -> int:
    return ("danger", "warning", "note").index(flag.level)


def _about_warnings(operation: Operation) -> Iterator[Flag]:
    grave = [explanations.POSSIBLY_SENT, *late_arrivals(operation)]
    for text in explanations.warnings_for([operation])[operation.id]:
        if text in grave:
            yield Flag("danger", "duplicate", text)
        else:
            yield Flag("warning", "warning", masking.mask(text))


def _about_unanswered_request(operation: Operation) -> Iterator[Flag]:
    """An edit or a new policy brings it back for review, although the agent never answered a request for changes."""
    if operation.current.by_agent:
        return
    by_agent = operation.versions.filter(by_agent=True).order_by("-number").values("number")[:1]
    asked = Decision.objects.filter(
        operation=operation, kind=Decision.Kind.REQUEST_CHANGES, version__gte=by_agent, version__lt=operation.version
    )
    for decision in asked.select_related("person").order_by("-id")[:3]:
        text = f"{decision.person.email} asked for changes to version {decision.version}"
        ending = f": “{masking.mask(decision.comment)}”" if decision.comment else "."
        yield Flag("warning", "changes_requested", text + ending)


def _about_others(operation: Operation, reader: Caller | None) -> Iterator[Flag]:
    for other, identical in related.find(operation, reader):
        outcome = _OUTCOMES.get(other.state, f"was {other.state}")
        if other.failed_after_sending:
            outcome = "failed after the provider had taken it"
        elif other.possibly_sent:
            outcome = "may already have been delivered"
        age = wording.duration((timezone.now() - other.created_at).total_seconds())
        if identical:
            flag = Flag("warning", "identical", f"An identical operation, proposed {age} ago, {outcome}.", other)
        else:
            flag = Flag("note", "similar", f"A similar operation, proposed {age} ago, {outcome}.", other)
        if other.state in related.GRAVE:
            flag = replace(flag, level="danger")
        yield flag


def _about_recipients(parties: Sequence[Party], preview: Preview) -> Iterator[Flag]:
    for sentence in dict.fromkeys(party.suspicion for party in parties if party.suspicion):
        yield Flag("danger", "lookalike", sentence)
    hidden = [party.address for party in parties if party.is_hidden]
    if hidden:
        yield Flag("warning", "bcc", f"Bcc, unseen by the other recipients: {listed(hidden)}.")
    elsewhere = recipients.outside_replies(preview)
    if elsewhere:
        yield Flag("warning", "reply_to", f"Replies go to an outside address: {listed(elsewhere)}.")
    outside = list(dict.fromkeys(party.address for party in parties if party.outside))
    if outside:
        yield Flag("note", "outside", f"{count(len(outside), 'outside recipient')}: {listed(outside)}.")
    new = list(dict.fromkeys(party.address for party in parties if party.first_time))
    if new:
        yield Flag("note", "first_time", f"Nothing has been sent before to {listed(new)}.")
