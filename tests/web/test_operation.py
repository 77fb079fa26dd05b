import re

import pytest

from approvals import actions
from approvals.models import Decision
from ledger.models import Event
from tests.fakes.http import DROP
from tests.helpers import mail, post, smtp_channel
from tests.web.conftest import TOKEN, press, signed_in, unknown, url
from tests.world import refused


def test_the_page_shows_everything_that_will_leave(office, mira):
    text = "lorem ipsum " * 7500 + "\nPay to <b>DE89 3704</b> \u202e"
    files = [{"filename": "보고서.html", "content": "<script>1</script>"}]
    payload = mail(cc=["cc@example.test"], bcc=["bcc@example.test"], text=text, attachments=files)
    operation = office.submit("mail", payload, reason="Because.", sources=[{"name": "the CRM", "text": "row 17"}])
    html = mira.get(url(operation)).text
    expected = [
        "cc@example.test",
        "Bcc",
        "&lt;b&gt;DE89 3704",
        "⟦U+202E⟧",
        "Send to 3 recipients",
        "Because.",
        "row 17",
    ]
    assert [words for words in expected if words not in html] == []
    assert html.count("lorem") == 7500 and "\u202e" not in html
    download = mira.get(url(operation, "versions/1/attachments/0/"))
    assert download.content == b"<script>1</script>" and download["Content-Disposition"].startswith("attachment")
    assert download["Content-Type"] == "application/octet-stream"


def test_a_get_never_decides(office, mira, client):
    operation = office.submit("mail", mail())
    query = {"action": "approve", "version": 1, "item": f"{operation.id}:1:0", "offered": f"{operation.id}:1:0"}
    for path in (url(operation), url(operation, "edit/"), url(operation, "next/"), "/bulk/"):
        assert mira.get(path, query).status_code in (200, 302) and mira.head(path, query).status_code in (200, 302)
    assert office.kinds(operation) == ["operation.submitted"]


@pytest.mark.parametrize("rest", ["", "edit/", "pulse/", "versions/1/html/", "versions/1/attachments/0/"])
def test_outsiders_get_no_part_of_an_operation(office, client, mailbox, rest):
    office.configure(smtp_channel(mailbox), '[[policies]]\nreviewers = "legal"')
    operation = office.submit("mail", mail(html="<p>Hi", attachments=[{"filename": "a.txt", "content": "a"}]))
    assert client.get(url(operation, rest))["Location"].startswith("/accounts/login/")
    assert signed_in(office.add_person("olli")).get(url(operation, rest)).status_code == 404
    assert signed_in(office.add_person("lee", groups=["legal"])).get(url(operation, rest)).status_code == 200


def test_a_decision_opens_the_next_one_under_the_same_filter(office, mira):
    first, _, second, third = (
        office.submit(c, p) for c, p in [("crm", post("a")), ("mail", mail()), ("crm", post("b")), ("crm", post("c"))]
    )
    assert press(mira, second, "approve", "?channel=crm")["Location"] == url(first, "?channel=crm")
    assert press(mira, first, "reject", "?channel=crm")["Location"] == url(third, "?channel=crm")
    assert press(mira, third, "request_changes", "?channel=crm", comment="A\r\nB")["Location"] == "/?channel=crm"
    assert [office.get(op).state for op in (first, second, third)] == ["rejected", "approved", "changes_requested"]
    assert office.get(third).comment == "A\nB"
    assert press(mira, second, "revoke")["Location"] == url(second) and office.get(second).state == "pending"


def test_a_page_of_something_cancelled_says_so_and_keeps_the_comment(office, mira):
    operation = office.submit("mail", mail())
    actions.cancel(office.agent, operation.id)
    response = press(mira, operation, "approve", comment="Looks right to me")
    assert response.status_code == 409 and "cancelled by reporter" in response.text
    assert "Looks right to me" in response.text and 'value="approve"' not in response.text


def test_the_page_names_the_rule_the_deciders_and_a_quorum_that_cannot_be_met(office, mira):
    ana, operation = office.add_person("ana", groups=["finance"]), office.submit("refunds", post())
    html = mira.get(url(operation)).text
    assert all(words in html for words in ("Refunds", "2 of finance", "ana@example.test", "only 1 can approve"))
    assert 'value="approve"' not in html and 'value="reject"' in html
    assert "Nobody can satisfy Refunds" in mira.get("/").text
    assert "After yours, it needs 1 more approval" in signed_in(ana).get(url(operation)).text
    assert press(mira, operation, "approve").status_code == 403


