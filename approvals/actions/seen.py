"""A person approves only what they were shown. `decide` makes these checks, whichever interface calls it.

A version's content is fixed, but its review is not: a colleague asks for changes, or a warning arrives. So a page
or a card carries `review_mark`, and gives it back as the decision's `seen`.

Nobody has been shown an edit yet. It is approved in the same step only if `surprises_in` finds none.
"""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from django.utils import timezone

from adapters import exact
from adapters.base import Adapter
from adapters.preview import Preview
from approvals import explanations, permissions, previews
from approvals.actions.answers import Answer, Done, Refusal, RevokedTooLate, request_for_changes, stale, too_late
from approvals.actions.bodies import Shown
from approvals.config import config
from approvals.facts import readings
from approvals.facts.models import Reading
from approvals.inspection import flags, related
from approvals.inspection.flags import Flag
from approvals.models import Decision, Person
from approvals.permissions import Caller
from ledger.models import Operation, Version
from ledger.states import State
from ledger.transitions.review import Draft

FORMS = ("browser", "admin")
ONE_PART = "The edit changes the {} but not the {}. Recipients get both, and most see the HTML."
TIME_PASSED = "Its time has passed, so it goes as soon as it is approved."
NEW_FACTS = "Since you opened it, Sendoff has read facts that you have not seen."
OTHER_FACTS = "The edit changes which facts Sendoff reads, and you have not seen those."
OTHER_PRECONDITION = "The edit affects something that the earlier version did not show."


def answer_as_before(
    requests: Sequence[Any], answers: list[Answer], is_repeat: Callable[[Any, Operation], bool]
) -> list[Answer]:
    """A double click or a reload posts a form twice. The second post is answered as the success that the first was.

    Programs are told instead that their second request changed nothing. Each request has a `caller`.
    """
    for n, (request, answer) in enumerate(zip(requests, answers, strict=True)):
        operation = refused_form(request.caller, answer)
        if operation and is_repeat(request, operation):
            answers[n] = Done(operation)
    return answers


def refused_form(caller: Caller, answer: Answer) -> Operation | None:
    """The operation as it stands, if a form was refused because that had moved on."""
    if caller.via not in FORMS or isinstance(answer, Done | RevokedTooLate) or answer.code not in ("stale", "too_late"):
        return None
    if answer.operation and permissions.may_see(caller, answer.operation):
        return answer.operation
    return None


def said_last(caller: Caller, operation: Operation, kind: str, comment: str) -> Decision | None:
    """The caller's latest decision on it, if that says just this."""
    if not isinstance(caller.who, Person):
        return None
    latest = Decision.objects.filter(operation=operation, person=caller.who).order_by("id").last()
    if latest and (latest.kind, latest.comment) == (kind, comment):
        return latest
    return None


def review_mark(operation: Operation) -> str:
    """Short text that changes whenever a reviewer of the same version would be told something else."""
    return review_marks([operation])[operation]


def review_marks(operations: Sequence[Operation]) -> dict[Operation, str]:
    warnings = explanations.warnings_for(operations)
    grave_twins = related.twins_of(operations, related.GRAVE)
    held = explanations.reasons_to_hold(operations)
    readings.load(operations)
    marks = {}
    for operation in operations:
        facts = [operation.review_round, warnings[operation.id], sorted(grave_twins[operation])]
        if operation.retry_blocked and operation.id in held:
            facts.append(held[operation.id])
        if _is_long_past(operation):
            facts.append(TIME_PASSED)
        marks[operation] = f"{operation.state}.{exact.sha256(exact.canonical(facts))[:8]}"
        if readings.reads_of(operation.channel):
            reading = readings.of(operation)
            marks[operation] += f".{reading.findings[:8]}/{reading.number}" if reading else ".unread/0"
    return marks


def facts_shown(operation: Operation, seen: str | None) -> dict[str, int]:
    """For a decision's event: the number of the reading that stood beside it, or 0 if there was none yet."""
    number = (seen or "").partition("/")[2]
    if not number.isdecimal() or len(number) > 9:
        return {}
    if int(number) and not Reading.objects.filter(operation=operation, number=int(number)).exists():
        return {}
    return {"reading": int(number)}


def _is_long_past(operation: Operation) -> bool:
    """A button that offered to schedule it must not send it so late."""
    if operation.send_at is None or operation.channel not in config().routes:
        return False
    return operation.send_at + config().routes[operation.channel].grace <= timezone.now()


