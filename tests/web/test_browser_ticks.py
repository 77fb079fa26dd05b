"""A tick stays with its operation and version, whatever the browser does with the page."""

import pytest
from playwright.sync_api import expect

from approvals import actions
from tests.helpers import mail
from tests.web import browsing
from tests.web.browsing import bulk, button, heading, slow_down
from tests.web.conftest import unknown
from tests.world import refused

visit = browsing.visit

either_way = pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without"])


def submit(office, names):
    return {name: office.submit("mail", mail(name, to=[f"{name}@example.test"], text=name)) for name in names}


def expect_ticked(page, verb, names):
    boxes = page.get_by_role("checkbox", name=verb, checked=True).and_(page.locator("[data-operation]"))
    expect(boxes).to_have_count(len(names))
    assert {box.get_attribute("aria-label") for box in boxes.all()} == {f"{verb} {name}" for name in names}


@either_way
def test_what_was_unticked_stays_unsent_after_a_visit_to_another_and_back(office, visit, scripts):
    names = [f"N{n:02}" for n in range(1, 31)]
    made = submit(office, reversed(names))
    page = visit("/", java_script_enabled=scripts)
    for name in ["all"] if scripts else names:
        page.get_by_label(f"Select {name}").check()
    button(page, "Review and approve").click()
    for name in ("N04", "N12", "N22"):
        page.get_by_label(f"Include {name}").uncheck()
    page.get_by_role("link", name="N04").click()
    heading(page).to_have_text("N04")
    button(page, "Reject").click()
    heading(page).to_have_text("N05")
    page.go_back()
    page.go_back()
    button(page, "Approve and send").click()
    heading(page).to_have_text("Inbox")
    left = {name: office.get(op).state for name, op in made.items() if office.get(op).state != "approved"}
    assert left == {"N04": "rejected", "N12": "pending", "N22": "pending"}


@either_way
def test_the_inbox_never_moves_a_tick_to_another_operation_or_version(office, visit, scripts):
    made = submit(office, "ABCDEF")
    page = visit("/", java_script_enabled=scripts)
    for name in "CA":
        page.get_by_label(f"Select {name}", exact=True).check()
    page.get_by_role("link", name="D", exact=True).click()
    heading(page).to_have_text("D")
    office.decide(made["D"], "reject")
    office.revise(made["A"], mail("A", text="Another text"))
    page.go_back()
    expect_ticked(page, "Select", "C")


def test_a_reload_keeps_the_ticks_but_not_on_a_revision(office, visit):
    made = submit(office, "ABCD")
    page = visit(bulk("approve", *made.values()))
    page.get_by_label("Include B").uncheck()
    office.revise(made["C"], mail("C", text="Another text"))
    page.reload()
    expect_ticked(page, "Include", "AD")
    page.get_by_label("Include C").check()
    page.reload()
    expect_ticked(page, "Include", "ACD")
    office.revise(office.get(made["C"]), mail("C", text="A third text"))
    page.reload()
    expect_ticked(page, "Include", "AD")


def test_without_javascript_a_reload_ticks_nothing_and_says_so(office, visit):
    page = visit(bulk("approve", *submit(office, "AB").values()), java_script_enabled=False)
    page.get_by_label("Include B").uncheck()
    page.reload()
    expect(page.get_by_label("Include B")).not_to_be_checked()
    expect(page.locator("noscript .banner")).to_be_visible()


def test_a_page_from_the_back_forward_cache_is_brought_up_to_date(office, visit):
    made = submit(office, "ABC")
    page = visit(bulk("approve", *made.values()))
    page.get_by_label("Include B").uncheck()
    office.revise(made["C"], mail("C", text="Another text"))
    with page.expect_navigation():  # a driven browser has that cache off, so this is the event that it would send
        page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))")
    expect_ticked(page, "Include", "A")


@either_way
def test_an_outage_is_resent_without_what_was_revoked_cancelled_or_unticked(office, visit, scripts):
    made = {name: unknown(office, name) for name in "ABCDE"}
    refused(office.decide, made["B"], "revoke")
    refused(actions.cancel, office.agent, made["C"].id)
    page = visit("/unknown/", java_script_enabled=scripts)
    expect(page.get_by_text("Stopped", exact=True)).to_have_count(2)
    page.get_by_label("Select D").uncheck()
    page.get_by_role("link", name="A [drop]").click()
    heading(page).to_have_text("A [drop]")
    office.resolve(made["A"], "delivered")
    page.go_back()
    expect_ticked(page, "Select", ["E [drop]"])
    page.get_by_label("Select B").check()
    button(page, "Settle or resend").click()
    expect(page.get_by_text("revoked the approval")).to_be_visible()
    expect_ticked(page, "Include", ["E [drop]"])
    page.locator("[value=resend]").check()
    page.get_by_label("Note").fill("The relay was down")
    button(page, "Apply to").click()
    expect(page.get_by_text("Settled 1 operation")).to_be_visible()
    assert [office.get(made[name]).state for name in "BCDE"] == ["unknown", "unknown", "unknown", "approved"]


def test_select_all_leaves_out_what_is_possibly_sent(office, visit):
    made = submit(office, "AB")
    office.tamper(made["A"], restored_at=made["A"].created_at)
    page = visit("/")
    page.get_by_label("Select all").check()
    expect_ticked(page, "Select", "B")


@either_way
def test_one_is_rejected_on_the_bulk_page_and_the_rest_stay_as_they_were(office, visit, scripts):
    made = submit(office, "ABC")
    page = visit(bulk("approve", *made.values()), java_script_enabled=scripts)
    slow_down(page)
    page.get_by_label("Include C").uncheck()
    page.get_by_label("Comment").fill("Thanks")
    page.get_by_text("Reject this one").first.click()
    page.get_by_label("Why you reject A").fill("Wrong customer")
    button(page, "Reject A").click()
    expect(page.get_by_text("Its state is now: rejected")).to_be_visible()
    expect_ticked(page, "Include", "B")
    button(page, "Approve and send").click()
    heading(page).to_have_text("Inbox")
    outcomes = [(office.get(op).state, office.get(op).comment) for op in made.values()]
    assert outcomes == [("rejected", "Wrong customer"), ("approved", "Thanks"), ("pending", "")]
