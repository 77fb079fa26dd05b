"""What each button and modal does. It says nothing in Slack; `replies` does that afterwards."""

from dataclasses import replace
from datetime import timedelta

import msgspec
from django.utils import timezone

from adapters.slack.api import SlackError
from approvals import actions, editing, listing, permissions, previews, questions
from approvals.actions import Refusal, answers, controls, people, seen
from approvals.actions.bodies import Shown
from approvals.inspection import flags
from approvals.models import Person
from approvals.permissions import Caller
from approvals.slack import blocks, linking, members, rendering, tracking
from approvals.slack.interactions import RESOLUTIONS, Errors, Interaction, Reaction, Say, Show, Target, Verb
from approvals.slack.models import Card, Topic
from approvals.slack.rendering import announcements, attention, closed, forms, parts, question, review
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
    member = interaction.member
    person = member.person()
    if member.is_outsider:
        if interaction.verb == Verb.HOME:
            return None
        _record_refusal(interaction, None, "outside the workspace")
        return linking.how_to_link(member, None)
    if interaction.verb == Verb.HOME:
        return _open_home(interaction)
    if interaction.verb == Verb.LINK and person is None:
        return _enter_code(interaction)
    if person is None or not person.is_active:
        _record_refusal(interaction, person, "deactivated" if person else "not linked")
        return linking.how_to_link(member, person)
    caller = Caller(person, "slack")
    try:
        return _dispatch(caller, interaction)
    except Refusal as refusal:
        return replace(_explain(caller, refusal), unsaved=interaction.entered)


def _dispatch(caller: Caller, interaction: Interaction) -> Reaction:
    submitted = interaction.place == "form"
    match interaction.verb:
        case Verb.TEST:
            return Say(f"The buttons work. You decide as {caller.who}.")
        case Verb.LINK:
            return Say(f"Your Slack user is already linked to {caller.who}.")
        case Verb.NEXT:
            return _open_next(caller, interaction)
        case Verb.SETTLE:
            return _open_settling(caller, interaction)
    target, operation = _targeted(interaction)
    handler = _open_form
    if interaction.verb == Verb.REVIEW:
        handler = _open_review
    elif interaction.verb == Verb.ANSWER:
        handler = _answer
    elif interaction.verb in RESOLUTIONS:
        handler = _resolve
    elif interaction.verb == Verb.EDIT and submitted:
        handler = _save_edit
    elif interaction.verb in (Verb.APPROVE, Verb.REVOKE) or submitted:
        handler = _decide
    return handler(caller, interaction, target, operation)


def _record_refusal(interaction: Interaction, person: Person | None, why: str) -> None:
    member = interaction.member
    target = interaction.target
    facts = {"attempted": str(interaction.verb), "why": why, "operation": target and str(target.id)}
    controls.note(person.actor if person else member.actor, "slack.refused", slack_user=member.id, **facts)


def _forbid(interaction: Interaction, message: str) -> Refusal:
    _record_refusal(interaction, interaction.member.person(), "not permitted")
    return answers.forbidden(message)


def _explain(caller: Caller, refusal: Refusal) -> Say:
    operation = refusal.operation
    if operation is None or not permissions.may_see(caller, operation):
        return Say(refusal.message)
    # The button should have been gone, so Slack may show something else than was recorded.
    Card.objects.filter(operation_id=operation.id, summary=None).update(shown="")
    tracking.track([operation.id])
    tracking.wake()
    buttons = []
    if tracking.awaits_review(operation):
        buttons.append(blocks.button(f"Review version {operation.version}", Verb.REVIEW, Target.of(operation)))
    if operation.needs_attention_since and caller.is_admin:
        buttons.append(blocks.button("Look again", Verb.SETTLE, Target.of(operation)))
    return Say(refusal.message, [*buttons, parts.open_link(operation)])


def _targeted(interaction: Interaction) -> tuple[Target, Operation]:
    operation = interaction.target and Operation.objects.filter(id=interaction.target.id).first()
    if not interaction.target or not operation:
        raise answers.not_found()
    return interaction.target, operation


def _mark_seen(target: Target, operation: Operation) -> str:
    """The buttons of release 0.1.0 carry none. They count only while there is nothing that a card must warn of."""
    if target.seen:
        return target.seen
    mark = actions.review_mark(operation)
    warned = any(flag.level != "note" for flag in flags.flags_for(operation))
    if warned or attention.warning_of(operation) or review.content_of(operation).unshowable:
        return f"{operation.state}.unmarked"
    return mark


def _outcome(operation: Operation, target: Target, progress: str) -> Say:
    """`progress` is said if it still waits for approval. Otherwise the card will soon say all there is to say."""
    text = f"{progress} {review.progress(operation)}" if progress else closed.status(operation)
    buttons = [announcements.next_button()] if target.queue else []
    if not processes.a_worker_is_acting():
        return Say(f"{text} {NO_WORKER}", buttons)
    return Say(text, buttons, routine=not progress and not target.queue)


def _decide(caller: Caller, interaction: Interaction, target: Target, operation: Operation) -> Reaction:
    body = target.shown | {
        "decision": str(interaction.verb),
        "comment": interaction.typed(target.comment_id),
        "review_round": target.review_round,
        "seen": _mark_seen(target, operation),
        "sends": target.sends or None,
    }
    decided = actions.decide(caller, target.id, body)
    if interaction.verb == Verb.REVOKE:
        return _outcome(decided, target, "The approval is undone.")
    return _outcome(decided, target, "Your approval is counted." if tracking.awaits_review(decided) else "")


