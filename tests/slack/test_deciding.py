import copy
import json

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import actions
from approvals.actions import people
from approvals.slack import interactions, receiving
from ledger.models import Event, Process
from tests.fakes.http import Receiver
from tests.fakes.slack import error
from tests.fakes.slack_user import request_for, signed
from tests.helpers import mail, post
from tests.world import SET_UP

pytestmark = pytest.mark.database
TOKEN = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"
FINANCE = '[[policies]]\nreviewers = "finance"\nquorum = 2'


def refusals():
    return [(event.actor, event.facts["why"]) for event in Event.objects.filter(kind="slack.refused").order_by("id")]


def test_approving_sends_once_and_leaves_only_a_link(office):
    operation, card = office.propose()
    old = copy.copy(card)
    office.mira.press(card, "Approve")
    assert office.mira.whispers == []
    office.mira.press(old, "Approve")
    assert "already been approved by mira@example.test" in office.mira.whispers[-1].words
    office.world.reaches(operation, "sent")
    office.sync()
    assert (card.labels, list(card.links), len(office.slack.messages)) == ([], ["Open"], 1)
    assert "Sent. Approved by mira@example.test" in card.words
    assert list(operation.decisions.values_list("kind", "via")) == [("approve", "slack")]


def test_a_decision_goes_to_the_card_that_was_clicked(office):
    (a, first), (b, _), (c, third) = (office.propose(name, about={"run": "r1"}) for name in "ABC")
    office.mira.press(third, "Approve")
    office.mira.press(first, "Reject")
    office.mira.submit()
    assert [office.state(operation) for operation in (a, b, c)] == ["rejected", "pending", "approved"]


@pytest.mark.parametrize(
    ("button", "label", "state"),
    [("Reject", "Reason", "rejected"), ("Request changes", "What should change?", "changes_requested")],
)
def test_turning_down_takes_a_comment(office, button, label, state):
    operation, card = office.propose()
    office.mira.press(card, button)
    assert office.state(operation) == "pending"
    office.mira.submit({label: "Wrong quarter."})
    office.sync()
    assert (office.state(operation), office.world.get(operation).comment) == (state, "Wrong quarter.")
    assert office.mira.modal is None and card.labels == [] and "Wrong quarter." in card.words


def test_the_loser_of_a_race_learns_who_decided(office):
    operation, card = office.propose()
    office.mira.press(card, "Reject")
    office.world.decide(operation, "reject", by=office.colleague("joon").caller)
    office.mira.submit()
    office.mira.press(card, "Approve")
    assert "rejected by joon@example.test" in office.mira.modal.words
    assert "rejected by joon@example.test" in office.mira.whispers[-1].words


@pytest.mark.parametrize("button", ["Approve", "Reject", "Edit"])
def test_an_old_card_changes_nothing_and_leads_to_the_new_version(office, button):
    operation, card = office.propose()
    old = copy.copy(card)
    office.world.revise(operation, mail(to=["hana@example.test", "all@example.test"]))
    office.sync()
    office.mira.press(old, button)
    [whisper], (_, new) = office.mira.whispers, office.slack.messages
    assert office.state(operation) == "pending" and "now at version 2" in whisper.words
    assert card.labels == [] and "replaced by version 2" in card.words and "all@example.test" in new.words
    office.mira.press(whisper, "Review version 2")
    assert "all@example.test" in office.mira.modal.words


def test_a_card_of_a_version_that_a_restore_lost_cannot_approve_its_namesake(office):
    operation = office.world.submit("mail", mail())
    with transaction.atomic():
        office.world.revise(operation, mail(text="As shown."))
        office.sync()
        transaction.set_rollback(True)
    office.world.revise(operation, mail(text="Never shown."))
    office.mira.press(office.slack.messages[0], "Approve")
    assert office.state(operation) == "pending" and "other content" in office.mira.whispers[-1].words


def test_a_modal_left_open_cannot_approve_a_later_version(office):
    operation, card = office.propose(text="word " * 5000)
    office.mira.press(card, "Review")
    office.world.revise(operation, mail(to=["all@example.test"]))
    office.mira.submit()
    assert office.state(operation) == "pending" and "now at version 2" in office.mira.modal.words


