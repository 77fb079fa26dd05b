"""An HTML mail in its frame, in a real browser."""

import socket

import pytest
from django.conf import settings
from playwright.sync_api import expect

from tests.helpers import mail
from tests.web.conftest import signed_in, url
from tests.web.test_html_reading import MAILS

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
LINES = "<p>A line of the terms.</p>" * 60
WIDE = '<table width="600" style="width:600px"><tr><td>Team plan<td align="right">Renews at $499.</table>'

# Whether the element's text lies inside the frame, unscrolled, with nothing over it and nothing cutting it off.
IS_IN_VIEW = """element => {
  const range = document.createRange();
  range.selectNodeContents(element);
  const box = [...range.getClientRects()].at(-1);
  return element.contains(document.elementFromPoint(box.right - 1, box.bottom - box.height / 3));
}"""
BACKGROUND = """element => {
  for (; element; element = element.parentElement) {
    const colour = getComputedStyle(element).backgroundColor;
    if (colour !== "rgba(0, 0, 0, 0)") return colour;
  }
}"""


@pytest.fixture
def show(browser, live_server, office):
    """Opens the page of a mail with this HTML."""
    contexts, errors = [], []

    def open_page(html, **options):
        context = browser.new_context(**options)
        contexts.append(context)
        session = signed_in(office.admin).cookies[settings.SESSION_COOKIE_NAME]
        context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(live_server.url + url(office.submit("mail", mail(f"Mail {len(contexts)}", html=html))))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


def drawn(page, text="Renews at $499."):
    return page.frame_locator("iframe.mail").get_by_text(text).last


@pytest.mark.parametrize(
    "start",
    [
        '<body style="background:#111827">',
        '<body bgcolor="#111827">',
        '<html style="background:#111827"><body>',
        '<head><style>.night{background:#111827}</style></head><body class="night">',
    ],
)
def test_the_mails_own_background_is_drawn(show, start):
    page = show(f'{start}<p style="color:#fff">Renews at $499.</p>')
    assert drawn(page).evaluate(BACKGROUND) == "rgb(17, 24, 39)"


@pytest.mark.parametrize(
    "start",
    [
        '<body background="{}">',
        '<body style="background:url({})">',
        '<table><tr><td background="{}">',
        '<style>div{{background-image:url("{}")}}</style>\r\n<div>',
    ],
)
def test_text_over_a_picture_can_be_read_and_the_picture_is_not_loaded(show, start):
    with socket.create_server(("127.0.0.1", 0)) as remote:
        picture = f"http://127.0.0.1:{remote.getsockname()[1]}/night.png"
        page = show(start.format(picture) + '<p style="color:#fff">Renews at $499.</p>')
        assert drawn(page).evaluate(BACKGROUND) == "rgb(75, 85, 99)"
        remote.setblocking(False)
        with pytest.raises(BlockingIOError):
            remote.accept()


@pytest.mark.parametrize(
    "html",
    [
        f"<style>html,body{{height:100%;overflow:hidden}}</style>{LINES}<p>Renews at $499.",
        f'<body style="height:100vh!important;overflow:hidden!important">{LINES}<p>Renews at $499.',
        '<div style="min-height:100vh">Hello</div><p>Renews at $499.',
        "<style>@media screen{div{height:calc(100dvh + 9px)}}</style><div>Hello</div><p>Renews at $499.",
        f'<div style="height:100vh;overflow:hidden">{LINES}<p>Renews at $499.</div>',
        f'<div style="position:fixed;inset:0;overflow:auto">{LINES}<p>Renews at $499.</div>',
        f'<div style="overflow:hidden">{WIDE}</div>',
        f'<body style="overflow-x:hidden">{WIDE}',
        "<details><summary>PolicyResult</summary><p>Renews at $499.</details>",
    ],
    ids=["page", "body", "vh", "calc", "box", "fixed", "wide box", "wide body", "details"],
)
def test_no_style_cuts_the_mail_off(show, html):
    assert drawn(show(html, **PHONE)).evaluate(IS_IN_VIEW)


def test_text_that_the_recipient_may_lose_is_pointed_out(show):
    page = show(f'<div style="max-height:40px;overflow:hidden">{LINES}</div>')
    expect(page.get_by_text("Its styles cut some text off")).to_be_visible()


def test_a_wide_table_is_scaled_to_fit_a_phone(show):
    page = show(WIDE, **PHONE)
    assert drawn(page).evaluate(IS_IN_VIEW)
    expect(page.get_by_text("Scaled to fit")).to_be_visible()
    page.get_by_role("button", name="Show actual size").click()
    expect(page.get_by_text("scroll to see all of it")).to_be_visible()


def test_a_narrowed_window_scales_the_mail(show):
    page = show(WIDE, **DESKTOP)
    expect(page.get_by_text("Scaled to fit")).to_be_hidden()
    page.set_viewport_size(PHONE["viewport"])
    expect(page.get_by_text("Scaled to fit")).to_be_visible()
    assert drawn(page).evaluate(IS_IN_VIEW)


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize(("name", "text"), [("mjml", "$19.00"), ("foundation", "$600"), ("transactional", "$499.00")])
def test_a_stock_template_is_drawn_whole(show, screen, name, text):
    page = show((MAILS / f"{name}.html").read_text(), **screen)
    assert drawn(page, text).evaluate(IS_IN_VIEW)
    expect(page.locator("[data-uncut]:visible, [data-scrolls]:visible")).to_have_count(0)
