"""Double clicks, ended sessions and cut networks: nothing happens twice, and nothing typed is lost."""

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from tests.helpers import mail
from tests.web import browsing
from tests.web.browsing import bulk, button, heading, posts_of, sign_in, slow_down
from tests.web.conftest import unknown, url

visit = browsing.visit


def comment(page):
    return page.locator("[name=comment]")


def alarm(page):
    return expect(page.locator(".notices [role=alert]"))


def press_repeatedly(page, target, gaps):
    """With the mouse itself, which does not wait for the page as a locator does."""
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    for gap in gaps:
        page.mouse.click(box["x"] + 10, box["y"] + 10)
        page.wait_for_timeout(gap)


@pytest.mark.parametrize(("latency", "gaps"), [(400, [150, 350, 0]), (1500, [1400, 600, 0])])
def test_a_bulk_form_is_sent_once_however_slow_the_network(office, visit, latency, gaps):
    page = visit(bulk("approve", office.submit("mail", mail())))
    sent = posts_of(page)
    slow_down(page, latency)
    press_repeatedly(page, button(page, "Approve and send"), gaps)
    expect(page.locator(".banner.success")).to_have_text("Approved 1 operation.")
    assert len(sent) == 1


def test_a_form_outside_the_review_pages_is_sent_once_and_works_again_after_back(office, visit):
    page = visit("/console/")
    sent = posts_of(page)
    slow_down(page)
    press_repeatedly(page, button(page, "Pause"), [150, 0])
    expect(button(page, "Resume delivery")).to_be_visible()
    assert len(sent) == 1
    page.goto("/")
    page.go_back()
    button(page, "Resume delivery").click()
    expect(button(page, "Pause")).to_be_visible()


def test_an_ended_session_keeps_the_edit_and_says_that_nothing_was_decided(office, visit, live_server):
    operation = office.submit("mail", mail("Before"))
    page = visit(url(operation, "edit/"))
    page.on("dialog", lambda dialog: dialog.accept())
    slow_down(page)
    page.get_by_label("Subject").fill("After")
    comment(page).fill("Fixed the subject")
    Session.objects.all().delete()
    button(page, "Save without approving").click()
    alarm(page).to_contain_text("Your session has ended. Nothing was decided")
    page.get_by_role("link", name="Sign in again").click()
    heading(page).to_contain_text("Sign in")
    sign_in(page.context, office.admin, live_server.url)
    page.reload()
    expect(page.get_by_text("What you typed earlier is back")).to_be_visible()
    expect(page.get_by_label("Subject")).to_have_value("After")
    expect(comment(page)).to_have_value("Fixed the subject")
    assert office.get(operation).version == 1


def test_without_javascript_an_ended_session_says_so_and_back_has_the_comment(office, visit, live_server):
    page = visit(url(office.submit("mail", mail())), java_script_enabled=False)
    comment(page).fill("Wrong figures")
    Session.objects.all().delete()
    button(page, "Reject").click()
    expect(page.get_by_text("nothing was decided")).to_be_visible()
    sign_in(page.context, office.admin, live_server.url)
    page.go_back()
    expect(comment(page)).to_have_value("Wrong figures")


def test_a_sign_in_in_another_tab_does_not_spoil_the_form(office, visit):
    operation = office.submit("mail", mail())
    page = visit(url(operation))
    page.context.clear_cookies(name="sendoff_csrf")
    button(page, "Reject").click()
    heading(page).to_have_text("Inbox")
    assert office.get(operation).state == "rejected"


def test_a_cut_network_decides_nothing_and_the_form_can_be_sent_later(office, visit):
    operation = office.submit("mail", mail())
    page = visit(url(operation))
    comment(page).fill("Wrong figures")
    page.context.set_offline(True)
    button(page, "Reject").click()
    alarm(page).to_contain_text("cannot be reached. Nothing was decided")
    page.context.set_offline(False)
    button(page, "Reject").click()
    heading(page).to_have_text("Inbox")
    assert office.get(operation).comment == "Wrong figures"


