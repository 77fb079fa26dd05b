"""A question's controls, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.questions.samples import ASK, CARRIER, RETURN
from tests.web import browsing
from tests.web.browsing import button
from tests.web.conftest import url

visit = browsing.visit


@pytest.fixture
def ask(office):
    office.configure(ASK)
    return lambda payload: office.submit("ask", payload)


def test_a_form_outlasts_a_reload_and_a_fault_and_enter_sends_it(office, visit, ask):
    asked = ask(RETURN)
    page = visit(url(asked))
    page.get_by_label("Order number").fill("A-1042")
    page.get_by_label("Amount").fill("19,90")
    page.get_by_label("Day").fill("2031-05-17")
    page.reload()
    page.get_by_label("No", exact=True).check()
    page.get_by_label("broken").check()
    button(page, "Answer").click()
    expect(page.locator(".errorlist")).to_contain_text("must be a number")
    page.get_by_label("Amount").fill("19.90")
    expect(button(page, "Answer")).to_be_enabled()  # a page that has only just opened takes no decision
    page.get_by_label("Amount").press("Enter")
    expect(page.locator(".banner.success")).to_contain_text("Answered")
    stored = '{"order":"A-1042","amount":19.90,"parcels":1,"opened":false,"day":"2031-05-17","faults":["broken"]}'
    assert office.get(asked).answer == stored


def test_it_can_be_declined_without_filling_it_in(office, visit, ask):
    asked = ask(CARRIER)
    page = visit(url(asked))
    button(page, "Decline").click()
    expect(page.locator(".banner.success")).to_be_visible()
    assert office.get(asked).state == "rejected"
