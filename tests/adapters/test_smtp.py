import base64
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from pydantic import ValidationError

from adapters.outcome import Presence, Verdict
from content import masking
from tests.adapters.contract import SHORT, RemoteContract, Rig, parcel, send
from tests.fakes.imap import SentBox
from tests.fakes.smtp import DROP, HANG, OVER_QUOTA, TOO_MANY_CONNECTIONS, MailServer, Trickle

LOGIN = ("reports", 'plüm "orbit" 41')
CREDENTIALS = dict(zip(("username", "password"), LOGIN, strict=True))
MAIL = {"to": ["hana@example.test"], "subject": "Weekly", "text": "Figures attached."}


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def server(running):
    return running(MailServer())


@pytest.fixture
def channel(build):
    usual = {"host": "127.0.0.1", "security": "none", "sender": "Reports <reports@example.test>"}
    return lambda server, **keys: build("smtp", **usual | {"port": server.port} | keys)


def imap(box, **keys):
    return {"host": "127.0.0.1", "port": box.port, "security": "none"} | keys


class TestContract(RemoteContract):
    @pytest.fixture
    def rig(self, channel, running, certificates, dead_port):
        server = running(MailServer(starttls=certificates.server, login=LOGIN))
        box = running(SentBox(server.mails, LOGIN, tls=certificates.server))
        keys = {"security": "starttls", "ca_file": certificates.ca_file, "lookup": imap(box, security="tls")}
        extras = {"cc": "joon@example.test", "bcc": "audit@example.test", "reply_to": "desk@example.test"}
        extras |= {"html": "<p>Hi</p>", "in_reply_to": "a1@example.test"}
        return Rig(
            channel(server, **keys, **CREDENTIALS),
            lambda marker: (
                MAIL | extras | {"subject": marker, "attachments": [{"filename": "q.csv", "content": "1,2"}]}
            ),
            shown=[*extras.values(), "hana@example.test", "reports@example.test", "Figures", "q.csv", "1,2"],
            secrets=["orbit"],
            arrivals=lambda marker: len(server.about(marker)),
            lose_reply=lambda: server.script("DOT", DROP),
            hang=lambda: server.script("DOT", HANG),
            unreachable=channel(server, port=dead_port),
            unauthorised=channel(server, **keys, username=LOGIN[0], password="wrong"),
        )


def test_a_mail_arrives_as_approved(channel, server):
    text, picture = "매출 +4%\r\n.\n..dots \nFrom here\n" + "x" * 5000, bytes(range(256))
    mail = {
        "to": '"Seo, Mira" <mira@example.test>, 박도윤 <doyun@straße.example>',
        "cc": [],
        "bcc": ["audit@example.test", "mira@EXAMPLE.test"],
        "in_reply_to": "a1@example.test",
        "subject": "주간 보고서",
        "text": text,
        "html": "<p>매출</p>",
        "attachments": [{"filename": "표 1.png", "content_base64": base64.b64encode(picture).decode()}],
    }
    outcome = send(channel(server), mail, request_id="id-1")
    [sent] = server.mails
    assert (outcome.verdict, outcome.remote_id) == (Verdict.DONE, "Q00001")
    assert sent.recipients == ["mira@example.test", "doyun@xn--strae-oqa.example", "audit@example.test"]
    assert [to.display_name for to in sent.message["To"].addresses] == ["Seo, Mira", "박도윤"]
    assert "Cc" not in sent.message and b"audit" not in sent.raw
    assert (sent.message["Message-ID"], sent.message["In-Reply-To"]) == ("<id-1@example.test>", "<a1@example.test>")
    assert (sent.subject, sent.text) == ("주간 보고서", text)
    assert sent.message.get_body(("html",)).get_content() == "<p>매출</p>"
    [file] = sent.message.iter_attachments()
    assert (file.get_filename(), file.get_content_type(), file.get_content()) == ("표 1.png", "image/png", picture)


@pytest.mark.parametrize("role", ["to", "bcc"])
def test_an_international_mailbox_needs_smtputf8(channel, server, running, role):
    mail = MAIL | {role: "jörg@example.test"}
    assert send(channel(server), mail).verdict is Verdict.DONE
    assert "jörg@example.test" in server.mails[0].recipients and "SMTPUTF8" in server.mails[0].options
    old = running(MailServer(enable_SMTPUTF8=False))
    assert (send(channel(old), mail).verdict, old.mails) == (Verdict.INVALID, [])