def _answer(caller: Caller, interaction: Interaction, target: Target, operation: Operation) -> Reaction:
    _require_current(caller, target, operation)  # the inputs are read against the present version's form
    form = questions.form_of(operation.current)
    body = target.shown | {
        "decision": "answer",
        "answer": form and question.answer_in(form, interaction, target),
        "comment": interaction.typed(target.comment_id),
        "review_round": target.review_round,
        "seen": target.seen or None,
    }
    try:
        answered = actions.decide(caller, target.id, body)
    except Refusal as refusal:
        errors = questions.errors_by_input(form, refusal.faults) if form and interaction.place == "form" else {}
        if not errors:
            raise
        return Errors({question.block_id(target, n): blocks.one_line(text, 300) for n, text in errors.items()})
    return _outcome(answered, target, "Your answer is counted." if tracking.awaits_review(answered) else "")


def _resolve(caller: Caller, interaction: Interaction, target: Target, operation: Operation) -> Reaction:
    if interaction.verb == Verb.DISMISS:
        settled = actions.dismiss(caller, target.id, NOTE, target.shown)
    else:
        body = {"resolution": str(interaction.verb), "note": NOTE, "seen": _mark_seen(target, operation)}
        settled = actions.resolve(caller, target.id, body | target.shown)
    return _outcome(settled, target, "The resend waits for approval." if settled.resend_asked else "")


def _require_open(interaction: Interaction, operation: Operation, *, allowed: bool) -> None:
    """Before a dialog is opened or read, so that nobody works on one that can only be refused."""
    if not allowed:
        raise _forbid(interaction, f"You may not decide this one. {review.progress(operation)}")
    if not tracking.awaits_review(operation):
        raise answers.too_late(operation)


def _require_current(caller: Caller, target: Target, operation: Operation) -> None:
    if permissions.may_see(caller, operation):
        seen.require_same_version(operation, Shown(version=target.version, digest=target.digest))
        seen.require_same_round(operation, target.review_round)


def _open_form(caller: Caller, interaction: Interaction, target: Target, operation: Operation) -> Reaction:
    may = permissions.may_approve if interaction.verb == Verb.EDIT else permissions.may_stop
    _require_current(caller, target, operation)
    _require_open(interaction, operation, allowed=may(caller, operation, timezone.now()))
    draft = interaction.typed(target.comment_id)
    if interaction.verb != Verb.EDIT:
        return Show(forms.comment_form(operation, interaction.verb, target, draft))
    form = forms.edit_form(operation, msgspec.structs.replace(target, updated=interaction.place == "modal"), draft)
    return Show(form) if form else Say("This is too long to edit in Slack.", [parts.open_link(operation)])


def _save_edit(caller: Caller, interaction: Interaction, target: Target, operation: Operation) -> Reaction:
    """It is only saved. The approval is given to what was stored, not to what Slack's inputs seemed to hold."""
    _require_current(caller, target, operation)  # the inputs are read against the present version's fields
    _require_open(interaction, operation, allowed=permissions.may_see(caller, operation))
    fields = editing.fields_of(operation)
    body = target.shown | {"decision": "edit", "comment": interaction.typed(target.comment_id)}
    try:
        payload = editing.edited_payload(operation, forms.changed(fields, interaction.inputs, target))
        saved = actions.decide(caller, target.id, body | {"payload": payload})
    except (intake.Invalid, Refusal) as error:
        if not error.faults or not interaction.inputs:
            raise
        return _errors(editing.faults_by_field(fields, error.faults), list(interaction.inputs))
    preface = "Nothing was changed." if saved.version == target.version else f"Saved as version {saved.version}."
    if not tracking.awaits_review(saved) or not permissions.may_see(caller, saved):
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


def _open_review(caller: Caller, interaction: Interaction, target: Target, operation: Operation) -> Reaction:
    _require_open(interaction, operation, allowed=permissions.may_see(caller, operation))
    preface = ""
    if target.version != operation.version:
        preface = f"Version {target.version} has been replaced. This is version {operation.version}."
    return Show(review.modal(operation, caller, queue=target.queue, preface=preface))


def _open_next(caller: Caller, interaction: Interaction) -> Reaction:
    skipped = interaction.target
    for operation in listing.waiting_for(caller, tracking.EXAMINED):
        if skipped is None or operation.id > skipped.id:
            return Show(review.modal(actions.find(caller, operation.id), caller, queue=True))
    return Say("Nothing more waits for your approval.")


def _open_settling(caller: Caller, interaction: Interaction) -> Reaction:
    if not caller.is_admin:
        raise _forbid(interaction, "Only an admin settles a send.")
    found = [_targeted(interaction)[1]] if interaction.target else tracking.to_settle(caller)
    if not found:
        return Say("Nothing more waits to be settled.")
    if not found[0].needs_attention_since:
        return Say(closed.status(found[0]))
    return Show(blocks.modal("Settle", attention.draw(found[0], blocks.CARD)))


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
    person = linking.holder_of(interaction.typed(linking.CODE), interaction.member)
    if person is None:
        _record_refusal(interaction, None, "wrong code")
        return Errors({linking.CODE: "That code is wrong, too old, or meant for another Slack user."})
    people.change_person(person.actor, person, slack_id=interaction.member.id)
    return Say(f"Your Slack user is now linked to {person}. Press the card's button again.")
