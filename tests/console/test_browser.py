"""An admin's journeys in a real browser, which also enforces the content security policy."""

from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.utils import timezone
from playwright.sync_api import expect
from standardwebhooks import Webhook

from approvals.actions import configure, controls
from approvals.models import Person
from approvals.permissions import Caller, authenticate
from approvals.surfaces import handles_of
from ledger.models import Control, Upstream
from tests.console.conftest import file


@pytest.fixture
def enter(transactional_db, office, live_server, client):
    """Signs the admin in on a page, and opens the overview."""
    complaints = []

    def enter(page):
        client.force_login(office.admin.who)
        page.context.add_cookies(
            [{"name": n, "value": c.value, "url": live_server.url} for n, c in client.cookies.items()]
        )
        page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        page.goto(f"{live_server.url}/console/")

    yield enter
    assert not complaints


def sees(page, heading):
    page.get_by_role("heading", name=heading, exact=True, level=1).wait_for()
    page.wait_for_load_state()
    faults = Axe().run(page).response["violations"]
    assert [(fault["id"], fault["nodes"][0]["html"]) for fault in faults] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def press(page, name, role="button"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).click()


def open_tab(page, name, heading=None):
    press(page, name, "link")
    sees(page, heading or name)


def test_an_agent_gets_a_limited_token_and_a_webhook_then_loses_the_token(enter, page, receiver):
    enter(page)
    open_tab(page, "Agents")
    page.get_by_label("Name", exact=True).fill("biller")
    page.get_by_label("crm").check()
    press(page, "Add and show its token")
    sees(page, "New token for biller")
    token = page.locator("#secret").inner_text()
    assert authenticate(token, "api").channels == ("crm",)
    open_tab(page, "Done", "biller")
    assert token not in page.content()

    press(page, "Set up a webhook", "link")
    page.get_by_label("URL").fill(f"{receiver.url}/hook")
    press(page, "Add and show its secret")
    secret = page.locator("#secret").inner_text()
    open_tab(page, "Done", "Webhook of biller")
    press(page, "Post a test message")
    assert Webhook(secret).verify(receiver.requests[0].body, dict(receiver.requests[0].headers))

    press(page, "biller", "link")
    press(page, "Deactivate the agent")
    assert authenticate(token, "api") is None
    press(page, "Activate the agent")
    assert authenticate(token, "api")
    press(page, f"Revoke …{token[-4:]}")
    assert authenticate(token, "api") is None


def test_a_person_is_invited_changed_and_deactivated_on_a_dark_phone(enter, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    enter(page)
    open_tab(page, "Policies")
    open_tab(page, "People")
    for label, text in {"Mail address": "Doyun@example.test", "Name": "박도윤", "Groups": "Finance, legal,"}.items():
        page.get_by_label(label, exact=True).fill(text)
    press(page, "Invite")
    assert page.locator("#secret").inner_text().startswith("http")
    press(page, "Done", "link")
    open_tab(page, "박도윤", "doyun@example.test")
    page.get_by_label("Role").select_option("admin")
    page.get_by_label("Slack member ID").fill("u012ab")
    press(page, "Save")
    page.get_by_text("Deactivate this account").click()
    press(page, "Deactivate")
    expect(page.get_by_text("It removes the admin doyun@example.test.")).to_be_visible()
    doyun = Person.objects.get(email="doyun@example.test")
    configure.approve(Caller(doyun, "browser"), configure.open_proposals().get().id)
    doyun.refresh_from_db()
    assert doyun.role == "admin"
    assert doyun.groups == ["finance", "legal"]
    assert handles_of(doyun) == {"slack_id": "U012AB"}
    assert not doyun.is_active


def test_charts_runs_workers_and_the_trail(enter, office, page):
    office.reaches(office.approved("files", file(), run="weekly"), "sent")
    office.run_jobs(early=True)
    enter(page)
    sees(page, "Overview")
    expect(page.get_by_role("img", name="Bar chart")).to_have_count(3)
    open_tab(page, "Channels")
    open_tab(page, "Runs")
    open_tab(page, "weekly")
    open_tab(page, "Workers")
    open_tab(page, "Audit", "Audit trail")
    page.get_by_label("Format").select_option("csv")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert "operation.sent" in download.value.path().read_text()


def test_channels_are_paused_and_reset_without_javascript(enter, browser):
    Upstream.objects.filter(name="crm").update(failures=5, open_until=timezone.now() + timedelta(hours=1))
    with browser.new_context(java_script_enabled=False) as context:
        enter(page := context.new_page())
        press(page, "crm", "link")
        for name in ("Reset breaker of crm", "Pause files", "Pause all delivery"):
            press(page, name)
        assert Upstream.objects.get(name="crm").open_until is None
        assert Upstream.objects.get(name="files").paused and Control.objects.get().paused
        for name in ("Resume files", "Resume delivery"):
            press(page, name)
    assert not Upstream.objects.get(name="files").paused and not Control.objects.get().paused


def test_after_a_restore_tokens_are_settled_before_it_is_finished(enter, office, page):
    kept, dropped = office.token(office.agent), office.token(office.admin)
    controls.distrust("operator:tests", timezone.now())
    enter(page)
    sees(page, "Overview")
    expect(page.get_by_role("button", name="Finish the restore")).to_be_disabled()
    page.get_by_label("mira@example.test …").check()
    press(page, "Revoke those ticked")
    for box in page.get_by_role("checkbox").all():
        box.check()
    press(page, "Reconfirm those ticked")
    press(page, "Finish the restore")
    assert authenticate(kept, "api") and not authenticate(dropped, "api")
    assert Control.objects.get().restored_at is None and Control.objects.get().paused
