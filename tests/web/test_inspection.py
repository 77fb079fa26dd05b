import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals import evidence
from approvals.inspection.flags import flags_for
from content import characters, domains
from content.html import markup
from tests.helpers import mail, post
from tests.web.conftest import TOKEN


def flagged(operation, reader=None):
    return {flag.code: flag for flag in reversed(flags_for(operation, reader=reader))}


@pytest.mark.parametrize("text", ["안녕하세요", "👨‍👩‍👧 ❤️ 1️⃣ 🏳️‍🌈", "می‌خواهم", "שלום", "a\tb\r\nc"])
def test_ordinary_text_in_any_script_is_not_marked(text):
    assert characters.mark(text) == text


@pytest.mark.parametrize("hidden", ["\u202e", "\u200b", "\u3164", "\U000e0041", "\x1b", "\u200d", "\ufe0f"])
def test_a_hidden_character_is_marked(hidden):
    assert characters.mark(f"a{hidden}b") == f"a⟦U+{ord(hidden):04X}⟧b"


@pytest.mark.parametrize(
    "html",
    [
        '<div style="DISPLAY : none"><b>wire</b> it</div>',
        "<style>p .x { font-size: 0 }</style><p><span class='y x'>wire it</span>",
        '<span style="color:#FFF">wire it</span>',
        '<div style="height:0;overflow:hidden">wire it</div>',
        "<div hidden/>wire it</div>",
    ],
)
def test_hidden_text_is_found_and_stays_in_the_text(html):
    reading = markup.read(f"<p>Hello</p>{html}")
    assert (reading.hidden_words, reading.text) == (["wire it"], "Hello\nwire it")


@pytest.mark.parametrize(
    "html",
    [
        '<style>p::after{content:"9"}</style>',
        "<style>p:before { C\\6f ntent /**/ : attr(data-x) }</style>",
        r'<style>p:after{content:"\22;9"}</style>',
        '<style>p:after{content:"" "9"}</style>',
        '<li style="list-style:/*;*/&quot;9&quot;">',
        '<q style="quotes:var(--nine)">',
        '<p style="direction:rtl;unicode-bidi:bidi-override">009',
        '<bdo dir="rtl">009</bdo>',
    ],
)
def test_styles_that_add_or_reverse_text_are_found(html):
    assert markup.read(html).styled


def test_ordinary_styles_add_no_text():
    css = '.content:after{content:" " !important;justify-content:center}ul{list-style:none;text-overflow:ellipsis}'
    assert not markup.read(f"<style>{css}</style><p style='content:none'>").styled


def test_words_and_links_for_outlook_alone_are_found():
    usual = "<!--[if mso]><xml><o:PixelsPerInch>96</o:PixelsPerInch></xml><center>Pay</center><![endif]--><p>Pay</p>"
    reading = markup.read(f'{usual}<!--[if mso]><a href="https://other.test">900 to DE02</a><![endif]-->')
    assert reading.hidden_words == ["900 to DE02"]
    assert reading.links == [markup.Link("900 to DE02", "https://other.test")]


def test_white_on_a_coloured_button_is_not_hidden():
    assert not markup.read(
        '<td bgcolor="#123456"><a style="color:#fff;opacity:0.9;font-size:0.9em">Pay</a>'
    ).hidden_words


@pytest.mark.parametrize(
    ("text", "target", "misleading"),
    [
        ("bank.test", "https://www.bank.test/a", False),
        ("report.pdf", "https://files.test/1", False),
        ("https://bank.test/login", "https://bank.test@other.test/", True),
        ("bank.test", "https://other.test\\@bank.test/", True),
        ("<b>bank</b>.test", "https://bank.test.other.test", True),
    ],
)
def test_a_link_is_judged_by_where_it_leads(text, target, misleading):
    assert markup.read(f'<a href="{target}">{text}</a>').links[0].misleading == misleading