def test_a_form_that_got_no_answer_says_that_its_result_is_not_known(office, visit):
    operation = office.submit("mail", mail())
    page = visit(url(operation))
    comment(page).fill("Wrong figures")
    page.route(f"**{url(operation)}", lambda route: route.abort("connectionreset"), times=1)
    with page.expect_event("framenavigated"):
        button(page, "Reject").click()
    page.goto(url(operation))
    alarm(page).to_contain_text("it is not known whether it took effect")
    expect(comment(page)).to_have_value("Wrong figures")


def test_an_abandoned_note_stays_with_its_own_selection_and_person(office, visit, live_server):
    first, second = unknown(office, "A"), unknown(office, "B")
    waiting = office.submit("mail", mail("C"))
    page = visit(bulk("settle", first))
    comment(page).fill("Internal: the relay was down")
    for other in (bulk("approve", waiting), bulk("settle", first, second), url(first), url(waiting)):
        page.goto(other)
        expect(comment(page)).to_have_value("")
    page.goto(bulk("settle", first))
    expect(comment(page)).to_have_value("Internal: the relay was down")
    sign_in(page.context, office.add_person("olli", "admin"), live_server.url)
    button(page, "Apply to").scroll_into_view_if_needed()
    page.get_by_label("It was delivered").check()
    button(page, "Apply to").click()
    alarm(page).to_contain_text("Someone else has signed in")
    page.reload()
    expect(comment(page)).to_have_value("")


def test_a_comment_follows_to_the_editor_and_is_dropped_once_it_is_used(office, visit):
    operation = office.submit("mail", mail())
    page = visit(url(operation))
    comment(page).fill("Shorter, please")
    page.get_by_role("link", name="Edit").click()
    expect(comment(page)).to_have_value("Shorter, please")
    page.go_back()
    button(page, "Request changes").click()
    heading(page).to_have_text("Inbox")
    office.revise(operation, mail("Shorter"))
    page.goto(url(operation))
    expect(comment(page)).to_have_value("")
    alarm(page).to_have_count(0)


def test_an_edit_is_shown_but_not_laid_over_a_newer_version(office, visit):
    operation = office.submit("mail", mail("First"))
    page = visit(url(operation, "edit/"))
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Subject").fill("Mine")
    office.revise(operation, mail("Second"))
    page.goto("/")
    page.goto(url(operation, "edit/"))
    expect(page.get_by_text("Subject: Mine")).to_be_visible()
    expect(page.get_by_label("Subject")).to_have_value("Second")
    button(page, "Discard what I typed").click()
    page.reload()
    expect(page.get_by_text("Subject: Mine")).to_have_count(0)


def test_the_answer_to_the_largest_bulk_form_is_recognised(office, visit):
    page = visit(bulk("reject", *(office.submit("mail", mail(f"Number {n}")) for n in range(100))))
    button(page, "Reject 100 selected").click()
    expect(page.get_by_text("Rejected 100 operations")).to_be_visible()
    page.wait_for_load_state()
    alarm(page).to_have_count(0)


def test_a_draft_is_dropped_when_the_answer_itself_shows_the_result(office, visit):
    page = visit("/console/agents/")
    page.locator("#add [name=name]").fill("billing")
    button(page, "Add and show").click()
    heading(page).to_contain_text("New token for billing")
    page.wait_for_load_state()
    page.goto("/console/agents/")
    expect(page.locator("#add [name=name]")).to_have_value("")


def test_a_persons_profile_keeps_what_was_typed(office, visit):
    page = visit(f"/console/people/{office.add_person('olli').who.pk}/")
    page.get_by_label("Groups").fill("finance")
    page.reload()
    expect(page.get_by_label("Groups")).to_have_value("finance")


def test_the_note_after_a_restore_keeps_what_was_typed(office, visit):
    operation = office.submit("mail", mail())
    office.tamper(operation, restored_at=operation.created_at)
    page = visit(url(operation))
    page.get_by_label("If you found it").fill("In the relay's log")
    page.reload()
    expect(page.get_by_label("If you found it")).to_have_value("In the relay's log")