def test_one_refused_recipient_stops_the_mail_for_all(channel, server):
    outcome = send(channel(server), MAIL | {"cc": "gone@example.test", "bcc": "gone@other.test"})
    assert (outcome.verdict, server.mails) == (Verdict.INVALID, [])
    assert "gone@example.test, gone@other.test" in outcome.detail and "no such user" in outcome.reply


@pytest.mark.parametrize(
    ("step", "answer", "verdict", "kept"),
    [
        *((step, DROP, Verdict.UNREACHABLE, 0) for step in ("CONNECT", "MAIL", "RCPT", "DATA")),
        *((step, "451 4.3.0 later", Verdict.UNREACHABLE, 0) for step in ("CONNECT", "MAIL", "RCPT", "DATA", "DOT")),
        ("CONNECT", "554 no service", Verdict.DENIED, 0),
        ("MAIL", "553 5.7.1 not your address", Verdict.DENIED, 0),
        ("MAIL", "552 5.3.4 too big", Verdict.INVALID, 0),
        ("MAIL", "421 4.7.0 rate limit exceeded", Verdict.RATE_LIMITED, 0),
        ("RCPT", "554 5.7.1 Relay access denied", Verdict.DENIED, 0),
        ("RCPT", "550 5.7.1 blocked by policy", Verdict.BLOCKED, 0),
        ("DATA", "250 not what was asked", Verdict.UNREACHABLE, 0),
        ("DOT", "552 5.3.4 too big", Verdict.INVALID, 0),
        ("DOT", "554 5.7.1 spam", Verdict.BLOCKED, 0),
        ("DOT", DROP, Verdict.UNKNOWN, 1),
        ("DOT", "garbled", Verdict.UNKNOWN, 1),
        ("DOT", "45", Verdict.UNKNOWN, 1),
        pytest.param("DOT", "250 " + "x" * 9000, Verdict.UNKNOWN, 1, id="overlong"),
        ("DOT", Trickle("250-" + "x" * 4000, pace=0), Verdict.UNKNOWN, 1),
        *(("QUIT", answer, Verdict.DONE, 1) for answer in ("421 going down", DROP, HANG)),
    ],
)
def test_each_failure_has_its_class(channel, server, step, answer, verdict, kept):
    server.script(step, answer)
    assert (send(channel(server), MAIL).verdict, len(server.mails)) == (verdict, kept)


REFUSALS = {
    Verdict.RATE_LIMITED: [
        TOO_MANY_CONNECTIONS,
        "432 4.3.2 STOREDRV.ClientSubmit; sender thread limit exceeded",
        "421 4.7.0 Try again later, closing connection",
        "421 4.4.2 Message submission rate for this client has exceeded the configured limit",
        "421 Too many concurrent SMTP connections",
        "451 4.7.500 Server busy",
        "454 Throttling failure: Maximum sending rate exceeded",
        "550 Too many requests, slow down",
    ],
    Verdict.OVER_QUOTA: [
        OVER_QUOTA,
        "550 5.4.5 Daily user sending limit exceeded",
        "550 5.4.5 Limite atteinte",
        "454 Throttling failure: Daily message quota exceeded",
        "552 Hourly sending quota exceeded",
        "550 5.7.0 Daily SMTP relay limit exceeded for user",
        "550 5.7.233 Your message can't be sent because your tenant exceeded its daily limit",
    ],
    Verdict.DENIED: [
        "554 5.2.252 SendAsDenied; reports@example.test not allowed to send as desk@example.test",
        "554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException.MapiExceptionSendAsDenied",
        "550 5.7.60 SMTP; Client does not have permissions to send as this sender",
        "550 5.1.8 Access denied, bad outbound sender",
        "550 5.7.30 Basic authentication is not supported for Client Submission",
        "550 The from address does not match a verified Sender Identity",
        "553 5.7.1 <reports@example.test>: Sender address rejected: not owned by user desk",
        "554 Message rejected: Email address is not verified",
    ],
    Verdict.UNREACHABLE: [
        "451 4.3.0 Try again later",
        "421 4.3.2 Service shutting down",
        "450 4.7.1 Greylisted",
        "452 4.2.2 The mailbox is over quota",
        "450 4.2.1 The user you are trying to contact is receiving mail too quickly",
    ],
}


