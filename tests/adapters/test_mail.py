import email
import email.policy
import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from adapters import exact
from adapters.mail import mime
from adapters.mail.payload import Mail, mailbox
from content import intake
from tests.adapters.contract import faults

MAIL = {"to": ["hana@example.test"], "subject": "Weekly", "text": "Figures attached."}
TWO = ['"Seo, Mira" <mira@example.test>', "박도윤 <doyun@example.test>"]


@pytest.fixture
def adapter(build):
    return build("smtp", host="127.0.0.1", sender="sendoff@localhost")


@pytest.mark.parametrize(
    "to",
    [
        TWO,
        json.dumps(TWO),
        f"```json\n{json.dumps(TWO)}\n```",
        ", ".join(TWO),
        ["; ".join(TWO) + ";"],
        [' "Seo, Mira"<mira@EXAMPLE.test> ', '"박도윤" <mailto:doyun@example.test>'],
        [{"name": "Seo, Mira", "email": "mira@example.test"}, {"name": "박도윤", "address": "doyun@example.test"}],
    ],
)
def test_every_spelling_gives_the_same_recipients(adapter, to):
    assert json.loads(adapter.accept(MAIL | {"to": to, "cc": "", "bcc": None}).freeze()) == MAIL | {"to": TWO}


@pytest.mark.parametrize("address", ["o'hara+x@mail.example.test", "jörg@straße.example", "me@corp.local", "A.B@a.co"])
def test_unusual_addresses_are_kept_as_they_are(address):
    assert str(mailbox(address)) == address


@pytest.mark.parametrize(
    "to",
    [
        *("Mira <mira@example.test, joon@example.test", '"Mira <mira@example.test>', "mira@example.test>"),
        *("mira@example.test\nBcc: x@example.test", "Mi\rra <mira@example.test>", "mira@example.test\u2028"),
        *("mira@example.test joon@example.test", "mira@example.test <joon@example.test>", "Seo, Mira <m@example.test>"),
        *("<mira@example.test> <joon@example.test>", "Team: mira@example.test;", "mira@example.test (Mira)"),
        *("not an address", "mira@example", "mira@example.", "mira@10.0.0.1", "mi\u202era@example.test", "a..b@a.test"),
        *("=?utf-8?q?a=40b?=@example.test", '["mira@example.test", "jo', "", [], [7], [["mira@example.test"]]),
    ],
)
def test_a_doubtful_address_is_a_field_error(adapter, to):
    assert {path.partition("[")[0] for path in faults(adapter, MAIL | {"to": to})} == {"to"}


def test_recipients_are_limited_to_a_hundred_in_all(adapter):
    many = [f"p{n}@example.test" for n in range(100)]
    assert len(adapter.accept(MAIL | {"to": [], "bcc": many}).envelope) == 100
    assert "100" in faults(adapter, MAIL | {"bcc": many})["to"]
    assert "100" in faults(adapter, MAIL | {"to": ",".join(many * 1000)})["to"]


def test_all_faults_come_at_once(adapter):
    assert set(faults(adapter, {"to": ["a@example.test", "b"], "subject": "a\nb", "body": "x"})) == {
        "to[1]",
        "subject",
        "body",
        "text",
    }


@pytest.mark.parametrize(
    ("file", "field"),
    [
        ({"filename": "../a", "content": "x"}, "filename"),
        ({"filename": "a"}, "content"),
        ({"filename": "a", "content_base64": "YWJjZ"}, "content_base64"),
        ({"filename": "a", "content": "x", "content_base64": "eA=="}, "content_base64"),
        ({"filename": "a", "content": "x", "content_type": "text/plain\r\nBcc: x"}, "content_type"),
        ({"filename": "a", "content": "x", "content_type": "text/plain; name=b.exe"}, "content_type"),
        ({"filename": "a", "content": "한", "content_type": "text/plain; charset=euc-kr"}, "content_type"),
    ],
)
def test_a_bad_attachment_names_its_field(adapter, file, field):
    assert list(faults(adapter, MAIL | {"attachments": [file]})) == [f"attachments[0].{field}"]


PIECES = [*'ab ,;"\\<>().:한é😀\t', "=?utf-8?q?x?=", "%41", "'", "long-" * 9]
lines = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "a@b.test", "<c@d.test>", ", "]), max_size=8).map("".join))
def test_no_address_is_dropped_and_normalising_is_idempotent(written):
    with suppress(intake.Invalid):
        mail = intake.parse(Mail, MAIL | {"to": written})
        assert "".join(mail.to).count("@") == written.count("@")
        assert Mail.model_validate(exact.loads(mail.freeze())) == mail


@settings(derandomize=True, max_examples=100, deadline=None)
@given(subject=lines, name=lines, filename=lines, text=st.text("a. =\r\n한\u2028😀"))
def test_a_reader_gets_exactly_the_approved_text(subject, name, filename, text):
    to, file = {"name": name, "email": "a@b.test"}, {"filename": filename + ".txt", "content": text}
    try:
        mail = intake.parse(Mail, {"to": [to], "subject": subject, "text": text, "attachments": [file]})
    except intake.Invalid:
        assume(False)
    raw = mime.message(mail, mailbox("r@example.test"), "id", datetime.now(UTC))
    message = email.message_from_bytes(raw, policy=email.policy.default)
    [attached] = message.iter_attachments()
    assert raw.isascii() and max(map(len, raw.split(b"\r\n"))) <= 998
    assert (message["Subject"], message.get_body().get_content()) == (subject, text)
    assert [address.display_name for address in message["To"].addresses] == [mailbox(mail.to[0]).name]
    assert attached["Content-Disposition"].params["filename"] == mail.attachments[0].filename
    assert attached.get_payload(decode=True) == text.encode()
