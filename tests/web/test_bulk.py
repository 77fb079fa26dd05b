import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals import actions
from approvals.explanations import what_happened
from approvals.web.selection import Seen
from ledger.reasons import Code, reason
from tests.fakes.http import DROP
from tests.helpers import http_channel, mail, post
from tests.web.conftest import signed_in, unknown, words_of
from tests.world import refused


def items(*operations):
    return [f"{op.id}:{op.version}:{op.attempts}" for op in operations]


def confirm(client, action, *operations, **fields):
    form = {"action": action, "item": items(*operations), "offered": items(*operations)}
    marks = {f"seen:{operation.id}": actions.review_mark(operation) for operation in operations}
    return client.post("/bulk/", form | marks | fields)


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


def as_drawn(response):
    """The fields that a browser would send from a bulk page, with its ticks as they are."""
    items = response.context["items"]
    fields = {"action": response.context["action"], "offered": [str(Seen.of(item.operation)) for item in items]}
    fields |= {f"seen:{item.operation.id}": item.review_mark for item in items if item.review_mark}
    return fields | {item.box.box_name: "on" for item in items if item.ticked}


def opened(client, action, *operations):
    return client.get("/bulk/", {"action": action, "item": items(*operations)})


@pytest.mark.parametrize(
    ("action", "resolution", "said"),
    [
        ("approve", "", "Approved 1"),
        ("reject", "", "Rejected 1"),
        ("settle", "delivered", "Settled 1"),
        ("settle", "resend", "Settled 1"),
    ],
)
def test_a_form_that_arrives_twice_says_its_result_once(office, mira, action, resolution, said):
    operation = unknown(office) if resolution else office.submit("mail", mail())
    form = as_drawn(opened(mira, action, operation)) | {"comment": "Checked", "resolution": resolution}
    mira.post("/bulk/", form)
    second = mira.post("/bulk/", form, follow=True)
    assert second.text.count(said) == 1
    assert "did not change" not in second.text


def test_what_is_revoked_after_the_page_was_drawn_is_not_resent(office, mira):
    revoked, other = unknown(office, "A"), unknown(office, "B")
    note = {"comment": "Lost", "resolution": "resend"}
    form = as_drawn(opened(mira, "settle", revoked, other))
    refused(office.decide, revoked, "revoke")
    response = mira.post("/bulk/", form | note)
    assert "revoked the approval" in response.text
    assert [office.get(op).state for op in (revoked, other)] == ["unknown", "approved"]
    [item] = response.context["items"]
    assert not item.ticked
    mira.post("/bulk/", as_drawn(response) | note | {item.box.box_name: "on"})
    assert office.get(revoked).state == "approved"


def test_a_cancelled_send_stays_flagged_once_it_is_known_to_have_failed(office, mira):
    operation = unknown(office)
    refused(actions.cancel, office.agent, operation.id)
    failed = office.resolve(office.get(operation), "not_delivered")
    assert "It was cancelled" in mira.get("/failed/").text
    assert not opened(mira, "resend", failed).context["items"][0].ticked


def test_running_out_of_attempts_is_no_reason_to_leave_one_out(office, mira):
    operation = unknown(office)
    office.tamper(operation, retry_blocked=reason(Code.ATTEMPT_LIMIT, attempts=3))
    assert opened(mira, "settle", operation).context["items"][0].ticked


def test_what_is_possibly_sent_is_marked_in_every_list_and_starts_unticked(office, mira):
    failed = office.reaches(office.approved("mail", mail(to=["gone@example.test"])), "failed")
    marked = {"approve": office.submit("mail", mail("Waiting")), "settle": unknown(office), "resend": failed}
    for operation in marked.values():
        office.tamper(operation, restored_at=operation.created_at)
    lists = ("/", "/unknown/", "/failed/", "/all/")
    assert [mira.get(path).text.count(">Possibly sent<") for path in lists] == [1, 1, 1, 3]
    for action, operation in marked.items():
        assert not opened(mira, action, operation).context["items"][0].ticked


def test_a_warning_that_came_after_the_page_stops_the_approval(office, mira):
    operation = office.submit("mail", mail())
    form = as_drawn(opened(mira, "approve", operation))
    office.tamper(operation, warnings=["The figures are a guess."])
    assert "The figures are a guess." in mira.post("/bulk/", form).text
    assert office.get(operation).state == "pending"


def test_a_revision_is_shown_with_what_changed(office, mira):
    operation = office.revise(office.submit("mail", mail(text="Pay 100.")), mail(text="Pay 900."))
    assert "<ins>900" in opened(mira, "approve", operation).text


