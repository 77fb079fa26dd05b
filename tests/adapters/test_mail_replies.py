"""Threads, Markdown, inline pictures, senders and forwarded messages: from the payload to the bytes."""

import base64
import email
import email.policy
import hashlib
import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.mail import mime
from content import forwarded, markdown
from tests.adapters.contract import faults, send
from tests.fakes.resend import Resend

MAIL = {"to": ["hana@example.test"], "subject": "Re: Order"}
TEXT = MAIL | {"text": "It left."}
THREAD = [{"from": "Hana <hana@example.test>", "date": "Monday", "text": "Where is <it>?"}]
IDS = ["<a@example.test>", "<b@example.test>"]
LOGO = {"filename": "logo.png", "content_base64": "+/+/YQ==", "content_id": "logo"}
SENDERS = {"sender": "help@example.test", "senders": ["Billing <billing@pay.example.test>"]}
LINKS = ["mailto:stop@example.test", "https://example.test/stop?a=1,2"]


@pytest.fixture
def adapter(build):
    return build("smtp", host="127.0.0.1", **SENDERS)


def frozen(adapter, payload):
    return json.loads(adapter.accept(payload).freeze())


def written(adapter, payload):
    mail = adapter.thaw(adapter.accept(payload).freeze())
    return mime.message(mail, adapter.sender_of(mail), "id", datetime(2027, 1, 1, tzinfo=UTC))


def received(adapter, payload):
    return email.message_from_bytes(written(adapter, payload), policy=email.policy.default)


def forwarding(raw):
    file = {"filename": "old.eml", "content_type": "message/rfc822", "content_base64": base64.b64encode(raw).decode()}
    return TEXT | {"attachments": [file]}


STORED_BY_0_1_0 = (
    r'{"attachments":[{"content":"From: a@example.test\n\nHi","content_type":"application/octet-stream",'
    r'"filename":"old.eml"}],"bcc":["a@example.test"],"html":"<img src=\"cid:a\">","in_reply_to":"<a@example.test>",'
    r'"subject":"Zürich","text":"Hi\n","to":[]}'
)


def test_an_old_payload_freezes_as_before(adapter):
    assert adapter.thaw(STORED_BY_0_1_0).freeze() == STORED_BY_0_1_0


def test_an_old_payload_leaves_as_before(build):
    raw = written(build("smtp", host="127.0.0.1", sender="r@example.test"), STORED_BY_0_1_0)
    assert hashlib.sha256(raw).hexdigest() == "1d81ec2f2357579faf1d71d9cdb2c2296e0b13ec36c9f78f9815cee907ac53e6"


@pytest.mark.parametrize(
    ("loose", "clean"),
    [
        ({"references": "<a@example.test>\r\n\t<b@example.test>"}, {"references": IDS}),
        ({"references": "<a@example.test><b@example.test>"}, {"references": IDS}),
        ({"references": ["a@example.test, b@example.test"]}, {"references": IDS}),
        ({"list_unsubscribe": f"<{LINKS[0]}>, <{LINKS[1]}>"}, {"list_unsubscribe": LINKS}),
        ({"list_unsubscribe": ", ".join(LINKS)}, {"list_unsubscribe": LINKS}),
        ({"from": {"email": "BILLING@pay.example.test"}}, {"from": SENDERS["senders"][0]}),
        ({"thread": json.dumps(THREAD[0] | {"cc": None})}, {"thread": THREAD}),
        (dict.fromkeys(["from", "thread", "quote", "markdown", "references", "list_unsubscribe"]), {}),
        (dict.fromkeys(["from", "thread", "markdown", "references", "list_unsubscribe"], ""), {}),
        *(({"attachments": LOGO | {"content_id": id}}, {"attachments": [LOGO]}) for id in ("<logo>", "cid:logo")),
        *(
            ({"attachments": LOGO | {"content_base64": text}}, {"attachments": [LOGO]})
            for text in ("-_-_YQ==", "-_-_YQ", "data:image/png;base64,+/+/YQ==")
        ),
        ({"to": None, "bcc": "a@example.test"}, {"to": [], "bcc": ["a@example.test"]}),
    ],
)
def test_other_programs_spellings_give_the_same_mail(adapter, loose, clean):
    assert frozen(adapter, TEXT | loose) == frozen(adapter, TEXT | clean)


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"references": "<a@example.test> <b@exam"}, "references[1]"),
        ({"list_unsubscribe": "http://example.test/stop"}, "list_unsubscribe[0]"),
        ({"list_unsubscribe": "https://example.test/\r\nBcc: x@example.test"}, "list_unsubscribe[0]"),
        ({"from": "boss@example.test"}, "from"),
        ({"from": "The Boss <billing@pay.example.test>"}, "from"),
        ({"quote": True}, "quote"),
        ({"markdown": "Something else"}, "markdown"),
        ({"attachments": [LOGO, LOGO]}, "attachments[1].content_id"),
        ({"attachments": [LOGO | {"content_id": "a>\r\nX: y"}]}, "attachments[0].content_id"),
        ({"attachments": [LOGO | {"content_base64": "plain words"}]}, "attachments[0].content_base64"),
        (forwarding(b"Only words"), "attachments[0].content_base64"),
        (forwarding(b"From: a@example.test\n\n" + b"x" * 999), "attachments[0].content_base64"),
    ],
)
def test_what_is_doubtful_names_its_field(adapter, fields, path):
    assert path in faults(adapter, TEXT | fields)


