"""What people type into modals reaches the request that they typed it for, and nothing else changes."""

import json

import pytest

from tests.helpers import mail, post

pytestmark = pytest.mark.database
CC = ["joon@example.test"]


def open_from_home(user):
    user.open_home()
    user.press(user.home, "Review")


def payload_of(office, operation):
    return json.loads(office.world.get(operation).current.payload)


def test_a_comment_typed_before_skip_does_not_reach_the_next_request(office):
    office.propose("First")
    second, _ = office.propose("Second")
    open_from_home(office.mira)
    office.mira.modal.type({"Comment": "Wrong quarter."})
    office.mira.press(office.mira.modal, "Skip")
    office.mira.submit()
    assert office.state(second) == "approved"
    assert office.world.get(second).comment == ""


@pytest.mark.parametrize("button", ["Reject", "Request changes"])
def test_a_comment_typed_before_turning_down_goes_with_it(office, button):
    operation, _ = office.propose()
    open_from_home(office.mira)
    office.mira.modal.type({"Comment": "Wrong quarter."})
    office.mira.press(office.mira.modal, button)
    office.mira.submit()
    assert office.world.get(operation).comment == "Wrong quarter."


def test_a_comment_typed_before_editing_goes_with_the_edit(office):
    operation, _ = office.propose()
    open_from_home(office.mira)
    office.mira.modal.type({"Comment": "Shorter, please."})
    office.mira.press(office.mira.modal, "Edit")
    office.mira.submit({"Subject": "Q1"})
    assert "Shorter, please." in office.mira.modal.words
    assert office.world.get(operation).comment == "Shorter, please."


def test_untouched_fields_that_come_back_null_are_kept(office):
    operation, _ = office.propose(cc=CC, attachments=[{"filename": "q1.csv", "content": "1,250"}])
    before = payload_of(office, operation)
    open_from_home(office.mira)
    office.mira.press(office.mira.modal, "Edit")
    assert office.mira.modal.state["values"]["payload.cc"] == {"value": {"value": None}}
    assert office.mira.submit({"Subject": "Q1"}) == {}
    assert payload_of(office, operation) == before | {"subject": "Q1"}


def test_untouched_numbers_and_choices_are_kept(office):
    operation = office.world.submit("crm", post("refunds", json={"amount": 10, "live": False, "note": "a"}))
    open_from_home(office.mira)
    office.mira.press(office.mira.modal, "Edit")
    office.mira.submit({"note": "b"})
    assert payload_of(office, operation)["json"] == {"amount": 10, "live": False, "note": "b"}


def test_in_an_updated_view_a_field_is_emptied_from_a_list(office):
    operation, _ = office.propose(cc=CC)
    open_from_home(office.mira)
    office.mira.press(office.mira.modal, "Edit")
    assert "An empty box changes nothing" in office.mira.modal.inputs["Cc"]["hint"]["text"]
    office.mira.submit({"Fields to empty": ["Cc"]})
    assert "cc" not in payload_of(office, operation)


def test_in_an_editor_opened_from_the_card_an_emptied_box_empties_its_field(office):
    operation, card = office.propose(cc=CC)
    office.mira.press(card, "Edit")
    office.mira.submit({"Cc": ""})
    assert "cc" not in payload_of(office, operation)


def test_an_edit_that_comes_too_late_is_shown_back(office):
    operation, card = office.propose()
    office.mira.press(card, "Edit")
    office.world.revise(operation, mail(bcc=["audit@example.test"]))
    office.mira.submit({"Text": "A paragraph that took a while.", "Comment": "See my wording."})
    assert "Not saved: Text\nA paragraph that took a while." in office.mira.modal.words
    assert "Not saved: Comment\nSee my wording." in office.mira.modal.words
    assert "Not saved: Subject" not in office.mira.modal.words
    office.mira.press(office.mira.modal, "Review version 2")
    assert "Bcc, unseen by the other recipients: audit@example.test" in office.mira.modal.words


def test_an_editor_cannot_pass_a_colleagues_request_for_changes(office):
    operation, card = office.propose()
    office.mira.press(card, "Edit")
    office.world.decide(operation, "request_changes", by=office.colleague("joon").caller, comment="Wrong quarter.")
    office.mira.submit({"Subject": "Q1"})
    assert office.state(operation) == "changes_requested"
    assert "Wrong quarter." in office.mira.modal.words
