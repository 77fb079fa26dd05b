"""From an empty home to a delivered mail and a two-person rule: real processes, a real browser, and no text editor."""

import json
import re
import shlex

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.test_browser import press, sees
from tests.helpers import PASSWORD, until
from tests.installation import Installation
from tests.setup.conftest import PASSWORD as SMTP_PASSWORD

PHONE = {"width": 390, "height": 844}


@pytest.fixture
def empty_home(tmp_path):
    installation = Installation(tmp_path)
    installation.start("serve")
    yield installation
    installation.close()


def fill(page, fields):
    for label, value in fields.items():
        page.get_by_label(label, exact=True).locator("visible=true").fill(str(value))


def follow(page, words, heading):
    with page.expect_navigation():
        page.get_by_role("link", name=words).first.click()
    sees(page, heading)


def run(snippet, **changes):
    """As curl would."""
    words = shlex.split(snippet.replace("\\\n", ""))
    headers = dict(words[at + 1].split(": ") for at, word in enumerate(words) if word == "-H")
    body = json.loads(words[-1])
    body["payload"] |= changes
    return httpx.post(words[1], headers=headers, json=body, trust_env=False, timeout=60).raise_for_status().json()


def approve(page):
    with page.expect_navigation():
        page.locator("button[value=approve]").click()


def test_from_an_empty_home_to_a_delivered_mail_and_a_two_person_rule(empty_home, page, browser, locked_mailbox):
    url, untouched = empty_home.url, (empty_home.home / "sendoff.toml").read_bytes()
    page.set_default_timeout(60_000)
    page.goto(until(lambda: re.search(rf"{url}/accounts/link/\S+", empty_home.log()))[0])
    page.locator("[name=email]").fill("mira@example.test")
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    press(page, "Create admin")
    sees(page, "Your first mail")

    follow(page, "Add a channel", "Add a channel")
    follow(page, "Another mail server", "Another mail server")
    fill(page, {"Host": "127.0.0.1", "Port": locked_mailbox.port, "Username": "reports", "Password": SMTP_PASSWORD})
    fill(page, {"Sender": "Reports <reports@example.test>"})
    page.get_by_label("Security").first.select_option("none")
    press(page, "Save")
    press(page, "Test the channel")
    expect(page.get_by_text("It works.")).to_be_visible()
    assert locked_mailbox.mails == []

    press(page, "Add the agent")
    sees(page, "Your first mail")
    snippet = page.locator("#snippet-1").inner_text()
    run(snippet)
    press(page, "Review it", "link")
    approve(page)
    [first] = until(lambda: locked_mailbox.mails)
    assert first.recipients == ["mira@example.test"]

    page.set_viewport_size(PHONE)
    page.goto(f"{url}/console/people/")
    page.locator("[name=email]").fill("ana@example.test")
    press(page, "Invite")
    invitation = page.locator("#secret").inner_text()
    follow(page, "Policies", "Policies")
    follow(page, "Add a rule", "Add a rule")
    fill(page, {"Name": "Two pairs of eyes", "Approvals needed": 2})
    page.get_by_label("mail", exact=True).check()
    press(page, "Preview the change")
    sees(page, "Add a rule")
    expect(page.get_by_text("1 would have needed any 2 reviewers")).to_be_visible()
    press(page, "Save this change")
    sees(page, "Policies")

    second = run(snippet, subject="The second mail")
    page.goto(f"{url}/operations/{second['id']}/")
    approve(page)
    assert empty_home.query("SELECT state FROM ledger_operation ORDER BY id")[-1] == ("pending",)
    ana = browser.new_page()
    ana.set_default_timeout(60_000)
    ana.goto(invitation)
    for field in ana.locator("[type=password]").all():
        field.fill(PASSWORD)
    press(ana, "Set password and sign in")
    ana.goto(f"{url}/operations/{second['id']}/")
    approve(ana)
    ana.close()
    until(lambda: locked_mailbox.about("The second mail"))
    assert (empty_home.home / "sendoff.toml").read_bytes() == untouched
