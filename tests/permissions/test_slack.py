import json

from approvals import actions
from approvals.slack import linking
from approvals.slack.interactions import RESOLUTIONS, Target, Verb
from tests.permissions.scene import PRIVATE, stored, undone

USERS = {
    "nobody": ("USTRANGER", None),
    "namesake in another workspace": ("UMIRA", "TOTHER"),
    "outsider": ("UJOON", None),
    "deactivated": ("UGONE", None),
    "member": ("UANA", None),
    "admin": ("UMIRA", None),
    "auditor": ("UIRIS", None),
}
REVIEWERS = ("member", "admin")
ENTITLED = {
    **dict.fromkeys([Verb.APPROVE, Verb.REJECT, Verb.REQUEST_CHANGES, Verb.EDIT], REVIEWERS),
    Verb.REVIEW: (*REVIEWERS, "auditor"),
    Verb.REVOKE: REVIEWERS,
    Verb.ANSWER: REVIEWERS,
    **dict.fromkeys([Verb.NEXT, Verb.HOME, Verb.TEST], REVIEWERS),
    **dict.fromkeys([*RESOLUTIONS, Verb.SETTLE], ("admin",)),
    Verb.LINK: (),  # takes a code from the browser
}
CHANGING = {Verb.APPROVE, Verb.REJECT, Verb.REQUEST_CHANGES, Verb.EDIT, *RESOLUTIONS}


def act(scene, caller, verb, *, form):
    """Press the button, or submit the form, whether or not Slack showed it. Returns all that came back."""
    slack, user = scene.office.slack, scene.office.user(*USERS[caller])
    troubled = {Verb.DISMISS: scene.failed} | dict.fromkeys([*RESOLUTIONS[:-1], Verb.SETTLE], scene.unknown)
    operation = troubled.get(verb, scene.pending)
    shown = Target.of(operation, seen=actions.review_mark(operation))
    target = "" if verb == Verb.NEXT else str(shown)
    heard = len(slack.requests)
    if form:
        typed = scene.edit if verb == Verb.EDIT else {shown.comment_id: "Checked.", linking.CODE: "12345678"}
        values = {name: {"input": {"value": text}} for name, text in typed.items()}
        view = {"callback_id": verb, "private_metadata": target, "state": {"values": values}}
        answer = user.deliver(user._interaction("view_submission") | {"view": view})
    else:
        click = {"actions": [{"action_id": verb, "value": target}], "channel": {"id": "C0001"}}
        answer = user.deliver(user._interaction("block_actions") | click)
    return json.dumps(answer) + "".join(request.body.decode() for request in slack.requests[heard:])


def rows():
    """Whoever opens the Home tab gets a card of their own, with a job that keeps it true."""
    return {row for row in stored() if not row.startswith(("Card ", "Schedule ", "Pace "))}


def test_every_action_has_a_rule():
    assert ENTITLED.keys() == set(Verb)


def test_whoever_is_not_entitled_is_told_sees_nothing_and_changes_nothing(scene):
    before = rows()
    for verb, entitled in ENTITLED.items():
        for caller in USERS.keys() - entitled:
            for form in (False, True):
                answer = act(scene, caller, verb, form=form)
                assert PRIVATE not in answer, (verb, caller, form)
                assert answer != "{}" or verb == Verb.HOME, (verb, caller, form)
                assert "failed to handle" not in answer, (verb, caller, form)
        assert rows() == before, verb


def test_whoever_is_entitled_gets_through(scene):
    before = rows()
    for verb in CHANGING:
        with undone():
            act(scene, ENTITLED[verb][0], verb, form=verb not in RESOLUTIONS)
            assert rows() != before, verb
    for verb in (Verb.REVIEW, Verb.EDIT, Verb.NEXT, Verb.HOME, Verb.SETTLE):
        assert PRIVATE in act(scene, ENTITLED[verb][0], verb, form=False), verb
