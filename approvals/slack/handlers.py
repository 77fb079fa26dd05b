"""What each button and modal does. It says nothing in Slack; `replies` does that afterwards."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

import msgspec
from django.utils import timezone

from adapters.slack.api import SlackError
from approvals import actions, editing, listing, permissions, previews
from approvals.actions import Refusal, answers, controls, people, seen
from approvals.callers import Caller
from approvals.models import Person
from approvals.slack import blocks, linking, members, pending, rendering, tracking
from approvals.slack.interactions import RESOLUTIONS, Errors, Interaction, Reaction, Say, Show, Target, Verb
from approvals.slack.models import Card, Topic
from approvals.slack.rendering import announcements, attention, closed, forms, parts, review
from content import intake
from ledger import processes
from ledger.models import Operation

NOTE = "Settled from Slack."
NO_WORKER = "No worker is running, so nothing is sent and no card changes until one starts."


def handle(interaction: Interaction) -> Reaction:
    try:
        interaction = replace(interaction, member=members.identify(interaction.member))
    except SlackError as error:
        _record_refusal(interaction, None, "membership not confirmed")
        return Say(f"Nothing changed, since Slack did not confirm that you belong to this organisation. {error}")
    member, person = interaction.member, interaction.member.person()
    if interaction.verb == Verb.HOME:
        return None if member.is_outsider else _open_home(interaction)
    if interaction.verb == Verb.LINK and not member.is_outsider and person is None:
        return _enter_code(interaction)
    if person is None or not person.is_active:
        why = "outside the workspace" if member.is_outsider else "deactivated" if person else "not linked"
        _record_refusal(interaction, person, why)
        return linking.how_to_link(member, person)
    caller = Caller(person, "slack")
    try:
        return _handler_for(interaction)(caller, interaction)
    except Refusal as refusal:
        return replace(_explain(caller, refusal), unsaved=interaction.entered)


def _handler_for(interaction: Interaction) -> Callable[[Caller, Interaction], Reaction]:
    verb, submitted = interaction.verb, interaction.place == "form"
    if verb in RESOLUTIONS:
        return _resolve
    if verb == Verb.APPROVE or (submitted and verb in (Verb.REJECT, Verb.REQUEST_CHANGES)):
        return _decide
    if verb == Verb.EDIT and submitted:
        return _save_edit
    others: dict[Verb, Callable[[Caller, Interaction], Reaction]] = {
        Verb.REVIEW: _open_review,
        Verb.NEXT: _open_next,
        Verb.SETTLE: _open_trouble,
        Verb.TEST: lambda caller, _: Say(f"The buttons work. You decide as {caller.who}."),
        Verb.LINK: lambda caller, _: Say(f"Your Slack user is already linked to {caller.who}."),
    }
    return others.get(verb, _open_form)


def _record_refusal(interaction: Interaction, person: Person | None, why: str) -> None:
    member, target = interaction.member, interaction.target
    facts = {"attempted": str(interaction.verb), "why": why, "operation": target and str(target.id)}
    controls.note(person.actor if person else member.actor, "slack.refused", slack_user=member.id, **facts)


def _forbid(caller: Caller, interaction: Interaction, message: str) -> Refusal:
    _record_refusal(interaction, caller.who if isinstance(caller.who, Person) else None, "not permitted")
    return answers.forbidden(message)


def _explain(caller: Caller, refusal: Refusal) -> Say:
    if (operation := refusal.operation) is None or not permissions.may_see(caller, operation):
        return Say(refusal.message)
    # The button should have been gone, so Slack may show something else than was recorded.
    Card.objects.filter(operation_id=operation.id, summary=None).update(shown="")
    tracking.track([operation.id])
    tracking.wake()
    buttons = []
    if pending.awaits_review(operation):
        buttons.append(blocks.button(f"Review version {operation.version}", Verb.REVIEW, Target.of(operation)))
    if operation.needs_attention_since and caller.is_admin:
        buttons.append(blocks.button("Look again", Verb.SETTLE, Target.of(operation)))
    return Say(refusal.message, [*buttons, parts.open_link(operation)])


def _targeted(interaction: Interaction) -> tuple[Target, Operation]:
    if interaction.target is None or not (found := Operation.objects.load(id=[interaction.target.id])):
        raise answers.not_found()
    return interaction.target, found[0]


def _require_same_version(target: Target, operation: Operation) -> None:
    if target.version != operation.version:
        raise answers.stale(operation, target.version)
    if not operation.digest.startswith(target.digest):
        raise Refusal(409, "stale", "Nothing changed: that card shows other content than is stored now.", operation)


def _require_same_round(target: Target, operation: Operation) -> None:
    """An approval of a first send must not count as one of a resend, which has the same version."""
    _require_same_version(target, operation)
    if (target.review_round, target.attempts) != (operation.review_round, operation.attempts):
        raise answers.too_late(operation)


def _require_same_warning(target: Target, operation: Operation) -> None:
    """It may have been revoked or cancelled since the card was drawn, or Sendoff restored from a backup."""
    warning = attention.warning_of(operation)
    if warning and target.seen != attention.target_of(operation).seen:
        raise Refusal(409, "stale", f"Nothing changed, since that card lacked a warning: {warning}", operation)


def _outcome(text: str, target: Target, *, routine: bool = True) -> Say:
    working = processes.a_worker_is_acting()
    return Say(
        text if working else f"{text} {NO_WORKER}",
        [announcements.next_button()] if target.queue else [],
        routine=routine and working and not target.queue,
    )


def _decide(caller: Caller, interaction: Interaction) -> Reaction:
    target, operation = _targeted(interaction)
    if permissions.may_see(caller, operation):
        _require_same_round(target, operation)
    comment = interaction.typed(target.comment_id)
    body = {"version": target.version, "decision": str(interaction.verb), "comment": comment}
    shown = {"attempts": target.attempts, "seen": target.seen or f"{operation.state}.unmarked"}
    decided = actions.decide(caller, target.id, body | shown | {"sends": target.sends or None})
    if pending.awaits_review(decided):
        return _outcome(f"Your approval is counted. {review.progress(decided)}", target, routine=False)
    return _outcome(closed.status(decided), target)


def _resolve(caller: Caller, interaction: Interaction) -> Reaction:
    target, operation = _targeted(interaction)
    if caller.is_admin:
        _require_same_version(target, operation)
        _require_same_warning(target, operation)
    if interaction.verb != Verb.DISMISS:
        body = {
            "resolution": str(interaction.verb),
            "note": NOTE,
            "attempts": target.attempts,
            "version": target.version,
        }
        settled = actions.resolve(caller, target.id, body)
    elif caller.is_admin and target.attempts != operation.attempts:
        raise Refusal(409, "stale", "Nothing changed: it has been tried again since. Look at it afresh.", operation)
    else:
        settled = actions.dismiss(caller, target.id, NOTE)
    if settled.resend_asked:
        return _outcome(f"The resend waits for approval. {review.progress(settled)}", target, routine=False)
    return _outcome(closed.status(settled), target)


def _open_form(caller: Caller, interaction: Interaction) -> Reaction:
    target, operation = _targeted(interaction)
    allowed = permissions.may_approve if interaction.verb == Verb.EDIT else permissions.may_stop
    if permissions.may_see(caller, operation):
        _require_same_round(target, operation)
    if not allowed(caller, operation, timezone.now()):
        raise _forbid(caller, interaction, f"You may not decide this one. {review.progress(operation)}")
    if not pending.awaits_review(operation):
        raise answers.too_late(operation)
    draft = interaction.typed(target.comment_id)
    if interaction.verb != Verb.EDIT:
        return Show(forms.comment_form(operation, interaction.verb, target, draft))
    form = forms.edit_form(operation, msgspec.structs.replace(target, updated=interaction.place == "modal"), draft)
    return Show(form) if form else Say("This is too long to edit in Slack.", [parts.open_link(operation)])


def _save_edit(caller: Caller, interaction: Interaction) -> Reaction:
    """It is only saved. The approval is given to what was stored, not to what Slack's inputs seemed to hold."""
    target, operation = _targeted(interaction)
    if not permissions.may_see(caller, operation):
        raise _forbid(caller, interaction, "You may not decide this one.")
    _require_same_round(target, operation)
    if not pending.awaits_review(operation):
        raise answers.too_late(operation)
    fields = editing.fields_of(operation)
    body = {"version": target.version, "decision": "edit", "comment": interaction.typed(target.comment_id)}
    try:
        payload = editing.edited_payload(operation, forms.changed(fields, interaction.inputs, target))
        saved = actions.decide(caller, target.id, body | {"payload": payload})
    except (intake.Invalid, Refusal) as error:
        if not error.faults or not interaction.inputs:
            raise
        return _errors(editing.faults_by_field(fields, error.faults), list(interaction.inputs))
    preface = "Nothing was changed." if saved.version == target.version else f"Saved as version {saved.version}."
    if not pending.awaits_review(saved) or not permissions.may_see(caller, saved):
        return Say(f"{preface} {closed.status(saved)}")
    notes = [f"{preface} It is not approved yet."]
    before, after = previews.masked(operation), previews.masked(saved)
    if before and after:
        notes += [f"⚠️ {sentence}" for sentence in seen.one_part_changed(before, after)]
    return Show(review.modal(saved, caller, queue=target.queue, preface="\n".join(notes)), preface)


