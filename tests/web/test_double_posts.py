"""A form that is posted twice is answered twice as the success that it was, and acts once."""

import pytest

from tests.fakes.http import DROP
from tests.helpers import http_channel, mail, post
from tests.web.conftest import form_of, signed_in, unknown, url
from tests.world import refused

pytestmark = pytest.mark.database


def post_twice(world, client, operation, rest="", between=lambda: None, **fields):
    form = form_of(client, operation, rest) | fields
    first = client.post(url(operation, rest), form)
    between()
    events = world.kinds(operation)
    second = client.post(url(operation, rest), form)
    assert first.status_code == 302
    assert second.status_code == 302
    assert second["Location"] == first["Location"]
    assert world.kinds(operation) == events


@pytest.mark.parametrize("action", ["approve", "reject", "request_changes"])
def test_a_decision_leaves_the_next_operation_alone(office, mira, action):
    operation, following = office.submit("mail", mail()), office.submit("crm", post())
    post_twice(office, mira, operation, action=action, comment="Why not.")
    assert office.kinds(following) == ["operation.submitted"]


@pytest.mark.parametrize("typed", [{}, {"payload.text": "Better"}], ids=["untouched", "edited"])
def test_an_approval_in_the_editor_that_was_sent_in_between(office, mira, typed):
    operation = office.submit("mail", mail())
    post_twice(office, mira, operation, "edit/", lambda: office.reaches(operation, "sent"), action="approve", **typed)


@pytest.mark.parametrize("typed", [{}, {"payload.text": "Better"}, {"payload.to": "hana@examp1e.test"}])
@pytest.mark.parametrize("action", ["approve", "edit"])
def test_an_edit(office, mira, action, typed):
    post_twice(office, mira, office.submit("mail", mail()), "edit/", action=action, comment="Why not.", **typed)


def test_an_edit_that_hands_it_to_other_reviewers(office, receiver):
    office.configure(
        http_channel(receiver), '[[policies]]\nwhen = { field = "json.amount", over = 9 }\nreviewers = "finance"'
    )
    operation, his = office.submit("crm", post(json={"amount": 5})), signed_in(office.add_person("olli"))
    post_twice(office, his, operation, "edit/", action="approve", **{"payload.json.amount": "50"})


def test_a_revocation(office, mira):
    post_twice(office, mira, office.approved("mail", mail()), action="revoke")


def test_the_revocation_of_a_queued_resend(office, mira):
    post_twice(office, mira, office.resolve(unknown(office), "resend"), action="revoke")


@pytest.mark.parametrize("resolution", ["delivered", "not_delivered", "resend", "abandon"])
def test_a_resolution(office, mira, resolution):
    post_twice(office, mira, unknown(office), action="resolve", resolution=resolution, comment="Checked.")


def test_a_request_to_resend(office, mira, receiver):
    receiver.script("/v1/call", DROP)
    operation = office.submit("refunds", post())
    for name in ("ana", "ben"):
        office.decide(operation, by=office.add_person(name, groups=["finance"]))
    office.reaches(operation, "unknown")
    post_twice(office, mira, operation, action="resolve", resolution="resend", comment="Checked.")


def test_a_dismissal(office, mira):
    post_twice(office, mira, office.resolve(unknown(office), "not_delivered"), action="dismiss")


@pytest.mark.parametrize("other", [{"payload.text": "Another"}, {"comment": "A second thought"}])
def test_a_different_edit_from_the_same_page_is_no_repeat(office, mira, other):
    operation = office.submit("mail", mail())
    form = form_of(mira, operation, "edit/") | {"action": "edit", "payload.text": "Better"}
    mira.post(url(operation, "edit/"), form)
    answer = mira.post(url(operation, "edit/"), form | other)
    assert answer.status_code == 409
    assert next(iter(other.values())) in answer.text


def test_a_colleagues_same_decision_is_no_repeat(office, mira):
    operation = office.submit("mail", mail())
    form = form_of(mira, operation)
    office.decide(operation, by=office.add_person("joon"))
    assert mira.post(url(operation), form | {"action": "approve"}).status_code == 409


def test_a_revocation_that_a_colleague_has_overruled_is_no_repeat(office, mira):
    operation = office.approved("mail", mail())
    form = form_of(mira, operation) | {"action": "revoke"}
    mira.post(url(operation), form)
    office.decide(office.get(operation), by=office.add_person("joon"))
    assert mira.post(url(operation), form).status_code == 409


def test_a_program_is_told_that_its_second_request_changed_nothing(office):
    assert refused(office.decide, office.approved("mail", mail())).code == "too_late"
