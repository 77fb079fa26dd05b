import pytest

from tests.fakes.http import DROP
from tests.helpers import http_channel, mail, post
from tests.web.conftest import signed_in, unknown


def items(*operations):
    return [f"{op.id}:{op.version}:{op.attempts}" for op in operations]


def confirm(client, action, *operations, **fields):
    return client.post("/bulk/", {"action": action, "item": items(*operations), "offered": items(*operations)} | fields)


def test_only_the_versions_shown_are_approved(office, mira):
    same, revised = office.submit("mail", mail("A")), office.submit("mail", mail("B"))
    office.revise(revised, mail("B", bcc=["new@example.test"]))
    response = confirm(mira, "approve", same, revised, comment="All fine")
    assert [office.get(op).state for op in (same, revised)] == ["approved", "pending"]
    [item] = response.context["items"]
    assert response.status_code == 409 and not item.ticked
    assert all(words in response.text for words in ("new@example.test", "All fine", "Approved 1 operation"))


def test_what_cannot_be_shown_or_looks_dangerous_is_not_ticked(office, mira):
    payloads = [mail("Plain"), mail("Odd", to=["a@examp1e.test"]), mail("Huge", text="x " * 60_000)]
    chosen = [*(office.submit("mail", payload) for payload in payloads), office.submit("refunds", post())]
    shown = mira.get("/bulk/", {"action": "approve", "item": items(*chosen)}).context["items"]
    assert [(item.ticked, bool(item.obstacle)) for item in shown] == [(1, 0), (0, 0), (0, 1), (0, 1)]


def test_a_list_leads_to_the_confirmation_and_decides_nothing(office, mira):
    operation = office.submit("mail", mail())
    response = mira.post("/bulk/", {"action": "approve", "item": items(operation)}, follow=True)
    assert "Approve several" in response.text and office.get(operation).state == "pending"
    unticked = mira.post("/bulk/", {"action": "reject", "offered": items(operation), "comment": "Not now"})
    assert unticked.status_code == 422 and "Not now" in unticked.text


def test_many_unknowns_are_resent_under_one_note(office, mira, mailbox):
    doubtful = [unknown(office, name) for name in "AB"]
    olli = signed_in(office.add_person("olli"))
    assert confirm(olli, "settle", *doubtful, resolution="resend", comment="Mine").status_code == 403
    assert confirm(mira, "settle", *doubtful, resolution="resend").status_code == 422
    mailbox.script("DOT", "250 ok")
    assert (
        confirm(mira, "settle", *doubtful, resolution="resend", comment="Lost in the outage")["Location"] == "/unknown/"
    )
    for operation in doubtful:
        assert office.reaches(operation, "sent").decisions.get(kind="resend").comment == "Lost in the outage"


def test_many_failures_are_resent(office, mira, receiver):
    receiver.script("/v1/call", 403, 403, 200)
    failed = [office.reaches(office.approved("crm", post(json={"n": n})), "failed") for n in range(2)]
    assert "Send them again" in mira.get("/bulk/", {"action": "resend", "item": items(*failed)}).text
    confirm(mira, "resend", *failed, resolution="resend", comment="The key is renewed")
    assert [office.reaches(operation, "sent").attempts for operation in failed] == [2, 2]


def test_unknowns_are_looked_up_again(office, mira, receiver):
    office.configure(http_channel(receiver, 'lookup = { path = "/requests/{id}" }'))
    receiver.script("/v1/call", DROP)
    operation = office.approved("crm", post())
    receiver.script(f"/v1/requests/{operation.request_id}", 500)
    operation = office.reaches(operation, "unknown")
    assert 'value="look_up"' in mira.get("/unknown/").text
    assert "looking up 1 send" in mira.post("/bulk/", {"action": "look_up", "item": items(operation)}, follow=True).text
    assert "lookup.requested" in office.kinds(operation)


@pytest.mark.parametrize("query", ["", "action=approve&item=1", "action=approve&item=a:b:c"])
def test_a_malformed_selection_is_refused(mira, query):
    assert mira.get(f"/bulk/?{query}").status_code == 400