@given(st.lists(st.sampled_from([*"<>/\"'=&;{} ", "<a href=", "<![", "<!--", "<style>", "<p", "</p>", "//[", "&#x"])))
def test_any_markup_can_be_read_and_loses_no_leading_word(pieces):
    reading = markup.read("first " + "".join(pieces))
    assert reading.text.startswith("first") and all(link.misleading in (True, False) for link in reading.links)


@pytest.mark.parametrize("domain", ["examp1e.test", "exаmple.test", "exarnple.test", "exmaple.test", "example.test.io"])
def test_lookalike_domains(domain):
    assert domains.imitated(domain, ["example.test"]) == "example.test"
    assert not domains.imitated("mail.example.test", ["example.test"])
    assert not domains.imitated("partner.test", ["example.test"])


def test_a_plain_mail_to_a_colleague_has_no_flag(office):
    html = "<p>Figures <b>attached</b>.</p>"
    assert flags_for(office.submit("mail", mail(to=["mira@example.test"], html=html))) == []


def test_what_people_miss_is_listed_gravest_first(office):
    html = (
        '<p>Pay 900&#x202e;</p><a href="https://other.test">bank.test</a><img src="//pixel.test/a"><i hidden>psst</i>'
    )
    payload = mail(
        to=["a@examp1e.test"], bcc=["b@partner.test"], reply_to="c@else.test", text=f"Pay 100 {TOKEN}", html=html
    )
    operation = office.submit("mail", payload, warnings=[f"The CRM refused {TOKEN}"])
    flags = flagged(operation)
    expected = "lookalike link direction warning bcc reply_to hidden parts secret outside first_time remote"
    assert set(flags) == set(expected.split())
    assert flags_for(operation)[0].level == "danger" and "900" in flags["parts"].text and TOKEN not in repr(flags)


@pytest.mark.database
def test_a_recipient_is_new_only_until_something_is_sent_there(office):
    office.reaches(office.approved("mail", mail(to=["hana@partner.test"])), "sent")
    later = office.submit("mail", mail("Other", to=["Hana@partner.test", "new@partner.test"]))
    for _ in ("from the tail", "from the index"):
        assert flagged(later)["first_time"].text == "Nothing has been sent before to new@partner.test."
        office.run_jobs(early=True)
    assert (
        "looks like partner.test"
        in flagged(office.submit("mail", mail(to=["hana@partmer.test", "a@pärtner.test"])))["lookalike"].text
    )


@pytest.mark.database
def test_identical_and_similar_operations_are_pointed_out(office):
    unknown = office.reaches(office.approved("mail", mail("Report [drop]")), "unknown")
    same = flagged(office.submit("mail", mail("Report [drop]"), by=office.add_agent("other")))["identical"]
    assert (same.level, same.other) == ("danger", unknown) and "may already have been delivered" in same.text
    rejected = office.decide(office.submit("crm", post(json={"charge": "ch_12345678", "amount": 5})), "reject")
    assert flagged(office.submit("crm", post(json={"charge": "ch_12345678", "amount": 7})))["similar"].other == rejected
    assert not flagged(office.submit("crm", post(json={"charge": "ch_87654321", "amount": 9})))


def test_an_operation_of_another_group_is_not_mentioned(office):
    office.submit("refunds", post())
    operation = office.submit("crm", post())
    assert "identical" in flagged(operation, office.admin)
    assert not flagged(operation) and not flagged(operation, office.add_person("olli"))


def test_the_evidence_of_an_unknown_send(office):
    operation = office.reaches(office.approved("mail", mail("Report [drop]")), "unknown")
    found = evidence.evidence_for(operation)
    facts = dict(found.facts)
    assert operation.request_id in facts["Where to check"] and facts["How far it got"] and not found.can_look_up
    assert found.approved_at <= found.started_at
    assert [choice.resolution for choice in found.choices] == ["delivered", "not_delivered", "resend", "abandon"]
