"""Real web and worker processes, against a Slack that enforces its rate limits."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.fakes.http import HANG
from tests.fakes.slack import Slack
from tests.fakes.slack_user import SlackUser, over_http
from tests.fakes.smtp import MailServer
from tests.helpers import mail, smtp_channel, until
from tests.slack.tables import slack_table

pytestmark = pytest.mark.database


@pytest.fixture(scope="module")
def site(install):
    with Slack(rate_limits=True) as slack, MailServer() as mailbox, closing(install()) as site:
        site.configure(smtp_channel(mailbox), slack_table(slack, app_token=slack.app_token))
        site.cli("user", "change", "mira@example.test", "--slack-id", "UMIRA")
        site.slack, site.mailbox = slack, mailbox
        site.start("worker", "web")
        yield site


@pytest.fixture
def by_http(site):
    def post(path, kind, body, headers):
        return site.http.post(path, content=body, headers=headers | {"Content-Type": kind})

    return SlackUser(site.slack, over_http(site.slack, post), "UMIRA")


@pytest.fixture
def by_socket(site):
    return SlackUser(site.slack, site.slack.sockets.deliver, "UMIRA")


def propose(site, subject):
    operation = site.submit("mail", mail(subject, text=f"About {subject}: *~+ 한글"))
    return operation, until(lambda: site.slack.about(f"Subject: {subject}"), f"a card\n{site.log()}")[0]


@contextmanager
def database_locked(site):
    if url := site.env.get("DATABASE_URL"):
        import psycopg

        with psycopg.connect(url) as connection:
            connection.execute("LOCK TABLE ledger_operation IN EXCLUSIVE MODE")
            yield
    else:
        with closing(sqlite3.connect(site.home / "sendoff.sqlite3", timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


def test_socket_mode_carries_clicks_forms_and_events_across_reconnections(site, by_socket):
    operation, card = propose(site, "socket")
    by_socket.open_home()
    until(lambda: by_socket.home and "socket" in by_socket.home.words)
    site.slack.sockets.refresh()
    by_socket.press(card, "Edit")
    until(lambda: by_socket.modal)
    site.slack.sockets.hang_up()
    until(lambda: not site.slack.sockets.connections)
    by_socket.submit({"Subject": "edited over the socket"})
    new = until(lambda: site.slack.about("Subject: edited over the socket"))[0]
    by_socket.press(new, "Approve")
    assert site.reaches(operation, "sent")["payload"]["subject"] == "edited over the socket"
    until(lambda: "Sent." in new.words and not card.labels)
    assert site.slack.errors == []


def test_double_clicks_and_a_rejection_at_once_decide_once(site, by_http):
    operation, card = propose(site, "race")
    click, told = by_http.click(card, "Approve"), len(by_http.whispers)
    with ThreadPoolExecutor() as pool:
        moves = [pool.submit(by_http.deliver, click) for _ in range(2)]
        rejected = pool.submit(site.decide, operation, "reject").result().is_success
    assert [move.result() for move in moves] == [{}, {}]
    site.reaches(operation, "rejected" if rejected else "sent")
    until(lambda: len(by_http.whispers) == told + 1 + rejected)
    assert "by mira@example.test" in by_http.whispers[-1].words
    assert len(site.mailbox.about("race")) == (not rejected)


def test_a_click_is_acknowledged_while_slack_itself_is_silent(site, by_http):
    _, card = propose(site, "silent")
    site.slack.script("views.open", HANG, None)
    asked = len(site.slack.to("views.open"))
    by_http.press(card, "Reject")
    until(lambda: len(site.slack.to("views.open")) > asked)
    while_silent = site.log()
    site.slack.release()
    assert "got no reply" not in while_silent  # so the acknowledgement did not wait for the time-out


def test_a_click_acknowledged_while_the_database_is_locked_survives_a_crash(site, by_http):
    (locked, card), (other, _) = propose(site, "locked"), propose(site, "other")
    site.stop("worker")
    assert site.decide(other).is_success
    with database_locked(site):
        by_http.press(card, "Approve")
        site.stop("web")
    site.start("worker", "web")
    for operation in (locked, other):
        site.reaches(operation, "sent")
    until(lambda: "Sent." in card.words and not list((site.home / "slack-clicks").iterdir()))
    assert len(site.mailbox.about("locked")) == len(site.slack.about("locked")) == 1


def test_a_card_from_before_a_restart_still_works(site, by_socket):
    operation, card = propose(site, "restart")
    site.stop("worker", "web")
    until(lambda: not site.slack.sockets.connections)
    site.start("worker", "web")
    by_socket.press(card, "Approve")
    site.reaches(operation, "sent")
    assert len(site.mailbox.about("restart")) == 1 and "Traceback" not in site.log()
