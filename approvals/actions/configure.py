"""An admin changes the configuration in the browser, and a second admin reviews whatever could let more out."""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from uuid import UUID

from django.db.models import F, QuerySet
from django.utils import timezone

from adapters.outcome import Verdict
from approvals.actions import answers, login_links, people, proposals, seen
from approvals.actions.answers import Refusal
from approvals.actions.resolve import resolve_many
from approvals.configuration import planning, revisions, vault
from approvals.configuration.layers import TYPED
from approvals.configuration.models import Proposal, Revision
from approvals.configuration.planning import Edits, Plan
from approvals.models import Person
from approvals.permissions import Caller
from content import intake, masking
from ledger.models import Operation, with_versions
from ledger.states import State
from ledger.transitions import Change, transact

MAX_NOTE = 1000
MAX_OFFERED = 500


def current() -> Revision:
    return revisions.current()


def _admin(caller: Caller) -> Person:
    if not isinstance(caller.who, Person) or not caller.is_admin or caller.channels:
        raise answers.forbidden("Only an admin changes the configuration.")
    return caller.who


def plan(caller: Caller, parts: Mapping[str, Any], base: int | None = None) -> Plan:
    """What would follow from giving these parts these values. None removes a part. Nothing is stored."""
    admin, now = _admin(caller), current()
    base = now.number if base is None else base
    try:
        edits = planning.edits_from(parts, base)
    except intake.Invalid as error:
        return Plan(Edits(base, {}), now, now.layers, error.faults)
    return _plan(admin, edits)


def plan_return(caller: Caller, number: int) -> Plan:
    """Bring back the browser's layer of an earlier revision."""
    admin = _admin(caller)
    if not Revision.objects.filter(number=number).exists():
        raise Refusal(404, "not_found", f"There is no revision {number}.")
    return _plan(admin, planning.edits_back_to(revisions.current(number), current()))


def _plan(admin: Person, edits: Edits) -> Plan:
    now = current()
    if not 0 <= edits.base <= now.number:
        raise Refusal(409, "stale", f"Nothing changed: there is no revision {edits.base}.")
    if changed := planning.overtaken(edits, now):
        raise Refusal(409, "stale", f"Nothing changed: {', '.join(changed)} has been changed since. Start from that.")
    planned = planning.plan(edits, now)
    planned.needs_approval = bool(planned.loosens) and proposals.has_second_admin(admin)
    return planned


def _words(text: str) -> str:
    return masking.excerpt(text, MAX_NOTE)


def save(caller: Caller, planned: Plan, note: str = "") -> Revision | Proposal:
    """A revision is in force. A proposal waits for a second admin. If nothing differs, it is the current revision."""
    admin = _admin(caller)
    if planned.faults:
        raise answers.invalid(planned.faults)
    note = _words(f"{planned.edits.note} {note}")

    def apply(change: Change) -> Revision | Proposal:
        fresh = _valid(_plan(admin, planned.edits))
        if not fresh.differences:
            return fresh.current
        saved: Revision | Proposal
        if fresh.needs_approval:
            changes, edits = list(map(str, fresh.differences)), json.dumps(fresh.edits.parts)
            fields = {"base": fresh.current.number, "edits": edits, "changes": changes, "loosens": fresh.loosens}
            saved = proposals.propose(change, admin, note=note, **fields)
        else:
            saved = revisions.write(change, fresh.current, fresh.layers, admin.actor, note=note)
        vault.store(fresh.edits.typed)
        return saved

    saved = revisions.until_written(lambda: transact(apply))
    revisions.take_up()
    return saved


def _valid(planned: Plan) -> Plan:
    if planned.faults:
        raise answers.invalid(planned.faults)
    return planned


def open_proposals() -> QuerySet[Proposal]:
    return Proposal.objects.filter(state=Proposal.State.OPEN).select_related("proposer", "person").order_by("id")


def edits_of(proposal: Proposal) -> Edits:
    parts = json.loads(proposal.edits)
    base = revisions.current(proposal.base).layers
    new_secrets = vault.references(parts, TYPED) - vault.references(base.browser, TYPED)
    return Edits(proposal.base, parts, vault.typed(new_secrets))