def test_the_fallback_and_the_wait_are_shown_beforehand(office, mira, mailbox):
    office.configure(smtp_channel(mailbox, 'fallback = "spare"'), smtp_channel(mailbox, name="spare"))
    later = office.submit("mail", mail("Thanks"), after=str(office.submit("mail", mail("The refund")).id))
    for html in (mira.get(url(later)).text, mira.get(f"/bulk/?action=approve&item={later.id}:1:0").text):
        assert "may go through <b>spare</b>" in html and "It waits until" in html and "The refund" in html


def test_an_operation_stays_readable_when_its_channel_is_gone(office, mira):
    operation = office.submit("mail", mail("Still here"))
    office.configure("")
    html = mira.get(url(operation)).text
    assert "Figures attached." in html and "has been removed" in html
    assert mira.get(url(operation, "edit/"))["Location"] == url(operation)


def test_a_secret_is_masked_everywhere_until_an_eligible_reviewer_reveals_it(office, mira):
    ana = office.add_person("ana", groups=["finance"])
    about = {"title": TOKEN, "reason": TOKEN, "warnings": [TOKEN], "sources": [{"name": TOKEN, "text": TOKEN}]}
    operation = office.submit("refunds", post(json={"a": 1}), key=TOKEN, run=TOKEN, **about)
    operation = office.revise(operation, post(json={"a": TOKEN}))
    hers = signed_in(ana)
    paths = ["/", "/all/", url(operation), url(operation, "edit/"), f"/bulk/?action=approve&item={operation.id}:2:0"]
    assert [path for path in paths if TOKEN in hers.get(path).text] == []
    [mask] = hers.get(url(operation)).context["shown"].masks
    refused = press(mira, operation, "", reveal=mask)
    assert refused.status_code == 403 and TOKEN not in refused.text
    assert press(hers, operation, "", reveal="[masked-000000000000]").status_code == 404
    shown = press(hers, operation, "", reveal=mask, comment="Half a thought").text
    assert (
        shown.count(TOKEN) == 1
        and "Half a thought" in shown
        and "no-store" in hers.get(url(operation))["Cache-Control"]
    )
    [event] = Event.objects.filter(kind="secret.revealed")
    assert event.actor == ana.actor and TOKEN not in event.data
    assert TOKEN not in press(hers, operation, "approve", comment=TOKEN).text + hers.get(url(operation)).text


def test_a_reviewer_sees_the_evidence_and_only_an_admin_settles(office, mira):
    operation, olli = unknown(office), signed_in(office.add_person("olli"))
    html = olli.get(url(operation)).text
    assert operation.request_id in html and "delivered twice" in html and 'name="resolution"' not in html
    assert press(olli, operation, "resolve", resolution="delivered", comment="Saw it").status_code == 403
    assert press(mira, operation, "resolve", resolution="delivered", comment=" ").status_code == 422
    press(mira, operation, "resolve", resolution="not_delivered", comment="Not in the log")
    assert "Not in the log" in mira.get(url(operation)).text
    press(mira, office.get(operation), "dismiss")
    assert office.get(operation).state == "cancelled"


def test_a_failure_can_be_resent_but_not_twice_from_one_page(office, mira, receiver):
    receiver.script("/v1/call", 403)
    failed = office.reaches(office.approved("crm", post()), "failed")
    assert press(mira, failed, "resolve", resolution="resend", comment="New key").status_code == 302
    office.reaches(failed, "failed")
    assert press(mira, failed, "resolve", resolution="resend", comment="New key").status_code == 409
    assert len(receiver.to("/call")) == 2