def require_same_version(operation: Operation, shown: Shown) -> None:
    if shown.version is not None and shown.version != operation.version:
        raise stale(operation, shown.version)
    # After a restore from a backup, a version's number can come to mean other content.
    if not operation.digest.startswith(shown.digest or ""):
        raise Refusal(409, "stale", "Nothing changed: you saw other content than is stored now.", operation)


def require_same_round(operation: Operation, review_round: int | None) -> None:
    """An approval of a first send must not count as one of a resend, which has the same version."""
    if review_round not in (None, operation.review_round):
        raise Refusal(409, "stale", too_late(operation).message, operation)


def require_same_attempts(operation: Operation, shown: Shown) -> None:
    if shown.attempts not in (None, operation.attempts):
        message = f"Nothing changed: you saw {shown.attempts} attempts, but there are now {operation.attempts}."
        raise Refusal(409, "stale", message, operation)


def require_seen(operation: Operation, caller: Caller, seen: str | None) -> None:
    """A program need not say what it saw. A form must."""
    if seen is None and caller.via not in FORMS:
        return
    if seen is None:
        raise Refusal(409, "stale", "Nothing changed: that page is out of date. Look at it again.", operation)
    # A later reading that found the same is no news, so its number is left out.
    then, now = (mark.partition("/")[0].split(".") for mark in (seen, review_mark(operation)))
    if then == now:
        return
    if then[:2] == now[:2]:
        news = NEW_FACTS
    elif then[0] == operation.state:
        news = " ".join(
            ["Its warnings have changed since you opened it.", *explanations.reasons_to_hold([operation]).values()]
        )
        if _is_long_past(operation):
            news += f" {TIME_PASSED}"
    elif operation.state == State.CHANGES_REQUESTED:
        news = f"Since you opened it, {request_for_changes(operation)}."
    else:
        news = f"Since you opened it, its state has become: {State(operation.state).label.lower()}."
    raise Refusal(409, "stale", f"Nothing changed. {news} Look at it again.", operation)


def overlooks_request_for_changes(operation: Operation, caller: Caller, seen: str | None) -> bool:
    """Whether a colleague has sent it back, and the caller does not say that they saw that."""
    return seen is None and operation.state == State.CHANGES_REQUESTED and operation.decided_by != caller.actor


def surprises_in(edit: Draft, operation: Operation, adapter: Adapter) -> list[str]:
    """A sentence for each thing that the edited version's page would point out, and the present one's does not."""
    edited = _as_edited(operation, edit)
    before, after = previews.masked(operation), previews.masked(edited)
    found = []
    if adapter.is_news(exact.loads(edit.precondition), exact.loads(operation.current.precondition)):
        found.append(OTHER_PRECONDITION)
    if readings.reads_of(operation.channel):
        asked = {readings.asked_about(operation.channel, each.payload) for each in (edit, operation.current)}
        if len(asked) > 1:
            found.append(OTHER_FACTS)
    if before and after:
        found += one_part_changed(before, after)
    known = {_identity(flag) for flag in flags.flags_for(operation, before)}
    for flag in flags.flags_for(edited, after):
        if flag.code == "total":  # known only once the edit is stored and counted
            continue
        if (flag.level != "note" or flag.code == "parts") and _identity(flag) not in known:
            found.append(flag.text)
    return found


def _as_edited(operation: Operation, edit: Draft) -> Operation:
    """A copy to inspect, which is never stored."""
    edited = copy(operation)
    edited.summary, edited.recipients, edited.route = edit.summary, edit.recipients, operation.channel
    edited.send_at = edit.send_at
    edited.current = Version(
        number=operation.version,
        by_agent=operation.current.by_agent,
        payload=edit.payload,
        content_hash=edit.content_hash,
        precondition=edit.precondition,
        destination=edit.destination,
        terms=edit.terms,
    )
    return edited


def _identity(flag: Flag) -> tuple[object, ...]:
    if flag.other:  # its text holds an age, which moves on
        return flag.code, flag.level, flag.other.id
    return flag.code, flag.text


def one_part_changed(before: Preview, after: Preview) -> list[str]:
    old = {body.format: body.text for body in before.bodies}
    new = {body.format: body.text for body in after.bodies}
    if "text" not in new or "html" not in new or after.has_one_source:
        return []
    text_changed, html_changed = new["text"] != old.get("text"), new["html"] != old.get("html")
    if text_changed and not html_changed:
        return [ONE_PART.format("text", "HTML")]
    if html_changed and not text_changed:
        return [ONE_PART.format("HTML", "text")]
    return []