def test_references_end_with_the_mail_that_is_answered(adapter):
    assert received(adapter, TEXT | {"references": IDS[:1], "in_reply_to": IDS[1]})["References"].split() == IDS


def test_a_long_thread_keeps_its_lines_short(adapter):
    raw = written(adapter, TEXT | {"references": [f"{n}@example.test" for n in range(400)]})
    assert max(map(len, raw.split(b"\r\n"))) <= 998


def test_the_thread_does_not_leave(adapter):
    assert written(adapter, TEXT | {"thread": THREAD}) == written(adapter, TEXT)


def test_the_thread_is_quoted_on_request(adapter):
    body = received(adapter, TEXT | {"thread": THREAD, "quote": True}).get_content()
    assert body == "It left.\n\nOn Monday, Hana <hana@example.test> wrote:\n> Where is <it>?\n"


def test_a_quotation_stays_text_inside_html(adapter):
    body = received(adapter, MAIL | {"html": "<body>Hi</body>", "thread": THREAD, "quote": True}).get_content()
    assert body.endswith("Where is &lt;it&gt;?</blockquote>\n</body>")


@pytest.mark.parametrize(("links", "post"), [(LINKS, "List-Unsubscribe=One-Click"), (LINKS[:1], None)])
def test_one_click_needs_an_https_address(adapter, links, post):
    assert received(adapter, TEXT | {"list_unsubscribe": links})["List-Unsubscribe-Post"] == post


def test_only_a_picture_that_the_html_shows_is_inline(adapter):
    files = [LOGO, LOGO | {"content_id": "other"}]
    message = received(adapter, MAIL | {"markdown": "![Logo](cid:logo)", "attachments": files})
    assert [(part.get_content_subtype(), part.get_content_disposition()) for part in message.walk()] == [
        *((kind, None) for kind in ("mixed", "alternative", "plain", "related", "html")),
        ("png", "inline"),
        ("png", "attachment"),
    ]


def test_markdown_becomes_plain_text():
    source = "# Hi\n\n**Total:** [pay](https://example.test)\nBye\n\n3. a\n   - b\n\n| x | y |\n|-|-|\n| 1 | 2 |"
    assert (
        markdown.render(source)[1] == "Hi\n\nTotal: pay (https://example.test)\nBye\n\n3. a\n   - b\n\nx | y\n1 | 2\n"
    )


def test_html_in_markdown_stays_text():
    assert markdown.render("<b>[a](javascript:x)")[0] == "<p>&lt;b&gt;[a](javascript:x)</p>\n"


@pytest.mark.parametrize(
    "source",
    [
        "> " * 30 + "a",
        "|a" * 300 + "\n" + "|-" * 300 + "\na" * 300,
        "[a] " * 2000 + "\n\n[a]: /" + "x" * 2000,
        "[a]: /x",
    ],
    ids=["deep", "table", "links", "empty"],
)
def test_markdown_that_would_swell_or_vanish_is_refused(adapter, source):
    assert list(faults(adapter, MAIL | {"markdown": source})) == ["markdown"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"*_`[]()!>|-#\n a", "<script>", "1. ", "~~", "```", "(cid:x)"])).map("".join))
def test_no_markdown_makes_a_script(source):
    with suppress(ValueError):
        assert "<script" not in markdown.render(source)[0]


def test_stored_markdown_is_not_rendered_again(adapter):
    stored = frozen(adapter, MAIL | {"markdown": "Hi"}) | {"html": "<p>As an older library wrote it</p>"}
    assert adapter.thaw(json.dumps(stored)).bodies["html"] == stored["html"]


def test_changed_markdown_replaces_the_stale_parts(adapter):
    edit = frozen(adapter, MAIL | {"markdown": "Pay 10"}) | {"markdown": "Pay 12"}
    assert frozen(adapter, edit) == frozen(adapter, MAIL | {"markdown": "Pay 12"})


