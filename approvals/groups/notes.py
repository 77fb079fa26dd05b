"""Whatever an operation's own page would point out, for many operations at once."""

from collections.abc import Iterator, Mapping
from uuid import UUID

from django.utils import timezone

from approvals import explanations, permissions, previews
from approvals.facts import readings
from approvals.gate import gate
from approvals.groups.outlines import Outline
from approvals.inspection import flags
from approvals.inspection.flags import Flag
from approvals.judge import advice
from approvals.models import Decision, Person, Viewing
from approvals.permissions import Caller
from approvals.policies import quorum
from approvals.run_context import Others, others_in_runs
from content import masking
from ledger.models import Operation
from ledger.states import State

MAX_OF_RUN = 3  # named in one row
_STOPPED = set(State) - {State.PENDING, State.APPROVED, State.SENDING, State.SENT, State.ANSWERED}
_OF_RECIPIENTS = {"outside": "It goes to an outside address.", "first_time": "It goes to a first-time recipient."}


def for_each(reader: Caller, outlines: Mapping[Operation, Outline]) -> dict[Operation, list[Flag]]:
    operations = list(outlines)
    envelopes = {operation: outline.envelope for operation, outline in outlines.items()}
    known = {operation: outline.flags for operation, outline in outlines.items()}
    found = flags.flags_for_each(operations, envelopes, flags.parties_of(envelopes), reader, known)
    opinions = advice.opinions(operations)
    held = explanations.reasons_to_hold(operations)
    runs = others_in_runs(reader, operations)
    awaited = Operation.objects.in_bulk({operation.after_id for operation in operations if operation.after_id})
    last_seen = _last_seen(reader, [operation for operation in operations if operation.version > 2])
    notes = {}
    for operation, outline in outlines.items():
        own = [_in_general(flag) for flag in found[operation] if flag.code != "similar" or flag.other not in outlines]
        own += _about_review(operation, held.get(operation.id, ""), opinions[operation])
        own += _about_facts(operation)
        if operation.version > 1:
            own.append(_about_changes(operation, outline, last_seen.get(operation.id, 1)))
        if operation.after_id:
            own.append(_about_order(reader, awaited[operation.after_id]))
        own += _about_run(runs[operation])
        own += _about_cover(reader, operation)
        notes[operation] = own
    return notes


def _in_general(flag: Flag) -> Flag:
    """Its row names the recipients, and a sentence that is the same for all is said once."""
    if flag.code in _OF_RECIPIENTS and flag.text.count("@") <= 1:
        return Flag(flag.level, flag.code, _OF_RECIPIENTS[flag.code])
    return flag


def _about_review(operation: Operation, hold: str, opinion: advice.Opinion | None) -> Iterator[Flag]:
    if hold and not operation.possibly_sent:  # which has a flag already
        yield Flag("danger", "hold", masking.mask(hold))
    if operation.detail or operation.cause:
        yield Flag("warning", "reopened", masking.mask(explanations.what_happened(operation)))
    outdated = explanations.explain(operation, gate.what_changed(operation))
    if outdated:
        yield Flag("danger", "outdated", f"{outdated} Approving it now sends nothing.")
    if operation.comment:
        yield Flag("warning", "comment", f"The latest reviewer's comment: {masking.mask(operation.comment)}")
    if operation.approvals:
        yield Flag("note", "votes", f"Approved so far by {', '.join(operation.approvals)}.")
    if opinion and opinion.concern:
        yield Flag("warning", "judge", opinion.concern)
    if operation.send_at and not operation.is_scheduled:
        yield Flag("warning", "late", "Its time has passed. If you approve it, it goes now.")
    elif operation.send_at and operation.expires_at <= operation.send_at:
        yield Flag("warning", "expiring", "It expires before its time.")


def _about_facts(operation: Operation) -> Iterator[Flag]:
    reading = readings.of(operation)
    if readings.is_awaited(operation):
        yield Flag("danger", "unread", "Sendoff has not read its facts yet. Reload this page in a moment.")
    for result in reading.results if reading else ():
        if result.failure:
            yield Flag("danger", "unread", f"Sendoff could not read “{result.title}”. {result.failure}")


def _about_changes(operation: Operation, outline: Outline, last_seen: int) -> Flag:
    since = last_seen if last_seen in outline.changes else 1
    changed = "; ".join(outline.changes[since]) or "the content is the same"
    author = explanations.name_of(operation.current.author)
    return Flag("warning", "revised", f"Changed since version {since}, last by {author}: {changed}.")


def _last_seen(reader: Caller, operations: list[Operation]) -> dict[UUID, int]:
    """As `viewings.last_seen`, in two queries."""
    present = {operation.id: operation.version for operation in operations}
    found: dict[UUID, int] = {}
    for model in (Viewing, Decision):
        seen = model.objects.filter(operation__in=present, person=reader.who).values_list("operation_id", "version")
        for id, version in seen:
            if found.get(id, 1) < version < present[id]:
                found[id] = version
    return found


def _about_run(run: Others) -> Iterator[Flag]:
    """Those that did not go through come first: "we have refunded you" may rest on one."""
    for other in sorted(run.operations, key=lambda other: other.state not in _STOPPED)[:MAX_OF_RUN]:
        if other.state in _STOPPED:
            yield Flag("warning", "run_stopped", f"In the same run: {_named(other)}", other)
        else:
            code = "run_pending" if other.state == State.PENDING else "run"
            yield Flag("note", code, f"In the same run: {_named(other)}", other)
    if run.has_more or len(run.operations) > MAX_OF_RUN:
        yield Flag("note", "run", "Its run may have more, which its own page lists.")


def _about_cover(reader: Caller, operation: Operation) -> Iterator[Flag]:
    person, now = reader.who, timezone.now()
    if isinstance(person, Person) and person.covering(now):
        vote = quorum.next_vote(person, operation.current, now)
        if vote and vote.cover:
            yield Flag("note", "cover", f"You decide for {vote.cover.absent}, who is away.")


def _about_order(reader: Caller, first: Operation) -> Flag:
    if not permissions.may_see(reader, first):
        return Flag("note", "after", "It waits until another operation, which you may not see, is sent.")
    return Flag("note", "after", f"It waits until this is sent: {_named(first)}", first)


def _named(operation: Operation) -> str:
    return f"“{previews.title_of(operation)}” on {operation.channel} ({State(operation.state).label.lower()})."