def plan_of(proposal: Proposal) -> Plan | None:
    """What approving it now would do. None if it is about a person, is closed, or has been overtaken."""
    if proposal.person or proposal.state != Proposal.State.OPEN:
        return None
    edits, now = edits_of(proposal), current()
    return None if planning.overtaken(edits, now) else planning.plan(edits, now)


def _lock_open(id: int) -> Proposal:
    proposal = Proposal.objects.select_for_update(no_key=True).filter(id=id).first()
    if proposal is None:
        raise Refusal(404, "not_found", "There is no such proposal.")
    if proposal.state != Proposal.State.OPEN:
        raise Refusal(409, "too_late", f"It has already been {proposal.state} by {proposal.decided_by}.")
    return proposal


def _close(change: Change, proposal: Proposal, state: str, admin: Person, comment: str = "") -> None:
    proposal.state, proposal.decided_by, proposal.decided_at, proposal.comment = state, admin, timezone.now(), comment
    proposal.save()
    change.note_system(f"proposal.{state}", admin.actor, proposal=proposal.id, comment=comment)


def approve(caller: Caller, id: int) -> Proposal:
    """Make the change that another admin has proposed."""
    admin = _admin(caller)

    def apply(change: Change) -> Proposal:
        proposal = _lock_open(id)
        admins = proposals.lock_admins()
        if proposal.proposer == admin or admin not in admins:
            raise answers.forbidden("It takes a second admin's approval.")
        if proposal.proposer not in admins:
            raise Refusal(409, "stale", f"Nothing changed: its proposer, {proposal.proposer}, is no admin now.")
        actor = proposal.proposer.actor
        if proposal.person:
            person = people.change_person(actor, proposal.person, approved=True, **json.loads(proposal.edits))
            if person.has_claimed_account:  # its proposer could make a link to it while it was no admin's
                login_links.void_all(person)
        else:
            fresh = _valid(_plan(proposal.proposer, edits_of(proposal)))
            revisions.write(change, fresh.current, fresh.layers, actor, note=proposal.note, approved_by=admin.actor)
        _close(change, proposal, Proposal.State.APPROVED, admin)
        return proposal

    approved = revisions.until_written(lambda: transact(apply))
    revisions.take_up()
    return approved


def refuse(caller: Caller, id: int, comment: str = "") -> Proposal:
    """Its proposer withdraws it, and any other admin refuses it."""
    admin = _admin(caller)

    def apply(change: Change) -> Proposal:
        proposal = _lock_open(id)
        state = Proposal.State.WITHDRAWN if proposal.proposer == admin else Proposal.State.REFUSED
        _close(change, proposal, state, admin, _words(comment))
        vault.forget_unused(revisions.current(change.lock_control().revision).layers)
        return proposal

    return transact(apply)


def failed_on_old_secret(channel: str) -> list[Operation]:
    """Those that the channel's remote refused for their credentials, and that were last tried with earlier ones."""
    recent = Revision.objects.exclude(rotated=[]).order_by("-number").values_list("rotated", "created_at")[:1000]
    rotated_at = next((moment for parts, moment in recent if f"channels.{channel}" in parts), None)
    if rotated_at is None:
        return []
    failed = Operation.objects.filter(state=State.FAILED, route=channel, verdict=Verdict.DENIED)
    tried_before = failed.filter(attempt__number=F("attempts"), attempt__started_at__lt=rotated_at)
    return list(tried_before.filter(expires_at__gt=timezone.now()).order_by("id")[:MAX_OFFERED])


def resend(caller: Caller, channel: str, ids: Iterable[UUID | str]) -> int:
    """Order a resend of those of `failed_on_old_secret` that are named. Returns how many it took effect for."""
    wanted = {answers.operation_id(id) for id in ids}
    bodies = [
        {"id": str(operation.id), "resolution": "resend", "note": "The secret has been replaced."}
        | {"attempts": operation.attempts, "version": operation.version, "seen": seen.review_mark(operation)}
        for operation in with_versions(failed_on_old_secret(channel))
        if operation.id in wanted
    ]
    return sum(not isinstance(answer, Refusal) for answer in resolve_many(caller, bodies))
