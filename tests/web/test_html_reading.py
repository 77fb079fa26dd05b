"""What is pointed out about an HTML mail, and what is not."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.preview import Body, Preview
from approvals.inspection.content import about_content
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
    "html",
    [
        '<body style="background:#111827"><p style="color:#fff">Pay</p>',
        '<body bgcolor="111827" text="white">Pay',
        '<html style="background:black"><p style="color:white">Pay',
        '<style>.night{background:hsl(0 0% 10%)}</style><body class="night"><font color="#fff">Pay</font>',
        '<td style="font-size:0"><div style="font-size:14px">Pay</div></td>',
        '<div style="font-size:0"><p style="font:bold 1rem/2 Arial">Pay</p><font size="3">now</font></div>',
        '<style>.row{font-size:0}.row .cell{font-size:medium}</style><div class="row"> <b class="cell">Pay</b> </div>',
        '<div style="visibility:hidden"><b style="visibility:visible">Pay</b></div>',
        '<style>p{display:none}</style><p style="display:block">Pay',
        "<style>#a{color:#000}p{color:#fff}.menu p{display:none}</style><p id=a>Pay",
        "<style>tr:first-child{background:#333}</style><table><tr><td style='color:#fff'>Pay<tr><td>now</table>",
        "<style>a:hover{color:#fff}p::before{display:none}</style><p><a href=/a>Pay</a>",
        '<div style="background:linear-gradient(#123,#456);color:#fff">Pay</div>',
        '<div style="background:url(https://a.test/b.png);color:#fff">Pay</div>',
        "<style>p:nth-child(+),p:nth-child(2n +),p:nth-child(){color:color()}</style><p>Pay",
        '<div style="color:#fff"><a href="/a">Pay</a></div>',
        '<div style="display:none">&zwnj;&nbsp;</div>Pay',
        '<!--[if mso]><center>Pay</center><![endif]--><a href="/a" style="mso-hide:all">Pay</a>',
    ],
)
def test_text_that_shows_is_not_called_hidden(html):
    assert markup.read(html).hidden_words == []


@pytest.mark.parametrize(
    "html",
    [
        '<div style="font-size:0"><b style="font-size:2em">wire it</b></div>',
        '<div style="font-size:0"><b style="font-size:150%">wire it</b></div>',
        '<div style="font:0/0 a">wire it</div>',
        '<div style="background:#111827"><b style="color:rgb(17 24 39)">wire it</b></div>',
        '<div style="background:#000">wire it</div>',
        '<b style="color:#fefefe">wire it</b>',
        '<b style="color:rgba(0,0,0,.02)">wire it</b>',
        '<b style="color:oklch(1 0 0)">wire it</b>',
        '<b style="-webkit-text-fill-color:#fff;color:#000">wire it</b>',
        '<b style="background:currentColor">wire it</b>',
        '<x-a style="background:#000"><b style="color:#fff">wire it</b></x-a>',
        '<b style="d\\69splay:/**/none;display:nonsense">wire it</b>',
        '<div style="opacity:.2"><b style="opacity:20%">wire it</b></div>',
        '<b style="position:absolute;left:-100em">wire it</b>',
        '<b style="position:absolute;left:9999px">wire it</b>',
        '<div style="transform:scale(0)">wire it</div>',
        '<b style="mso-hide:all">wire it</b>',
        '<style>b{display:none!important}</style><b style="display:block">wire it</b>',
        "<style>:root{--ink:#fff}b{color:var(--ink)}</style><b>wire it</b>",
        "<style>p+div>[data-a^=x]{display:none}</style><div><b data-a=xy>wire it</b></div>",
        "<style>b:not(.a){display:none}</style><b>wire it</b>",
        "<style>@media(min-width:1px){b{display:none}}@media(max-width:0){b{display:block}}</style><b>wire it</b>",
        "<style>@media(max-width:480px){b{color:#fff}}</style><b>wire it</b>",
        f"<b class='{'a ' * 50} z'>wire it</b><style>.z{{display:none}}</style>",
    ],
)
def test_text_that_does_not_show_is_found(html):
    assert markup.read(f"<p>Hello</p>{html}").hidden_words == ["wire it"]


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
    "text", ["Node.js", "README.md", "setup.py", "main.rs:12", "ASP.NET", "package.json", "os.path", "logs.tar.zip"]
)
def test_a_name_with_a_dot_is_no_site(text):
    assert not markup.Link(text, "https://code.test/a").misleading


@pytest.mark.parametrize(
    "text",
    [
        "Bank.com",
        "bank.pl",
        "bank.finance",
        "www.bank.md",
        "https://bank.sh",
        "bank.rs/login",
        "bank.c\u043em",
        "банк.рф",
    ],
)
def test_a_site_that_a_link_does_not_lead_to_is_an_alarm(text):
    assert markup.Link(text, "https://other.test/bank.com").misleading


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


def test_many_classes_and_a_small_sheet_are_still_checked():
    sheet = "".join(f".a{{margin-left:{n}px}}" for n in range(100))
    html = f"<style>{sheet}</style>" + f'<p class="{"a " * 500}">Hello</p>' * 1000 + "<p hidden>wire it"
    assert markup.read(html).hidden_words == ["wire it"]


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


CSS = "p .a #b > + ~ * , { } ( ) [ ] : ; = @media @import color background font opacity var( --a url( calc( rgb( hsl("
CSS += " nth-child( 2n n - 1e999 -1 0 50% 1px none ' \\ /* !important linear-gradient( transform scale( lab( color( /"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*CSS.split(), " ", "color:", "p:"]), max_size=12).map("".join))
def test_any_css_can_be_read_and_drawn(css):
    html = f'<style>{css}{{color:red}}</style><style>p{{{css}}}</style><p class=a style="{css}">Hello</p>'
    assert "Hello" in cleaning.document(html)
