"""Times, rates and Undo on the pages."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.helpers import mail, smtp_channel
from tests.web.browsing import bulk, button, visit  # noqa: F401
from tests.web.conftest import press, url, words_of

NINE = (datetime.now(UTC) + timedelta(days=3)).replace(hour=9, minute=0, second=7, microsecond=0)


def scheduled(world, subject="Offer", at=NINE):
    return world.submit("mail", mail(subject), send_at=at.isoformat())


def test_the_time_is_shown_in_the_readers_zone(office, mira):
    type(office.admin.who).objects.update(time_zone="Asia/Tokyo")
    operation = scheduled(office)
    assert re.search(r"Schedule for [\w ]+, 18:00 JST", words_of(mira.get(url(operation))))
    assert "18:00 JST" in words_of(mira.get("/"))
    assert "18:00 JST" in words_of(mira.get(bulk("approve", operation)))


def test_a_passed_time_says_that_it_goes_now(office, mira):
    operation = scheduled(office, at=datetime.now(UTC))
    assert "If you approve it, it goes now" in words_of(mira.get(url(operation)))


def test_the_editor_refuses_a_time_that_the_clocks_skip(office, mira):
    typed = {"send_at": "2031-03-30T02:30", "send_at_zone": "Europe/Berlin"}
    assert "the clocks change" in words_of(press(mira, scheduled(office), "edit", "edit/", **typed))


def test_the_wait_behind_a_rate_is_explained(office, mira, mailbox):
    office.configure(smtp_channel(mailbox, "rate = { count = 1, per = 3600 }"))
    operations = [office.submit("mail", mail(str(n)), expires_in=5000) for n in range(3)]
    said = words_of(mira.get(bulk("approve", *operations)))
    assert "the last leaves about" in said
    assert "1 of them would expire before its turn" in said


def test_an_undo_that_comes_too_late_says_so(office, mira):
    operation = office.reaches(office.approved("mail", mail()), "sent")
    answer = mira.post("/bulk/", {"undo": f"{operation.id}:1:0"}, follow=True)
    assert "1 approval could not be undone" in words_of(answer)


def test_the_editor_takes_a_time_in_the_browsers_zone(office, visit):  # noqa: F811
    operation = scheduled(office)
    page = visit(url(operation, "edit/"), timezone_id="Asia/Tokyo")
    expect(page.get_by_label("Send at")).to_have_value(f"{NINE:%Y-%m-%d}T18:00")
    button(page, "Save without approving").click()
    expect(page.get_by_text("You changed nothing")).to_be_visible()
    page.goto(url(operation, "edit/"))
    page.get_by_label("Send at").fill(f"{NINE:%Y-%m-%d}T20:30")
    button(page, "Save, approve and schedule").click()
    expect(button(page, "Undo")).to_be_visible()
    assert f"{office.get(operation).next_attempt_at.astimezone(ZoneInfo('Asia/Tokyo')):%H:%M}" == "20:30"


def test_a_bulk_approval_can_be_undone(office, visit, mailbox):  # noqa: F811
    office.configure(smtp_channel(mailbox, "undo = 600"))
    operations = [office.submit("mail", mail(name)) for name in "AB"]
    page = visit(bulk("approve", *operations))
    button(page, "Approve and send").click()
    button(page, "Undo").click()
    expect(page.get_by_text("Undid the approval of 2 operations")).to_be_visible()
    assert [office.get(operation).state for operation in operations] == ["pending", "pending"]
