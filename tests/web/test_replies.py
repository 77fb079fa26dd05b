"""A reply beside its thread, with its pictures and files."""

import base64
import json

import pytest
from playwright.sync_api import expect

from approvals import editing
from approvals.inspection.flags import flags_for
from tests.content.test_pictures import picture
from tests.web.browsing import visit  # noqa: F401
from tests.web.conftest import TOKEN, press, url, words_of
from tests.web.test_mail_frame import DESKTOP, PHONE

THREAD = [{"from": "Hana <HANA@example.test>", "cc": "joon@xn--strae-oqa.example", "text": f"<b>Why</b> {TOKEN}?"}]
REPLY = {"to": ["hana@example.test"], "subject": "Re: Order", "markdown": "It is 10.", "thread": THREAD}


def file(name, data, **more):
    return {"filename": name, "content_base64": base64.b64encode(data).decode(), **more}


def warnings(operation):
    return [flag.text for flag in flags_for(operation) if flag.level != "note"]


@pytest.mark.parametrize("page", ["", "edit/"])
def test_the_thread_is_shown_as_the_agents_account_and_masked(office, mira, page):
    words = words_of(mira.get(url(office.submit("mail", REPLY), page)))
    assert "as the agent gave them; not sent" in words
    assert words.count("<b>Why</b>") == 1
    assert TOKEN not in words


def test_a_plain_reply_raises_no_warning(office):
    assert warnings(office.submit("mail", REPLY | {"cc": "joon@straße.example"})) == []


def test_a_recipient_who_is_not_in_the_thread_is_pointed_out(office):
    operation = office.submit("mail", REPLY | {"cc": "sales@example.test"})
    assert warnings(operation) == ["Not in the thread that this answers: sales@example.test."]


def test_a_quoted_customers_words_are_no_slip(office):
    thread = [{"from": "hana@example.test", "text": "See attached, [Your Name]"}]
    assert warnings(office.submit("mail", REPLY | {"thread": thread, "quote": True})) == []


def test_the_editor_offers_only_the_markdown(office):
    fields = editing.fields_of(office.submit("mail", REPLY))
    assert [field.label for field in fields if not field.spare] == ["To", "Subject", "Markdown", "Quote the thread"]
    assert not {"Text", "HTML"} & {field.label for field in fields}


@pytest.mark.parametrize(
    ("typed", "html"), [("It is 12.", "It is 12."), ("It is **10**.", "It is <strong>10</strong>.")]
)
def test_one_edit_changes_what_leaves(office, mira, mailbox, typed, html):
    operation = office.submit("mail", REPLY)
    press(mira, operation, "approve", "edit/", **{"payload.markdown": typed})
    office.reaches(operation, "sent")
    assert mailbox.about("Order")[0].message.get_body(("html",)).get_content().strip() == f"<p>{html}</p>"


def test_a_revision_that_returns_the_stale_html_shows_the_new(office, mira):
    operation = office.submit("mail", REPLY)
    office.revise(operation, json.loads(operation.current.payload) | {"markdown": "It is 12."})
    assert "It is 12." in mira.get(url(operation, "versions/2/html/")).text


def test_a_files_claimed_type_is_not_trusted(office, mira):
    files = [file("a.png", b"<svg><script/></svg>", content_id="a"), file("b.txt", picture())]
    operation = office.submit("mail", REPLY | {"markdown": "![](cid:a)", "attachments": files})
    assert "src=" not in mira.get(url(operation, "versions/1/html/")).text
    assert words_of(mira.get(url(operation, "versions/1/pictures/"))).endswith("} b.txt · PNG")


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_reply_with_its_pictures_in_a_browser(office, visit, screen):  # noqa: F811
    files = [file("logo.png", picture(), content_id="logo"), file("terms.pdf", picture("PDF", (600, 200), pages=7))]
    page = visit(url(office.submit("mail", REPLY | {"markdown": "![Logo](cid:logo)", "attachments": files})), **screen)
    expect(page.frame_locator("iframe.mail >> nth=0").locator("img")).to_have_js_property("naturalWidth", 120)
    page.locator("iframe.pictures").scroll_into_view_if_needed()
    expect(page.frame_locator("iframe.pictures").get_by_text("Only the first 5 of 7 pages")).to_be_visible()
    thread, draft = page.locator(".thread").bounding_box(), page.locator(".draft").bounding_box()
    assert (thread["y"] == draft["y"]) == (screen is DESKTOP)