@pytest.mark.parametrize("change", [{"html": "<p>Pay 12</p>"}, {"text": "Pay 12"}, {"markdown": ""}])
def test_an_edit_past_the_markdown_is_refused(adapter, change):
    assert list(faults(adapter, frozen(adapter, MAIL | {"markdown": "Pay 10"}) | change)) == ["markdown"]


def test_a_mail_of_sendoffs_own_can_be_forwarded_whole(adapter):
    inner = written(adapter, MAIL | {"markdown": "Hi", "attachments": [LOGO]})
    [attached] = received(adapter, forwarding(inner)).iter_attachments()
    assert [part.get_filename() for part in attached.get_content().iter_attachments()] == ["logo.png"]


def test_a_forwarded_message_is_not_encoded(adapter):
    raw = written(adapter, forwarding("From: a@example.test\n\nZürich\n".encode()))
    assert "From: a@example.test\r\n\r\nZürich\r\n".encode() in raw


def test_a_forwarded_message_is_readable(adapter):
    inner = written(adapter, MAIL | {"subject": "주간", "markdown": "Zürich", "attachments": [LOGO]})
    message, logo = adapter.preview(adapter.accept(forwarding(inner)), {}).attachments
    assert message.text.endswith("Subject: 주간\nDate: Fri, 01 Jan 2027 00:00:00 +0000\n\nZürich")
    assert logo.name == "old.eml › logo.png"


PIECES = [b"\n", b"\xff", b"Subject: =?x?b?Y?=", b"--b\n", b"Content-Type: multipart/mixed; boundary=b\n", b"<a href"]
PIECES += [b"Content-Type: text/html; charset=", b"idna", b"Content-Transfer-Encoding: base64\n", b"\xc3\xa9"]
PIECES += [b"Content-Disposition: a; filename*=x''%ff", b"Content-Type: message/rfc822\n", b"; name*0*=", b"; name*="]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join))
def test_any_forwarded_message_is_read_or_refused(rest):
    with suppress(ValueError):
        assert forwarded.read(b"From: a@example.test\n" + rest).text.startswith("From: a@example.test")


def test_smtp_sends_as_the_chosen_sender(build, mailbox):
    adapter = build("smtp", host="127.0.0.1", port=mailbox.port, security="none", **SENDERS)
    send(adapter, TEXT | {"from": "billing@pay.example.test"}, request_id="id")
    [arrived] = mailbox.about("Order")
    assert arrived.message["From"] == SENDERS["senders"][0]
    assert arrived.message["Message-ID"] == "<id@pay.example.test>"


def test_smtp_carries_a_forwarded_message_as_it_is(build, mailbox):
    adapter = build("smtp", host="127.0.0.1", port=mailbox.port, security="none", **SENDERS)
    send(adapter, forwarding("From: a@example.test\n\n.\n.Zürich\n".encode()))
    [attached] = mailbox.about("Order")[0].message.iter_attachments()
    assert attached.get_content().get_payload().split() == [".", ".Zürich"]


@pytest.fixture
def resend(build):
    with Resend() as fake:
        yield fake, build("resend", api_url=fake.url, api_key=fake.api_key, **SENDERS)


def test_resend_carries_a_reply(resend):
    fake, adapter = resend
    reply = {"markdown": "![](cid:logo)", "attachments": [LOGO], "thread": THREAD, "quote": True, "references": IDS}
    send(adapter, MAIL | reply | {"from": "billing@pay.example.test", "list_unsubscribe": LINKS}, request_id="id")
    [sent] = fake.emails
    assert sent["from"] == SENDERS["senders"][0]
    assert sent["attachments"][0]["content_id"] == "logo"
    assert sent["text"].endswith("> Where is <it>?\n")
    assert sent["headers"] == {
        "Message-ID": "<id@pay.example.test>",
        "References": " ".join(IDS),
        "List-Unsubscribe": f"<{LINKS[0]}>, <{LINKS[1]}>",
        "List-Unsubscribe-Post": "List-Unsubscribe=One-Click",
    }


@pytest.mark.parametrize(
    ("payload", "path"),
    [
        (forwarding(b"From: a@example.test\n\nHi"), "attachments[0].content_type"),
        (TEXT | {"to": [], "bcc": "a@example.test"}, "to"),
        (TEXT | {"from": "boss@example.test"}, "from"),
    ],
)
def test_resend_refuses_what_it_cannot_carry(resend, payload, path):
    assert list(faults(resend[1], payload)) == [path]