@pytest.mark.parametrize("end", ["cancelled", "expired"])
def test_an_operation_that_ends_elsewhere_loses_its_buttons(office, end):
    operation, card = office.propose()
    old = copy.copy(card)
    if end == "cancelled":
        actions.cancel(office.world.agent, operation.id)
    else:
        office.world.overdue(operation, "expires_at")
    office.world.reaches(operation, end)
    office.sync()
    office.mira.press(old, "Approve")
    assert card.labels == [] and end in card.words.lower() and end in office.mira.whispers[-1].words


def test_a_quorum_counts_people_and_shows_its_progress(office):
    office.configure(FINANCE)
    joon, sora = (office.colleague(name, groups=["finance"]) for name in ("joon", "sora"))
    operation, card = office.propose()
    for user in (office.mira, joon, joon):
        user.press(card, "Approve")
    office.sync()
    assert "You may not decide this one" in office.mira.whispers[-1].words and "1 of 2" in joon.whispers[-1].words
    assert "1 of 2 so far. Approved by joon@example.test" in card.words and office.state(operation) == "pending"
    sora.press(card, "Approve")
    assert office.state(operation) == "approved"


def test_those_who_may_not_decide_are_refused_told_and_recorded(office):
    gone = office.colleague("joon")
    people.change_person(SET_UP, gone.caller.who, is_active=False)
    operation, card = office.propose()
    for user, advice in [
        (office.user("USTRANGER"), "Sign in once"),
        (gone, "An admin can activate it"),
        (office.user("UMIRA", team="TOTHER"), "Only members of this workspace"),
    ]:
        user.press(card, "Approve")
        assert advice in user.whispers[-1].words
    assert office.state(operation) == "pending" and office.mira.whispers[-1].links == {}
    assert refusals() == [
        ("slack:T0001/USTRANGER", "not linked"),
        ("person:joon@example.test", "deactivated"),
        ("slack:TOTHER/UMIRA", "outside the workspace"),
    ]


@pytest.mark.parametrize("button", ["Review", "Edit", "Reject"])
def test_a_modal_opens_only_for_those_whom_the_policy_names(office, button):
    office.configure(FINANCE)
    joon, (_, card) = office.colleague("joon"), office.propose(text="word " * 5000)
    joon.press(card, button)
    assert joon.modal is None and refusals() == [("person:joon@example.test", "not permitted")]


def test_an_edit_is_saved_shown_and_then_approved(office):
    operation, card = office.propose(text="Hello\r\nHana\n", html=f"<p>{'x' * 4000}</p>")
    office.mira.press(card, "Edit")
    assert "Too long to edit here, and left as it is: HTML" in office.mira.modal.words
    errors = office.mira.submit({"Cc": "joon@example.test\n<broken"})
    assert list(errors) == ["Cc"] and office.world.get(operation).version == 1
    office.mira.submit({"Subject": "Q1 report", "Cc": "joon@example.test"})
    assert office.state(operation) == "pending" and "Cc: joon@example.test" in office.mira.modal.words
    office.mira.submit()
    edited = office.world.get(operation)
    assert (edited.state, edited.version, edited.edited) == ("approved", 2, True)
    changes = {"subject": "Q1 report", "cc": ["joon@example.test"]}
    assert json.loads(edited.current.payload) == json.loads(operation.current.payload) | changes
    office.sync()
    assert office.slack.messages == [card] and "Approved by mira" in card.words


def test_editing_a_request_keeps_its_secret_and_its_types(office):
    body = {"token": TOKEN, "amount": 10, "live": False}
    operation = office.world.submit("crm", post("refunds", json=body))
    office.sync()
    office.mira.press(office.slack.messages[0], "Edit")
    assert TOKEN not in json.dumps(office.mira.modal.fields)
    assert list(office.mira.submit({"amount": "ten"})) == ["amount"]
    office.mira.submit({"amount": "12", "live": "true"})
    office.mira.submit()
    office.world.reaches(operation, "sent")
    assert office.receiver.requests[0].json == {"token": TOKEN, "amount": 12, "live": True}


