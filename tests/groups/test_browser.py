"""A group in a real browser: the first screen, and ticks through Back, reload and a correction."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.groups import campaigns
from tests.groups.campaigns import PLANTED, renewals
from tests.groups.conftest import path_of, propose
from tests.web.browsing import button, heading, visit  # noqa: F401 - a fixture

pytestmark = pytest.mark.django_db(transaction=True)


def box(page, number):
    return page.get_by_label(f"Include row {number}", exact=True)


def unticked(page):
    rows = page.locator("[data-row]:has([data-operation]:not(:checked))")
    return sorted(int(row.get_attribute("data-row")) for row in rows.all())


def test_a_mailing_is_decided_in_four_clicks_on_a_phone(office, visit):  # noqa: F811
    operations = propose(office, renewals(40, "html", planted_in=31))
    page = visit("/", viewport={"width": 390, "height": 664})
    page.get_by_role("link", name="and 39 like it").click()
    expect(page.get_by_text(PLANTED).first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_text("Reject this one…").click()
    button(page, "Reject row 31").click()
    expect(page.get_by_text("Rejected 1 operation.")).to_be_visible()
    button(page, "Approve and send 39 selected").click()
    expect(page.get_by_text("Approved 39 operations.")).to_be_visible()
    assert [office.get(op).state for op in operations] == ["approved"] * 30 + ["rejected"] + ["approved"] * 9


def test_ticks_stay_with_their_versions(office, visit):  # noqa: F811
    payloads = renewals(12)
    operations = propose(office, payloads)
    page = visit(path_of(operations[0]))
    for number in (4, 7):
        box(page, number).uncheck()
    page.get_by_role("link", name="4", exact=True).click()
    heading(page).to_contain_text("your plan renews")
    office.decide(operations[3], "reject")
    office.revise(operations[9], payloads[9] | {"subject": payloads[8]["subject"]})
    propose(office, renewals(14)[13:])
    page.go_back()
    # The rows have moved up by one. Unticked are the seventh, the revised one and the newcomer.
    expect(button(page, "Approve and send 9 selected")).to_be_visible()
    assert unticked(page) == [6, 9, 12]

    page.get_by_label("Comment").fill("Checked with billing")
    page.get_by_text("Correct the shared text…").click()
    page.get_by_label("Replace these words").fill("Friday")
    page.get_by_label("With these").fill("Saturday")
    button(page, "Correct all 12").click()
    expect(page.get_by_text("Corrected 12 operations.")).to_be_visible()
    expect(page.get_by_label("Comment")).to_have_value("Checked with billing")
    expect(button(page, "Approve and send 9 selected")).to_be_visible()

    office.decide(office.get(operations[0]), "edit", by=office.add_person("olli"), payload=payloads[0])
    page.reload()
    expect(button(page, "Approve and send 8 selected")).to_be_visible()
    assert unticked(page) == [1, 6, 9, 12]


def test_the_sum_follows_the_ticks_and_the_keys_work(office, visit):  # noqa: F811
    payloads = campaigns.refunds(6)
    for number, payload in enumerate(payloads):
        payload["json"]["amount"] = 50_005 + number
    page = visit(path_of(propose(office, payloads, "payments")[0]))
    expect(page.locator("[data-sum]")).to_have_text("$3,000.45")
    assert Axe().run(page).response["violations"] == []
    page.keyboard.press("j")
    page.keyboard.press("x")
    expect(page.locator("[data-sum]")).to_have_text("$2,500.40")