def test_an_approve_from_before_the_send_is_no_vote_to_resend(office, receiver):
    receiver.script("/v1/call", DROP, 200)
    ana, ben, cho = (office.add_person(name, groups=["finance"]) for name in ("ana", "ben", "cho"))
    old_page = office.submit("refunds", post())
    office.decide(office.decide(old_page, by=ana), by=ben)
    asked = office.resolve(office.reaches(old_page, "unknown"), "resend")
    assert press(signed_in(cho), old_page, "approve").status_code == 409
    item = f"{asked.id}:1:0"
    assert signed_in(cho).post("/bulk/", {"action": "approve", "item": item, "offered": item}).status_code == 409
    assert not Decision.objects.filter(person=cho.who).exists()
    for voter in (ana, cho):
        assert "Send it again?" in signed_in(voter).get(url(asked)).text
        press(signed_in(voter), asked, "approve")
    office.reaches(asked, "sent")


def test_the_page_shows_text_that_attributes_and_styles_hold(office, mira):
    html = '<style>@media (max-width:400px){p::after{content:"Pay 900"}}</style><p title="by Friday">Hi</p><svg/>'
    page = mira.get(url(office.submit("mail", mail(html=html)))).text.partition("HTML source")[0]
    assert all(words in page for words in ("Pay 900", "by Friday", "which only its source shows"))


def test_edit_does_not_open_a_version_that_the_page_did_not_show(office, mira):
    operation = office.submit("mail", mail(attachments=[{"filename": "iban.txt", "content": "DE02"}]))
    link = re.search(r'href="([^"]+)" data-key="e"', mira.get(url(operation)).text)[1]
    assert "Save, approve and send" in mira.get(link).text
    office.revise(operation, mail(attachments=[{"filename": "iban.txt", "content": "RU77"}]))
    page = mira.get(link, follow=True).text
    assert "Save, approve and send" not in page and "What changed since version 1" in page


def test_a_faulty_edit_keeps_what_was_typed(office, mira):
    operation = office.submit("mail", mail())
    typed = {"payload.to": "hana@example.test\r\nnot an address", "payload.text": "My long rewrite"}
    response = press(mira, operation, "approve", "edit/", comment="My note", **typed)
    assert response.status_code == 422 and office.get(operation).version == 1
    assert all(words in response.text for words in ("Item 2 is not one mail address", "My long rewrite", "My note"))


def test_a_stale_edit_is_laid_over_the_new_version(office, mira):
    operation = office.submit("crm", post(json={"a": "one", "b": "two"}))
    office.revise(operation, post("moved", json={"a": "one"}))
    typed = {"payload.path": "/call", "payload.json.a": "mine", "payload.json.b": "orphan"}
    response = press(mira, operation, "approve", "edit/", **typed)
    assert response.status_code == 409 and office.get(operation).state == "pending"
    assert all(words in response.text for words in ('value="/moved"', 'value="mine"', "orphan", "since version 1"))


def test_editing_one_part_of_a_mail_asks_before_it_is_sent(office, mira):
    operation = office.submit("mail", mail(text="Pay 100", html="<p>Pay 100</p>"))
    saved = press(mira, operation, "approve", "edit/", **{"payload.text": "Pay 10"})
    assert "but not the HTML" in mira.get(saved["Location"]).text
    assert office.get(operation).state == "pending"
    press(mira, office.get(operation), "approve")
    assert office.get(operation).state == "approved"


@pytest.mark.parametrize(
    "fields", [{}, {"action": "x", "version": "9" * 30}, {"action": "reject", "version": "1", "comment": "\0"}]
)
def test_a_malformed_form_changes_nothing(office, mira, fields):
    operation = office.submit("mail", mail())
    for path in (url(operation), url(operation, "edit/")):
        assert 400 <= mira.post(path, fields).status_code < 500
    assert office.kinds(operation) == ["operation.submitted"]


@pytest.mark.parametrize(
    "html",
    ["<div>" * 600, "<p " + " ".join(f"a{n}" for n in range(200)) + ">", "&" * 500_000],
    ids=["deep", "wide", "escapes"],
)
def test_html_that_would_take_too_long_to_draw_is_shown_as_source(office, mira, html):
    operation = office.submit("mail", mail(html=f"{html} the last words"))
    assert "too intricate" in mira.get(url(operation, "versions/1/html/")).text
    assert "the last words" in mira.get(url(operation)).text


def test_the_poll_notices_that_an_unknown_send_was_cancelled(office, mira):
    operation = unknown(office)
    before = mira.get(url(operation, "pulse/")).json()
    refused(actions.cancel, office.agent, operation.id)
    assert mira.get(url(operation, "pulse/")).json() != before
