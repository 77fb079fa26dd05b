from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.mail import smtp_pool
from adapters.outcome import Verdict
from tests.adapters.contract import send
from tests.fakes.smtp import DROP, HANG, MailServer
from tests.helpers import mail, until


@pytest.fixture(params=[False, True], ids=["in turn", "pipelined"])
def server(certificates, request):
    with MailServer(starttls=certificates.server, connections=3, pipelining=request.param) as server:
        yield server


@pytest.fixture
def adapter(build, server, certificates, monkeypatch):
    """It has sent one mail, and holds the connection."""
    monkeypatch.setattr(smtp_pool, "MAX_IDLE", 4)
    keys = {"host": "127.0.0.1", "port": server.port, "ca_file": certificates.ca_file}
    adapter = build("smtp", sender="reports@example.test", **keys)
    send(adapter, mail("First"))
    return adapter


def subjects(server):
    return [sent.subject for sent in server.mails]


def test_each_mail_on_a_connection_has_its_own_receipt_and_recipients(adapter, server):
    assert send(adapter, mail(to=["joon@example.test"])).remote_id == "Q00002"
    assert server.mails[1].recipients == ["joon@example.test"]
    assert server.opened == 1


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        ("MAIL", DROP),
        ("RCPT", DROP),
        ("DATA", DROP),
        ("MAIL", "421 4.4.2 Connection timed out"),
        ("MAIL", "452 4.4.5 Too many messages in this session"),
        ("MAIL", "530 5.7.57 Client not authenticated to send mail"),
    ],
)
def test_a_connection_that_fails_before_the_message_is_replaced(adapter, server, step, answer):
    server.script(step, answer, None)
    assert send(adapter, mail("Second")).verdict is Verdict.DONE
    assert subjects(server) == ["First", "Second"]


@pytest.mark.parametrize("goodbye", [b"", b"421 4.4.2 Idle for too long\r\n"])
def test_one_that_the_server_closed_is_replaced(adapter, server, goodbye):
    server.hang_up(goodbye)
    assert send(adapter, mail("Second")).verdict is Verdict.DONE


@pytest.mark.parametrize("answer", [DROP, HANG])
def test_once_the_message_has_begun_it_is_unknown_and_not_repeated(adapter, server, answer):
    server.script("DOT", answer, None)
    assert send(adapter, mail("Second"), seconds=2).verdict is Verdict.UNKNOWN
    server.release()
    assert send(adapter, mail("Third")).remote_id == "Q00003"
    assert subjects(server) == ["First", "Second", "Third"]


def test_a_refusal_leaves_nothing_behind_for_the_next_mail(adapter, server):
    assert send(adapter, mail(to=["joon@example.test", "gone@example.test"])).verdict is Verdict.INVALID
    send(adapter, mail("Third"))
    assert [sent.recipients for sent in server.mails] == [["hana@example.test"]] * 2


def test_a_server_that_wants_the_message_of_a_refused_recipient_gets_none(adapter, server):
    server.script("DATA", "354 Go ahead", None)
    assert send(adapter, mail(to=["gone@example.test"])).verdict is Verdict.INVALID
    assert subjects(server) == ["First"]


def test_a_request_to_slow_down_is_heeded(adapter, server):
    server.script("MAIL", "451 4.7.500 Server busy, slow down", None)
    assert send(adapter, mail()).verdict is Verdict.RATE_LIMITED


def test_no_more_are_open_than_sends_at_once(adapter, server, monkeypatch):
    monkeypatch.setattr(smtp_pool, "MAX_MAILS", 10)
    with ThreadPoolExecutor(3) as pool:
        verdicts = set(pool.map(lambda n: send(adapter, mail(str(n))).verdict, range(60)))
    assert verdicts == {Verdict.DONE}
    assert server.peak <= 3


def test_an_idle_one_is_closed(adapter, server, monkeypatch):
    monkeypatch.setattr(smtp_pool, "MAX_IDLE", 0.1)
    until(lambda: not server.sessions, "the connection to close")