def test_the_home_tab_lists_what_waits_for_me_and_stays_true(office):
    office.configure('[[policies]]\nchannel = "crm"\nreviewers = "finance"')
    joon, (first, _) = office.colleague("joon"), office.propose("First")
    second, _ = office.propose("Second")
    office.world.submit("crm", post("refunds"))
    joon.open_home()
    assert "To review: 2 requests" in joon.home.words and "refunds" not in joon.home.words
    joon.press(joon.home, "Review")
    joon.submit()
    joon.press(joon.modal, "Review next")
    joon.press(joon.modal, "Reject")
    joon.submit()
    office.later()
    assert (office.state(first), office.state(second)) == ("approved", "rejected")
    assert "Nothing to review" in joon.home.words
    (stranger := office.user("USTRANGER")).open_home()
    assert list(stranger.home.links) == ["Sign in to link"]


def test_an_approval_says_so_when_no_worker_would_act_on_it(office):
    _, card = office.propose()
    Process.objects.all().delete()
    office.mira.press(card, "Approve")
    assert "No worker is running" in office.mira.whispers[-1].words


def test_a_form_that_is_handled_after_its_acknowledgement_is_answered_by_message(office, monkeypatch):
    operation, card = office.propose()
    office.mira.press(card, "Edit")
    late = []
    monkeypatch.setattr(receiving, "ACKNOWLEDGE_WITHIN", 0)
    monkeypatch.setattr(receiving, "_start", lambda *work: late.append(work))
    office.mira.submit({"Subject": "Late"})
    assert len(list(receiving.backlog())) == 1
    receiving._handle(*late[0])
    assert office.world.get(operation).version == 2 and list(receiving.backlog()) == []
    assert "Saved as version 2" in office.mira.whispers[-1].words


def test_a_dialog_that_slack_does_not_open_is_explained(office):
    _, card = office.propose()
    office.slack.script("views.open", error("expired_trigger_id"))
    office.mira.press(card, "Reject")
    assert "Press the button again" in office.mira.whispers[-1].words


def test_a_response_url_is_called_only_on_slacks_host(office):
    _, card = office.propose()
    stranger = office.user("USTRANGER")
    with Receiver() as elsewhere:
        for url in (elsewhere.url, f"{office.slack.url}@127.0.0.1:{elsewhere.port}"):
            office.deliver(stranger.click(card, "Approve") | {"response_url": f"{url}/actions/1"})
        assert elsewhere.requests == [] and len(stranger.whispers) == 2


def test_the_signature_covers_the_raw_bytes_and_the_time(office, client):
    operation, card = office.propose(text="*bold* ~gone~ 1+1 환불")
    path, kind, body = request_for(office.mira.click(card, "Approve"))
    body, secret = body.replace(b"%2A", b"*").replace(b"~", b"%7E"), office.slack.signing_secret
    for sent, headers in [
        (body.replace(b"bold", b"bolt"), signed(secret, body)),
        (body, signed(secret, body, age=400)),
        (body, signed("wrong", body)),
        (body, {"X-Slack-Request-Timestamp": "9" * 400, "X-Slack-Signature": "é"}),
        (b"\xff", signed(secret, b"\xff")),
        (body, {}),
    ]:
        assert client.post(path, sent, kind, headers=headers).status_code == 401
    assert office.state(operation) == "pending"
    assert client.post(path, body, kind, headers=signed(secret, body)).status_code == 200
    assert office.state(operation) == "approved"


def test_without_a_signing_secret_no_post_is_believed(office, client):
    office.configure(signing_secret="", app_token=office.slack.app_token)
    path, kind, body = request_for(office.mira.click(office.propose()[1], "Approve"))
    assert client.post(path, body, kind, headers=signed("", body)).status_code == 401


def test_slack_can_verify_the_address_and_links_do_nothing(office):
    assert office.deliver({"type": "url_verification", "challenge": "c1"}) == {"challenge": "c1"}
    operation, card = office.propose()
    office.user("USTRANGER").press(card, "Open")
    assert (office.state(operation), refusals(), office.slack.whispers) == ("pending", [], {})


KEYS = st.sampled_from(["user", "id", "actions", "action_id", "value", "view", "callback_id", "event", "type", "state"])
JUNK = st.recursive(
    st.sampled_from([None, 1, "", "approve", "{}", "app_home_opened"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.sampled_from(["block_actions", "view_submission", "event_callback"]), st.dictionaries(KEYS, JUNK), JUNK)
@settings(max_examples=60)
def test_a_payload_of_any_shape_is_read_or_ignored(kind, fields, junk):
    for payload in (junk, {"user": {"id": "U1"}} | fields | {"type": kind}):
        assert isinstance(interactions.read(payload), interactions.Interaction | None)
