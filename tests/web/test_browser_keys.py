"""Shortcuts decide only when they are meant to."""

import pytest
from playwright.sync_api import expect

from tests.helpers import mail
from tests.web import browsing
from tests.web.browsing import bulk, button, heading, posts_of
from tests.web.conftest import url

visit = browsing.visit


def hint(page):
    return expect(page.locator(".notices"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_slash_and_a_name_search_for_it(office, visit):
    operation = office.submit("mail", mail("For Maria"))
    page = visit(url(operation))
    page.keyboard.type("/maria\n")
    expect(page.locator(".title")).to_have_text(["For Maria"])
    assert office.get(operation).state == "pending"


@pytest.mark.parametrize("on_bulk", [False, True], ids=["one", "several"])
def test_no_typed_word_decides_wherever_the_focus_is(office, visit, on_bulk):
    operation = office.submit("mail", mail())
    page = visit(bulk("approve", operation) if on_bulk else url(operation))
    sent, here = posts_of(page), page.url
    words = [("anna\n", 0), ("a rare error\n", 0), ("ra\n", 0), ("Maria Lee\n", 0), ("aa\n", 0), ("mia\n", 700)]
    if on_bulk:
        words.append(("kaja\n", 600))
    for text, delay in words:
        for focused in (page.locator("h1"), page.locator("button.primary")):
            press(page, "Escape")
            focused.focus()
            page.keyboard.type(text, delay=delay)
            hint(page).to_contain_text("nothing was decided")
    assert (sent, page.url) == ([], here)
    press(page, "Escape", "a")
    hint(page).to_contain_text("Press Enter for")
    press(page, "Enter")
    heading(page).to_have_text("Inbox")
    assert office.get(operation).state == "approved"


def test_nothing_is_sent_back_without_a_comment(office, visit):
    operation = office.submit("mail", mail())
    page = visit(url(operation))
    sent = posts_of(page)
    button(page, "Request changes").click()
    press(page, "Escape", "b")
    hint(page).to_contain_text("Say what should change")
    press(page, "Space", "Control+Enter")
    assert not sent
    page.keyboard.type("Shorter")
    press(page, "Control+Enter")
    heading(page).to_have_text("Inbox")
    assert office.get(operation).state == "changes_requested"


def test_the_bulk_page_is_worked_by_keys(office, visit):
    made = [office.submit("mail", mail(name, text=name)) for name in "ABC"]
    page = visit(bulk("approve", *made))
    press(page, "x")
    hint(page).to_contain_text("move to an operation")
    press(page, "j", "j", "x", "k", "r")
    page.keyboard.type("a duplicate")
    press(page, "Control+Enter")
    expect(page.get_by_text("Its state is now: rejected")).to_be_visible()
    page.wait_for_load_state()
    press(page, "Escape", "a")
    hint(page).to_contain_text("Approve and send 1 selected")
    press(page, "Enter")
    heading(page).to_have_text("Inbox")
    assert [office.get(op).state for op in made] == ["rejected", "pending", "approved"]
    assert office.get(made[0]).comment == "a duplicate"
