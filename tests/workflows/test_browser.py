"""The workflows' pages and the judge's advice, in a real browser."""

import json
import time

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.fakes.models import scores
from tests.helpers import mail, smtp_channel
from tests.workflows.graphs import flow, memo, send
from workflows.models import WorkflowDraft, WorkflowRun, WorkflowVersion

LATENCY = 0.4

expect.set_options(timeout=30_000)


@pytest.fixture
def open_page(busy_desk, browser, live_server, client):
    """Opens a path as the admin, each in a tab of its own. A script error fails the test."""
    client.force_login(busy_desk.world.admin.who)
    contexts, faults = [], []

    def open_path(path, **options):
        contexts.append(context := browser.new_context(base_url=live_server.url, **options))
        context.add_cookies(
            [{"name": c.key, "value": c.value, "url": live_server.url} for c in client.cookies.values()]
        )
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(path)
        return page

    yield open_path
    for context in contexts:
        context.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def serious_faults(page):
    page.wait_for_load_state()
    return [f["id"] for f in Axe().run(page).response["violations"] if f["impact"] in ("serious", "critical")]


def click_twice_on_a_slow_network(page, name):
    network = page.context.new_cdp_session(page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": LATENCY * 1000, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", slow)
    button(page, name).hover()
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        time.sleep(LATENCY / 3)


def test_a_newcomer_without_a_model_gets_from_a_template_to_a_proposal(desk, open_page):
    desk.world.configure(smtp_channel(desk.mailbox))
    page = open_page("/workflows/new/", viewport={"width": 390, "height": 800})
    page.get_by_role("link", name="Send a message").click()
    page.get_by_label("Name").fill("Welcome")
    page.get_by_label("To", exact=True).fill("{{trigger.address}}")
    page.get_by_label("Text").fill("Welcome, {{trigger.first_name}}!")
    button(page, "Save the workflow").click()
    expect(page.get_by_text("Correct the fields that are marked")).to_be_visible()
    assert serious_faults(page) == []
    page.get_by_label("Subject").fill("Welcome")
    button(page, "Save the workflow").click()
    button(page, "Activate version 1").click()
    page.get_by_label("Address").fill("hana@example.test")
    page.get_by_label("First name").fill("Hana")
    assert serious_faults(page) == []
    button(page, "Run now").click()
    expect(button(page, "Cancel the run")).to_be_visible()
    assert desk.payload(desk.advance(WorkflowRun.objects.get()), "send")["text"] == "Welcome, Hana!"


def test_two_tabs_do_not_overwrite_each_other(desk, open_page):
    path = f"/workflows/{desk.save(flow(send('m'))).workflow.id}/versions/1/edit/"
    first, second = open_page(path), open_page(path)
    for page, text in ((first, "From the first."), (second, "From the second.")):
        page.get_by_label("Or write the JSON").fill(json.dumps(flow(send("m", text))))
        with page.expect_navigation():
            button(page, "Save as a new version").click()
    expect(second.locator("ins")).to_contain_text("From the first.")
    assert "From the second." in second.get_by_label("Or write the JSON").input_value()
    assert WorkflowVersion.objects.count() == 2


def test_a_network_cut_loses_no_description(open_page):
    page = open_page("/workflows/new/")
    page.get_by_label("Describe it in words").fill("Mail Hana on Mondays.")
    page.context.set_offline(True)
    button(page, "Draft with a model").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.context.set_offline(False)
    page.reload()
    expect(page.get_by_label("Describe it in words")).to_have_value("Mail Hana on Mondays.")


@pytest.mark.parametrize("scripts", [True, False])
def test_a_double_click_and_a_reload_start_one_run(desk, open_page, scripts):
    page = open_page(f"/workflows/{desk.activate(memo()).id}/", java_script_enabled=scripts)
    click_twice_on_a_slow_network(page, "Run now")
    expect(button(page, "Cancel the run")).to_be_visible()
    page.reload()
    assert WorkflowRun.objects.count() == 1


def test_a_double_click_and_a_reload_ask_for_one_draft_without_scripts(open_page):
    page = open_page("/workflows/new/", java_script_enabled=False)
    page.get_by_label("Name").fill("memo")
    page.get_by_label("Describe it in words").fill("A memo.")
    click_twice_on_a_slow_network(page, "Draft with a model")
    expect(page.get_by_text("was asked")).to_be_visible()
    page.reload()
    assert WorkflowDraft.objects.count() == 1


class TestTheJudge:
    @pytest.fixture
    def operation(self, busy_desk):
        busy_desk.configure('[judge]\nmodel = "local"')
        busy_desk.model.say(scores(1, 1, 1, 1))
        return busy_desk.world.submit("mail", mail())

    def test_a_poor_score_arrives_beside_the_button_which_does_not_move(self, desk, operation, open_page):
        page = open_page(f"/operations/{operation.id}/")
        page.get_by_label("Comment").fill("Half a thought")
        approve = page.locator("button[value=approve]")
        place = approve.bounding_box()
        desk.world.run_jobs()
        expect(page.locator("#act #verdict")).to_contain_text("1/5 on everything")
        expect(page.locator("#advice .badge")).to_have_count(4)
        expect(page.get_by_label("Comment")).to_have_value("Half a thought")
        assert approve.bounding_box() == place

    def test_a_newer_versions_scores_are_not_given_to_an_older_page(self, desk, operation, visit):
        desk.world.revise(operation, mail("Changed"))
        desk.world.run_jobs()
        assert visit(f"/operations/{operation.id}/versions/1/advice/").status_code == 204
        assert "1/5" in visit(f"/operations/{operation.id}/versions/2/advice/").text