@pytest.mark.parametrize("step", ["MAIL", "RCPT", "DATA", "DOT"])
@pytest.mark.parametrize("verdict", REFUSALS)
def test_a_providers_refusal_has_one_class_at_every_step_and_keeps_its_words(channel, server, step, verdict):
    for answer in REFUSALS[verdict]:
        server.script(step, answer)
        outcome = send(channel(server), MAIL)
        assert outcome.verdict is verdict, answer
        assert answer in outcome.detail
        assert answer in outcome.reply
    assert not server.mails


@pytest.mark.parametrize(
    ("step", "answer", "verdict"),
    [
        ("CONNECT", "421 Try again later", Verdict.RATE_LIMITED),
        ("CONNECT", "421 Service not available, too many connections", Verdict.RATE_LIMITED),
        ("CONNECT", "421 4.3.2 Service not available", Verdict.UNREACHABLE),
        ("CONNECT", TOO_MANY_CONNECTIONS, Verdict.RATE_LIMITED),
        ("STARTTLS", "454 TLS not available", Verdict.UNREACHABLE),
        ("STARTTLS", "421 Too many connections", Verdict.RATE_LIMITED),
        ("AUTH", "550 5.7.30 Basic authentication is not supported", Verdict.DENIED),
        ("AUTH", "535 5.7.8 Too many login attempts", Verdict.DENIED),
        ("AUTH", "432 4.7.12 A password transition is needed", Verdict.DENIED),
        ("AUTH", "454 4.7.0 Too many login attempts, please try again later", Verdict.RATE_LIMITED),
    ],
)
def test_a_send_and_a_probe_quote_a_refused_session(channel, running, certificates, step, answer, verdict):
    server = running(MailServer(starttls=certificates.server, login=LOGIN))
    server.script(step, answer)
    adapter = channel(server, security="starttls", ca_file=certificates.ca_file, **CREDENTIALS)
    for outcome in (send(adapter, MAIL), adapter.probe(time.monotonic() + 30)):
        assert outcome.verdict is verdict
        assert answer in outcome.detail
        assert outcome.reply == answer


@pytest.mark.parametrize(
    ("step", "answer", "verdict"),
    [
        ("RCPT", "552 5.2.2 Mailbox over quota", Verdict.INVALID),
        ("RCPT", "550 5.2.121 Recipient's per hour message receive limit exceeded", Verdict.INVALID),
        ("RCPT", "550 <ratelimit@example.test>: unknown", Verdict.INVALID),
        ("DOT", "552 5.3.4 Message size exceeds the sending limit", Verdict.INVALID),
        ("DOT", "554 5.2.0 Rejected as spam", Verdict.BLOCKED),
    ],
)
def test_one_mails_own_trouble_does_not_hold_the_channel(channel, server, step, answer, verdict):
    server.script(step, answer)
    assert send(channel(server), MAIL).verdict is verdict


def test_a_quoted_password_is_masked(channel, server):
    masking.remember(["opaque-mail-password"])
    server.script("MAIL", "535 opaque-mail-password was refused")
    assert "opaque" not in repr(send(channel(server), MAIL))


def test_the_default_concurrency_fits_three_connections(channel, running):
    server = running(MailServer(connections=3, delay=0.02))
    adapter = channel(server)
    with ThreadPoolExecutor(adapter.concurrency) as pool:
        verdicts = list(pool.map(lambda _: send(adapter, MAIL).verdict, range(12)))
    assert verdicts == [Verdict.DONE] * 12


def test_a_connection_too_many_and_a_quota_send_nothing(channel, running):
    crowded, spent = running(MailServer(connections=0)), running(MailServer(quota=1))
    assert send(channel(crowded), MAIL).verdict is Verdict.RATE_LIMITED
    assert [send(channel(spent), MAIL).verdict for _ in range(2)] == [Verdict.DONE, Verdict.OVER_QUOTA]
    assert (len(crowded.mails), len(spent.mails)) == (0, 1)