def _errors(messages: dict[str, list[str]], inputs: list[str]) -> Errors:
    """Slack shows an error only beside an input."""
    placed: dict[str, list[str]] = {}
    for name, found in messages.items():
        placed.setdefault(name if name in inputs else inputs[0], []).extend(found)
    return Errors({name: blocks.one_line(". ".join(found), 300) for name, found in placed.items()})


def _open_review(caller: Caller, interaction: Interaction) -> Reaction:
    target, operation = _targeted(interaction)
    if not permissions.may_see(caller, operation):
        raise _forbid(caller, interaction, f"You may not decide this one. {review.progress(operation)}")
    if not pending.awaits_review(operation):
        raise answers.too_late(operation)
    replaced = f"Version {target.version} has been replaced. This is version {operation.version}."
    preface = replaced * (target.version != operation.version)
    return Show(review.modal(operation, caller, queue=target.queue, preface=preface))


def _open_next(caller: Caller, interaction: Interaction) -> Reaction:
    skipped = interaction.target
    if not (
        waiting := [op for op in listing.waiting_for(caller, pending.EXAMINED) if skipped is None or op.id > skipped.id]
    ):
        return Say("Nothing more waits for your approval.")
    return Show(review.modal(actions.find(caller, waiting[0].id), caller, queue=True))


