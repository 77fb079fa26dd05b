"""Failures known from similar tools that span Slack, the pages, MCP and restarts. All share one installation."""

import copy
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from tests.fakes.slack import Slack
from tests.fakes.slack_user import SlackUser, over_http
from tests.fakes.smtp import MailServer
from tests.fakes.twilio import Twilio
from tests.helpers import PASSWORD, mail, smtp_channel, until
from tests.mcp.conftest import Visitor
from tests.slack.tables import slack_table

pytestmark = pytest.mark.database

SMS = """[channels.sms]
adapter = "twilio"
api_url = "{0.url}"
account_sid = "{0.account_sid}"
auth_token = "{0.auth_token}"
sender = "+15005550006"
"""


@pytest.fixture(scope="module")
def site(install):
    """Mira decides in Slack, and Joon on the pages."""
    with (
        Slack() as slack,
        MailServer() as mailbox,
        Twilio() as twilio,
        closing(install()) as site,
        httpx.Client(base_url=site.url, trust_env=False, timeout=60) as joon,
    ):
        site.configure(smtp_channel(mailbox), SMS.format(twilio), slack_table(slack))
        site.cli("user", "change", "mira@example.test", "--slack-id", "UMIRA")
        site.cli("user", "add", "joon@example.test", "--role", "reviewer", "--password-stdin", stdin=PASSWORD)
        site.start("worker", "web")

        def post(path, kind, body, headers):
            return site.http.post(path, content=body, headers=headers | {"Content-Type": kind})

        site.slack, site.mailbox, site.twilio, site.joon = slack, mailbox, twilio, joon
        site.mira = SlackUser(slack, over_http(slack, post), "UMIRA")
        assert open_form(joon, "/accounts/login/")(login="joon@example.test", password=PASSWORD).is_redirect
        yield site


def open_form(client, path):
    """Loads a page now. Returns a function that posts its hidden fields, and more, later."""
    hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', client.get(path).text))
    return lambda **fields: client.post(path, data=hidden | fields)


def open_page(site, operation):
    return open_form(site.joon, f"/operations/{operation['id']}/")


def card_about(site, words):
    return until(lambda: site.slack.about(words), "a card")[0]


def test_a_call_repeated_five_times_is_one_operation_with_one_card(site):
    body = {"channel": "mail", "payload": mail("repeated"), "key": "repeated"}
    with ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: site.api(site.agent, "/operations", body), range(5)))
    assert sorted(answer.status_code for answer in answers) == [200, 200, 200, 200, 201]
    [id] = {answer.json()["id"] for answer in answers}
    for change in ({"payload": mail("repeated otherwise")}, {"key": None}, {"key": "another"}):
        refused = site.api(site.agent, "/operations", body | change)
        assert (refused.status_code, refused.json()["operation"]["id"]) == (409, id)
    site.submit("mail", mail("the next one"))
    card_about(site, "the next one")
    assert len(site.slack.about("Subject: repeated")) == 1


def test_a_double_click_in_slack_and_a_rejection_on_the_page_decide_once(site):
    operation = site.submit("mail", mail("contested"))
    click, press = site.mira.click(card_about(site, "contested"), "Approve"), open_page(site, operation)
    told = len(site.mira.whispers)
    with ThreadPoolExecutor() as pool:
        clicks = [pool.submit(site.mira.deliver, click) for _ in range(2)]
        page = press(action="reject", comment="No.")
    assert [click.result() for click in clicks] == [{}, {}]
    rejected = page.is_redirect
    site.reaches(operation, "rejected" if rejected else "sent")
    until(lambda: len(site.mira.whispers) >= told + 1 + rejected)
    assert f"by {'joon' if rejected else 'mira'}@example.test" in site.mira.whispers[-1].words
    assert rejected or (page.status_code == 409 and "mira@example.test" in page.text)
    assert len(site.mailbox.about("contested")) == (not rejected)


def test_a_cancelled_sms_leaves_the_inbox_and_slack_and_its_open_page_cannot_approve(site):
    operation = site.submit("sms", {"to": "+821012345678", "text": "withdrawn"})
    card, press = card_about(site, "withdrawn"), open_page(site, operation)
    assert operation["id"] in site.joon.get("/").text and card.labels
    site.api(site.agent, f"/operations/{operation['id']}/cancel", {}).raise_for_status()
    page = press(action="approve")
    assert page.status_code == 409 and "cancelled by reporter" in page.text
    until(lambda: not card.labels)
    assert operation["id"] not in site.joon.get("/").text and site.twilio.messages == []


def test_neither_an_old_tab_nor_an_old_card_approves_a_revision(site):
    operation = site.submit("mail", mail("widened"))
    old, press = copy.copy(card_about(site, "widened")), open_page(site, operation)
    revision = {"version": 1, "payload": mail("widened", cc=["all@example.test"])}
    site.api(site.agent, f"/operations/{operation['id']}/revise", revision).raise_for_status()
    page = press(action="approve")
    assert page.status_code == 409 and "all@example.test" in page.text
    site.mira.press(old, "Approve")
    until(lambda: any("now at version 2" in whisper.words for whisper in site.mira.whispers))
    assert site.get(operation)["state"] == "pending" and site.mailbox.about("widened") == []


def test_an_approval_after_an_mcp_wait_has_run_out_sends_once(site):
    agent = Visitor(site)
    operation = agent.call("submit_operation", channel="mail", payload=mail("late"))
    assert operation["state"] == agent.call("get_operation", id=operation["id"], wait=0.1)["state"] == "pending"
    assert open_page(site, operation)(action="approve").is_redirect
    site.reaches(operation, "sent")
    assert agent.call("get_operation", id=operation["id"])["state"] == "sent" and len(site.mailbox.about("late")) == 1


def test_approvals_from_slack_and_the_page_while_the_worker_is_down_both_go_out(site):
    first, second = (site.submit("mail", mail(f"pair {word}"), run="pair") for word in ("one", "two"))
    card, press = card_about(site, "pair one"), open_page(site, second)
    site.stop("worker")
    with ThreadPoolExecutor() as pool:
        clicked = pool.submit(site.mira.press, card, "Approve")
        assert press(action="approve").is_redirect
    clicked.result()
    for operation in (first, second):
        site.reaches(operation, "approved")
    site.start("worker")
    for operation in (first, second):
        site.reaches(operation, "sent")
    assert sorted(sent.subject for sent in site.mailbox.about("pair")) == ["pair one", "pair two"]