def test_the_id_that_ses_puts_in_place_of_the_message_id_is_kept(channel, server):
    ses_id = "0100018c2f5e7a1b-3f1c9d2e-8a4b-4c6d-9e0f-1a2b3c4d5e6f-000000"
    server.script("DOT", f"250 Ok {ses_id}")
    assert send(channel(server), MAIL).remote_id == ses_id
    advice = channel(server, host="email-smtp.eu-west-1.amazonaws.com").where_to_check("id-1")
    assert "replaces the Message-ID" in advice
    assert "id-1@" not in advice


@pytest.mark.parametrize("sasl", [True, False])
def test_a_refused_imap_sign_in_keeps_its_words(channel, server, running, sasl):
    box = running(SentBox(server.mails, LOGIN, sasl=sasl))
    box.login_refusal = "NO Basic authentication is disabled."
    adapter = channel(server, lookup=imap(box, username="reports", password="wrong"))
    for answer in (adapter.look_up(parcel(adapter, MAIL)), adapter.probe(time.monotonic() + 30)):
        assert answer.detail.endswith(": Basic authentication is disabled.")
        assert answer.reply == "Basic authentication is disabled."


@pytest.mark.parametrize("answer", [HANG, Trickle()])
def test_a_slow_server_gets_no_mail_after_the_deadline(channel, server, answer):
    server.script("DATA", answer, None)
    assert send(channel(server), MAIL, seconds=SHORT).verdict is Verdict.UNREACHABLE
    server.release()
    server.script("DATA", None)
    send(channel(server), MAIL | {"subject": "Next"})
    assert [mail.subject for mail in server.mails] == ["Next"]


def test_starttls_is_required_and_verified(channel, server, running, certificates):
    secure = running(MailServer(starttls=certificates.server, login=LOGIN))
    misnamed = running(MailServer(starttls=certificates.misnamed, login=LOGIN))
    for remote, ca_file in ((server, certificates.ca_file), (secure, ""), (misnamed, certificates.ca_file)):
        outcome = send(channel(remote, security="starttls", ca_file=ca_file, **CREDENTIALS), MAIL)
        assert (outcome.verdict, remote.mails, remote.logins) == (Verdict.DENIED, [], [])


def test_implicit_tls_and_auth_login(channel, running, certificates):
    server = running(MailServer(tls=certificates.server, login=LOGIN, auth_exclude_mechanism=["PLAIN"]))
    assert send(channel(server, security="tls", **CREDENTIALS), MAIL).verdict is Verdict.DENIED
    assert (
        send(channel(server, security="tls", ca_file=certificates.ca_file, **CREDENTIALS), MAIL).verdict is Verdict.DONE
    )
    assert (server.logins, [mail.secure for mail in server.mails]) == (["LOGIN"], [True])


def test_a_lost_reply_is_found_in_a_named_sent_folder(channel, server, running):
    box = running(SentBox(server.mails, ("me", "a b"), folder="&vPSwuA- &- x", sasl=False))
    adapter = channel(server, lookup=imap(box, username="me", password="a b", folder="보낸 & x"))
    sent = parcel(adapter, MAIL | {"subject": "[drop]"})
    assert adapter.send(sent).verdict is Verdict.UNKNOWN
    assert adapter.look_up(sent).presence is Presence.FOUND
    server.mails[0].raw = server.mails[0].raw.replace(b"Message-ID:", b"X-Google-Original-Message-ID:")
    del server.mails[0].message
    assert adapter.look_up(sent).presence is Presence.FOUND


def test_a_failed_search_is_not_an_absence(channel, server, running, dead_port):
    box = running(SentBox(server.mails, LOGIN))
    for keys in ({"password": "wrong"}, {"folder": "Missing"}, {"port": dead_port}, {"security": "starttls"}):
        adapter = channel(server, lookup=imap(box, **CREDENTIALS | keys))
        assert adapter.look_up(parcel(adapter, MAIL)).presence is Presence.UNSURE
        assert adapter.probe(time.monotonic() + 30).verdict is not Verdict.DONE
    box.silent_on = "UID"
    adapter = channel(server, lookup=imap(box, **CREDENTIALS))
    assert adapter.look_up(parcel(adapter, MAIL, seconds=SHORT)).presence is Presence.UNSURE


@pytest.mark.parametrize("keys", [{"sender": "nobody"}, {"host": "a.test:25"}, {"username": "me"}, {"security": "ssl"}])
def test_bad_settings_are_refused(channel, server, keys):
    with pytest.raises(ValidationError):
        channel(server, **keys)