def _open_trouble(caller: Caller, interaction: Interaction) -> Reaction:
    if not caller.is_admin:
        raise _forbid(caller, interaction, "Only an admin settles a send.")
    for operation in [_targeted(interaction)[1]] if interaction.target else pending.to_settle(caller):
        return Show(attention.modal(operation)) if operation.needs_attention_since else Say(closed.status(operation))
    return Say("Nothing more waits to be settled.")


def _open_home(interaction: Interaction) -> Reaction:
    """Published at once, and then kept true for a while like any card."""
    now = timezone.now()
    fields = {"created_at": now, "shown": "", "due_at": now + timedelta(seconds=tracking.GATHER_FOR)}
    Card.objects.update_or_create(topic=Topic.HOME, key=interaction.member.id, defaults=fields)
    tracking.wake()
    return Show(rendering.as_home(announcements.home(interaction.member)))


def _enter_code(interaction: Interaction) -> Reaction:
    if interaction.place != "form":
        return Show(linking.code_form())
    if (person := linking.holder_of(interaction.typed(linking.CODE), interaction.member)) is None:
        _record_refusal(interaction, None, "wrong code")
        return Errors({linking.CODE: "That code is wrong, too old, or meant for another Slack user."})
    people.change_person(person.actor, person, slack_id=interaction.member.id)
    return Say(f"Your Slack user is now linked to {person}. Press the card's button again.")
