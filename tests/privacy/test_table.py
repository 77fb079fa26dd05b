"""Holds each cell of the table in docs/privacy.md true, with one real server and a planted value for each row."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.fakes.http import Answer, Receiver
from tests.fakes.models import KEY, FakeModel, scores
from tests.fakes.slack import Slack
from tests.fakes.smtp import MailServer
from tests.helpers import PASSWORD, http_channel, smtp_channel, until
from tests.notices.tables import notices

pytestmark = pytest.mark.skipif(bool(os.environ.get("DATABASE_URL")), reason="reads SQLite's file")

CREDENTIAL = "walnut-harbour-5521"
IN_SUBJECT, IN_TEXT, IN_FILE, IN_TITLE, IN_REASON, IN_WARNING, IN_SOURCE, IN_COMMENT = (
    f"ghp_{letter}x9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo" for letter in "ABCDEFGH"
)
IN_FIELD, IN_QUERY, IN_SOURCE_FIELD = "v7-Quince-81", "q9Zk41mPx7", "r4-Medlar-63"

PLANTED = {
    "Credentials in `sendoff.toml`": [CREDENTIAL, KEY, Slack.bot_token, Slack.signing_secret],
    "Passwords and API tokens of Sendoff itself": [PASSWORD],  # the tokens are added once they exist
    "Secrets in a payload": [IN_SUBJECT, IN_TEXT, IN_FILE, IN_FIELD, IN_QUERY],
    "Secrets in a title, reason, warning, source or comment": [
        *(IN_TITLE, IN_REASON, IN_WARNING, IN_SOURCE, IN_SOURCE_FIELD, IN_COMMENT)
    ],
    "Recipients' addresses": ["hana.planted@example.test"],
    "Phone and card numbers in a body": ["7946 0958", "4242 4242 4242 4242"],
    "Subject": ["apricot"],
    "Body": ["bilberry"],
    "Text attachments": ["cloudberry"],
    "The agent's reason and warnings": ["damson", "elderberry"],
    "Sources": ["feijoa"],
    "A reviewer's comment, or an answer to a question": ["gooseberry"],
    "A remote's error message": ["huckleberry"],
    "The judge's reasons": ["jackfruit"],
    "Who decided": ["mira@example.test"],
    "An operation's key": ["kumquat"],
}
MAIL = {
    "to": "hana.planted@example.test",
    "subject": f"The apricot report {IN_SUBJECT}",
    "text": f"The bilberry token is {IN_TEXT}. Ring +44 20 7946 0958 about the card 4242 4242 4242 4242.",
    "attachments": [{"filename": "notes.txt", "content": f"cloudberry {IN_FILE}"}],
}
CALL = {"path": "/users", "query": {"access_token": IN_QUERY}, "json": {"user": {"password": IN_FIELD}}}
NOTES = {
    "reason": f"A damson reason, {IN_REASON}",
    "warnings": [f"An elderberry warning, {IN_WARNING}"],
    "sources": [
        {"name": "notes", "text": f"feijoa {IN_SOURCE} +44 20 7946 0958 4242 4242 4242 4242"},
        {"name": "reply", "text": f'{{"client_secret": "{IN_SOURCE_FIELD}"}}'},
    ],
}


def cells():
    lines = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text().split("\n\n")[2].splitlines()
    [_, *places], _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return [(row[0], place, cell) for row in rows for place, cell in zip(places, row[1:], strict=True)]


def query(installation, statement):
    with closing(sqlite3.connect(next(installation.home.glob("*.sqlite3")))) as database:
        return database.execute(statement).fetchall()


def everything(installation):
    tables = query(installation, "SELECT name FROM sqlite_master WHERE type = 'table'")
    return str([query(installation, f'SELECT * FROM "{name}"') for (name,) in tables])


def traffic(server):
    return "\n".join(f"{request.target} {request.body.decode()}" for request in list(server.requests))


def complain(request):
    """A remote that repeats every secret that it was sent."""
    said = f"huckleberry {request.headers['Authorization']} {request.target} {request.body.decode()}"
    return Answer(401, {"message": said})


def play(installation, mailbox, inbox, slack, model):
    """One mail is sent, one is rejected, and one call fails. The judge scores two of them and fails on the third."""

    def heard(words):
        until(lambda: words in traffic(slack), f"{words} in Slack")

    model.say(scores(2, 4, 4, 4, reason=f"A jackfruit reason {KEY}"))
    letter = installation.submit("mail", MAIL, key="kumquat", **NOTES)
    heard("jackfruit")
    until(lambda: any("apricot" in mail.text for mail in inbox.mails), "the notice")
    model.say(Answer(401, {"error": {"message": f"Wrong key {KEY}"}}))
    call = installation.submit("crm", CALL, title=f"Add a user {IN_TITLE}")
    heard("No advice")
    installation.decide(letter, comment=f"Fine {IN_COMMENT}").raise_for_status()
    installation.decide(call).raise_for_status()
    second = installation.submit("mail", MAIL | {"subject": "Second try"})
    heard("Second try")
    installation.decide(second, "reject", comment=f"A gooseberry comment {IN_COMMENT}").raise_for_status()
    heard("gooseberry")
    heard("huckleberry")
    until(lambda: any("huckleberry" in mail.text for mail in inbox.mails), "the hand-over")
    until(lambda: "huckleberry" in installation.log(), "the hand-over in the log")
    installation.reaches(letter, "sent")
    installation.reaches(call, "failed")
    return call


@pytest.fixture(scope="module")
def seen(install):
    """All that each place has received or holds."""
    with (
        closing(install()) as installation,
        MailServer() as mailbox,
        MailServer() as inbox,
        Receiver(complain) as remote,
        Slack() as slack,
        FakeModel() as model,
    ):
        installation.configure(
            smtp_channel(mailbox),
            http_channel(remote, f'headers = {{ Authorization = "Bearer {CREDENTIAL}" }}'),
            f'[slack]\nbot_token = "{slack.bot_token}"\nsigning_secret = "{slack.signing_secret}"',
            f'team_id = "{slack.team_id}"\nchannel = "C0001"\napi_url = "{slack.api_url}"',
            notices(inbox),
            model.table(),
            '[judge]\nmodel = "local"',
        )
        installation.start("serve")
        call = play(installation, mailbox, inbox, slack, model)
        errors = (
            "SELECT detail, reply FROM ledger_attempt",
            "SELECT detail, finding FROM ledger_operation",
            "SELECT why_none FROM judge_advice",
        )
        places = {
            "Receivers": mailbox.mails[0].subject
            + str(mailbox.mails[0].message)
            + mailbox.mails[0].text
            + traffic(remote),
            "Stored errors": str([query(installation, statement) for statement in errors]),
            "Database": everything(installation),
            "Audit export": "".join(installation.run("export", "--format", form).stdout for form in ("jsonl", "csv")),
        }
        installation.api(installation.agent, f"/operations/{call['id']}/cancel", {}).raise_for_status()
        installation.cli("purge", "--older-than", 0)
        purged = "SELECT max(id) FROM ledger_event WHERE kind = 'operation.purged'"
        behind = f"SELECT name FROM ledger_cursor WHERE position < ({purged})"
        until(lambda: not query(installation, behind), "the worker to follow the purge")
        return places | {
            "After a purge": everything(installation),
            "Model": traffic(model),
            "Slack": traffic(slack),
            "Mail notices": "\n".join(f"{mail.recipients} {mail.message} {mail.text}" for mail in inbox.mails),
            "Logs": installation.log(),
            "tokens": [installation.agent, installation.admin],
        }


@pytest.mark.parametrize(("row", "place", "cell"), cells())
def test_each_cell_is_true(seen, row, place, cell):
    planted = PLANTED[row] + (seen["tokens"] if "API tokens" in row else [])
    found = [value for value in planted if value[1:] in seen[place]]  # a search index stores a shared prefix once
    assert found == {"yes": planted, "no": []}[cell.split(",")[0]]
    if "placeholders" in cell:
        assert all(f"[{kind}-" in seen[place] for kind in ("email", "phone", "card"))


def test_every_planted_value_has_a_row():
    assert {row for row, _, _ in cells()} == PLANTED.keys()


def test_the_receivers_get_the_real_secrets(seen):
    assert [value for value in (IN_SUBJECT, IN_TEXT, IN_FIELD, IN_QUERY) if value not in seen["Receivers"]] == []


def test_secrets_reached_each_exit_and_left_it_as_masks(seen):
    assert all("[masked-" in seen[place] for place in ("Model", "Slack", "Mail notices", "Stored errors"))