def test_a_missing_note_keeps_every_item_and_its_tick(office, mira):
    first, second = unknown(office, "A"), unknown(office, "B")
    response = mira.post("/bulk/", {"action": "settle", "offered": items(first, second), "item": items(second)})
    assert [item.ticked for item in response.context["items"]] == [False, True]


def test_no_list_says_sent_of_what_failed_after_sending(office, mira):
    sent = office.reaches(office.approved("mail", mail()), "sent")
    for needs_attention_since in (sent.created_at, None):
        office.tamper(sent, receipt=sent.receipt | {"failed": True}, needs_attention_since=needs_attention_since)
        for path in ("/all/", "/done/", "/failed/"):
            assert not re.search(r">\s*Sent", mira.get(path).text)
        assert "now: sent" not in opened(mira, "resend", sent).text


def test_the_approval_page_shows_the_latest_comment(office, mira):
    ana, ben = (office.add_person(name, groups=["finance"]) for name in ("ana", "ben"))
    operation = office.decide(office.submit("refunds", post()), by=ana, comment="Only half of it is due")
    assert "Only half of it is due" in opened(signed_in(ben), "approve", operation).text


def test_the_approval_page_says_why_an_edit_was_held(office, mira):
    operation = office.submit("mail", mail())
    held = office.decide(operation, payload=mail(bcc=["new@example.test"]))
    assert held.state == "pending"
    assert what_happened(held) in words_of(opened(mira, "approve", held))


def test_the_approval_page_says_that_the_configuration_has_changed(office, mira, receiver):
    operation = office.submit("crm", post())
    office.configure(f'[channels.crm]\nadapter = "http"\nbase_url = "{receiver.url}/v2"\n')
    assert "The configuration has changed" in opened(mira, "approve", operation).text


def test_the_filters_of_the_list_outlast_a_bulk_action(office, mira):
    operation = office.submit("mail", mail())
    assert '<input type="hidden" name="channel" value="mail">' in mira.get("/", {"channel": "mail"}).text
    page = mira.get("/bulk/", {"action": "reject", "item": items(operation), "channel": "mail"})
    assert 'href="/?channel=mail"' in page.text
    form = {"action": "reject", "item": items(operation), "offered": items(operation)}
    assert mira.post(page.context["here"], form)["Location"] == "/?channel=mail"


def test_the_filters_of_the_unknown_tab_lead_to_the_bulk_page(office, mira):
    operation = unknown(office)
    assert 'action="/bulk/?channel=mail"' in mira.get("/unknown/", {"channel": "mail"}).text
    page = mira.post("/bulk/?channel=mail", {"action": "settle", "item": items(operation)}, follow=True)
    assert page.context["back"] == "/unknown/?channel=mail"


@pytest.mark.database
def test_approving_many_takes_no_more_queries_than_approving_two(office, mira, django_assert_num_queries):
    mails = [mail(f"Report {n}", to=[f"client{n % 10}@elsewhere.test"]) for n in range(20)]
    chosen = [office.submit("mail", payload, run="reports") for payload in mails]
    with CaptureQueriesContext(connection) as for_two:
        mira.get("/bulk/", {"action": "approve", "item": items(*chosen[:2])})
    with django_assert_num_queries(len(for_two)):
        mira.get("/bulk/", {"action": "approve", "item": items(*chosen)})


@pytest.mark.database
def test_each_of_many_is_flagged_as_on_its_own_page(office, mira):
    office.reaches(office.approved("mail", mail("Earlier", to=["known@elsewhere.test"])), "sent")
    addresses = ["known@elsewhere.test", "new@elsewhere.test", "new@elsewhere.test", "a@examp1e.test"]
    chosen = [office.submit("mail", mail(f"Report {n}", to=[to])) for n, to in enumerate(addresses)]
    for item in mira.get("/bulk/", {"action": "approve", "item": items(*chosen)}).context["items"]:
        alone = mira.get(f"/operations/{item.operation.id}/").context
        assert item.shown.parties == alone["shown"].parties
        assert [(f.code, f.other) for f in item.shown.flags] == [(f.code, f.other) for f in alone["shown"].flags]
        assert item.review_mark == alone["seen"]


def test_the_choices_for_a_command_say_that_it_ran(office, mira):
    command = office.approved("tools", {"tool": "shell", "arguments": {"command": "make release"}})
    office.tamper(command, state="unknown", next_attempt_at=None)
    one = mira.get(f"/operations/{command.id}/").context["evidence"].choices
    many = mira.get("/bulk/", {"action": "settle", "item": items(command)}).context["choices"]
    assert [choice.label for choice in one[:3]] == ["It ran", "It did not run", "Run it again"]
    assert not re.search("arriv|deliver", " ".join(f"{choice.effect} {choice.risk}" for choice in one))
    assert many == one
