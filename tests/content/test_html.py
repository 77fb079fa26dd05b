"""Which text of an HTML mail shows, and where its links lead."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from content.html import cleaning, markup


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


def test_many_classes_and_a_small_sheet_are_still_checked():
    sheet = "".join(f".a{{margin-left:{n}px}}" for n in range(100))
    html = f"<style>{sheet}</style>" + f'<p class="{"a " * 500}">Hello</p>' * 1000 + "<p hidden>wire it"
    assert markup.read(html).hidden_words == ["wire it"]


CSS = "p .a #b > + ~ * , { } ( ) [ ] : ; = @media @import color background font opacity var( --a url( calc( rgb( hsl("
CSS += " nth-child( 2n n - 1e999 -1 0 50% 1px none ' \\ /* !important linear-gradient( transform scale( lab( color( /"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*CSS.split(), " ", "color:", "p:"]), max_size=12).map("".join))
def test_any_css_can_be_read_and_drawn(css):
    html = f'<style>{css}{{color:red}}</style><style>p{{{css}}}</style><p class=a style="{css}">Hello</p>'
    assert "Hello" in cleaning.document(html)
