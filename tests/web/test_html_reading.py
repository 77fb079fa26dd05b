"""What is pointed out about an HTML mail, and what is not."""

from pathlib import Path

import pytest

from adapters.preview import Body, Preview
from approvals.inspection.flags import about_content
from content.html import cleaning, markup
from tests.helpers import mail
from tests.web.conftest import url

MAILS = Path(__file__).parent / "mails"


def alarms(html, text=""):
    bodies = [body for body in (Body("HTML", html, "html"), Body("Text", text)) if body.text]
    preview = Preview("mail", "Send", bodies=bodies).masked()
    return [flag.code for flag in about_content(preview) if flag.level != "note"]


@pytest.mark.parametrize("name", ["mjml", "foundation", "transactional"])
def test_a_stock_template_raises_no_alarm(office, name):
    assert alarms((MAILS / f"{name}.html").read_text()) == []


@pytest.mark.parametrize(
    "preheader",
    [
        '<span style="display:none">Your <b>invoice</b> is ready.</span>',
        '<div style="max-height:0;overflow:hidden">Your invoice is ready.&#847;&zwnj;&nbsp;&#847;&zwnj;</div>',
        '<div style="font-size:1px">Your invoice is ready.</div><div hidden>\u200c\xa0\u200c\xa0</div>',
    ],
)
def test_a_preheader_is_the_preview_text(office, preheader):
    html = f"{preheader}<p>Hello</p>"
    assert markup.read(html).preview_text == "Your invoice is ready."
    assert alarms(html, text="Hello") == []


@pytest.mark.parametrize(
    "html",
    [
        "<p hidden>Nothing else is here.</p>",
        "<p>Hello</p><p hidden>&lt;!-- wire it</p>",
        '<p style="color:#fff">Renews at $499.</p><p>Hello</p>',
        f"<p hidden>{'Too long for an inbox. ' * 20}</p><p>Hello</p>",
        "<p hidden>Your invoice</p><p hidden>wire it</p><p>Hello</p>",
        "<p hidden>Your invoice</p><p>Hello</p><p hidden>wire it</p>",
    ],
)
def test_other_hidden_text_is_no_preview_text(office, html):
    assert alarms(html) == ["hidden"]


def test_a_figure_in_the_preview_text_alone_is_pointed_out(office):
    assert alarms("<p hidden>Pay 900</p><p>Pay 100</p>", text="Pay 100") == ["parts"]


def test_a_joiner_that_keeps_a_cell_open_gets_no_label():
    assert "\u200d" not in cleaning.document((MAILS / "foundation.html").read_text())


def test_the_page_shows_the_preview_text(office, mira):
    operation = office.submit("mail", mail(html=(MAILS / "transactional.html").read_text()))
    assert "<dt>Preview text</dt><dd><bdi>Your invoice is ready." in mira.get(url(operation)).text


@pytest.mark.parametrize(
    "html",
    [
        "<b>Password:</b> Tr0ub4dor-9x",
        'Password: <b title="a>b">Tr0ub4dor-9x</b>',
        '<a href="https://a.test/?id=1&amp;sig=Tr0ub4dor-9x">Open</a>',
    ],
)
def test_a_secret_in_html_is_masked_and_flagged(office, mira, html):
    operation = office.submit("mail", mail(html=html))
    pages = [mira.get(url(operation, rest)).text for rest in ("", "edit/", "versions/1/html/")]
    assert "Tr0ub4dor" not in "".join(pages)
    assert "looks like a secret" in pages[0]


@pytest.mark.parametrize(
    "html",
    [
        f"<style>i {'div ' * 20}{{color:red}}</style><i></i>" + "<div>" * 100,
        f"<style>{'*{color:red}' * 2000}</style>" + "<p>a</p>" * 2000,
        f"<style>{'a{' * 5000}</style>",
        f"<style>{'p{color:red}' * 20_000}</style>",
        f"<p style='width:{'9' * 5000}px'>",
        f"<p style='--a:{'var(--a)' * 50};color:var(--a)'>",
    ],
    ids=["backtracking", "rules", "nesting", "length", "number", "variables"],
)
def test_styles_that_would_take_too_long_are_reported_as_unchecked(office, html):
    assert "unchecked" in alarms(html)
    assert not cleaning.is_read_in_full(html)
