import base64
import smtplib
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.mail.bounces import parse
from adapters.outcome import Bounce
from tests.bounces.reports import EXCHANGE, GMAIL, ID, forwarded, out_of_office, recipient, report
from tests.helpers import until

GONE = report(recipient("gone@example.test"))


def found(raw):
    return [(bounce.address, bounce.status) for bounce in parse(raw)]


def reports_of(postfix, *recipients, count=1, body="Hello.", options=()):
    id = f"<{uuid4()}@example.test>"
    with smtplib.SMTP("127.0.0.1", postfix.port, "example.test") as smtp:
        smtp.sendmail("support@example.test", recipients, f"Message-ID: {id}\r\n\r\n{body}", options)
    until(lambda: len(postfix.mail_for("support", id)) >= count, "the report")
    return id, postfix.mail_for("support", id)


def test_postfix_reports_an_unknown_user(postfix):
    id, [raw] = reports_of(postfix, "hana@example.test", "gone@example.test")
    assert parse(raw) == [Bounce("gone@example.test", "5.1.1", 'unknown user: "gone@example.test"', (id,))]


def test_postfix_reports_several_recipients_at_once(postfix):
    _, [raw] = reports_of(postfix, "full@example.test", "ana@elsewhere.test")
    assert sorted(found(raw)) == [("ana@elsewhere.test", "5.1.2"), ("full@example.test", "5.2.2")]


def test_postfix_names_the_alias_that_was_written_to(postfix):
    _, [raw] = reports_of(postfix, "alias@example.test")
    assert ("alias@example.test", "5.1.1") in found(raw)


def test_postfix_returns_only_the_headers_of_a_large_mail(postfix):
    id, [raw] = reports_of(postfix, "gone@example.test", body="Hello.\r\n" * 50_000)
    assert parse(raw)[0].message_ids == (id,)


def test_postfix_reports_an_international_address(postfix):
    _, [raw] = reports_of(postfix, "zoë@example.test", options=["SMTPUTF8"])
    assert found(raw) == [("zoë@example.test", "5.1.1")]


@pytest.mark.slow
def test_a_delay_is_no_failure_until_postfix_gives_up(postfix):
    _, reports = reports_of(postfix, "slow@example.test", count=2)
    assert [found(raw) for raw in reports] == [[], [("slow@example.test", "4.4.1")]]


def test_exchange():
    reason = "550 5.1.10 RESOLVER.ADR.RecipientNotFound; Recipient not found"
    assert parse(EXCHANGE) == [Bounce("gone@example.test", "5.1.10", reason, (ID,))]


def test_gmail_keeps_the_id_that_it_replaced():
    assert parse(GMAIL)[0].message_ids == ("<CAF+replaced@mail.example.test>", ID)


def test_an_encoded_international_report():
    fields = "Reporting-MTA: dns; mx\n\nFinal-Recipient: utf-8; zo\\x{EB}@bücher.test\nAction: failed\nStatus: 5.1.1\n"
    part = b"Content-Type: message/global-delivery-status\nContent-Transfer-Encoding: base64\n\n"
    head = f"Content-Type: multipart/report; boundary=b\nIn-Reply-To: {ID}\n\n--b\n".encode()
    assert found(head + part + base64.encodebytes(fields.encode()) + b"--b--\n") == [("zoë@bücher.test", "5.1.1")]


@pytest.mark.parametrize(
    "raw",
    [
        out_of_office(),
        forwarded(GONE),
        b"Subject: Fwd\r\n\r\n" + GONE,
        GONE.replace(b"message/delivery-status", b"message/disposition-notification"),
        *(report(recipient("hana@example.test", action=action)) for action in ("delayed", "delivered", "relayed")),
    ],
    ids=["away", "forwarded", "quoted", "read", "delayed", "delivered", "relayed"],
)
def test_what_reports_no_failure(raw):
    assert parse(raw) == []


def test_the_mail_that_the_returned_one_answers_is_not_blamed():
    raw = report(recipient("gone@example.test"), message_id="<theirs@example.test>", returned=f"In-Reply-To: {ID}")
    assert parse(raw)[0].message_ids == ("<theirs@example.test>",)


def test_a_returned_mail_may_be_nested_without_end():
    nested = "Content-Type: message/rfc822\n\n" * 5000
    assert found(report(recipient("gone@example.test"), returned=nested)) == [("gone@example.test", "5.1.1")]


ADDRESSES = st.from_regex(r"[a-z][a-z0-9+._-]{0,12}@[a-z]{1,8}\.test", fullmatch=True)
STATUSES = st.from_regex(r"[45]\.[0-7]\.[0-9]{1,3}", fullmatch=True)
ACTIONS = st.sampled_from(["failed", "Failed", "FAILED (gave up)", "delayed", "delivered", "expanded"])
PIECES = [b"\n", b"\n\n", b"--b\n", b"\xff", b"*=", b"*0*=x''%", b'"', b";", b"\\x{D800}", b"utf-8;", b"\x00", b"\r"]


@given(st.lists(st.tuples(ADDRESSES, STATUSES, ACTIONS), max_size=6), st.sampled_from([b"\n", b"\r\n"]))
def test_exactly_the_failures_are_found(entries, line_end):
    raw = report(*(recipient(*entry) for entry in entries)).replace(b"\r\n", line_end)
    assert found(raw) == [(address, status) for address, status, action in entries if action[0] in "fF"]


@given(st.sampled_from([GONE, EXCHANGE, GMAIL]), st.data())
def test_a_damaged_report_gives_nothing_but_storable_text(raw, data):
    for _ in range(data.draw(st.integers(1, 8))):
        at, cut = data.draw(st.integers(0, len(raw))), data.draw(st.integers(0, 10))
        raw = raw[:at] + data.draw(st.sampled_from(PIECES) | st.binary(max_size=8)) + raw[at + cut :]
    for bounce in parse(raw):
        assert "".join([bounce.address, bounce.reason, *bounce.message_ids]).encode()


@pytest.mark.parametrize("raw", [GONE, EXCHANGE, GMAIL], ids=["plain", "exchange", "gmail"])
def test_a_report_that_is_cut_short_blames_nobody_else(raw):
    blamed = {bounce.address for end in range(len(raw)) for bounce in parse(raw[:end]) if ID in bounce.message_ids}
    assert "gone@example.test" in blamed and all("gone@example.test".startswith(each) for each in blamed)
