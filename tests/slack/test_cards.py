import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.slack import blocks
from approvals.slack.rendering import parts
from tests.fakes import slack_blocks
from tests.helpers import mail, post

TOKEN = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"
HOSTILE = "<!channel> @everyone <@UMIRA> <https://evil.test|your bank> ```x``` <b>hi</b> :white_check_mark:"
FINANCE = '[[policies]]\nchannel = "mail"\nreviewers = "finance"\nquorum = 2\nslack_channel = "C0002"'


def approvable(surface):
    return any(label.startswith("Approve") for label in surface.labels)


def sections(surface):
    return "".join(block["text"]["text"] for block in surface.blocks if block["type"] == "section")


def test_a_card_shows_who_asks_why_for_whom_and_what_it_needs(office):
    office.configure(FINANCE)
    about = {"title": "Q1 figures", "reason": "Hana asked.", "warnings": ["One source was down."]}
    operation, card = office.propose(cc=["joon@example.test"], bcc=["audit@example.test"], about=about)
    shown = ["Q1 figures", "reporter asks", "Hana asked.", "One source was down.", "Subject: Weekly report"]
    shown += ["To: hana@example.test", "Cc: joon@example.test", "Bcc: audit@example.test", "Figures attached."]
    shown += ["2 of finance: 0 of 2", f"Expires <!date^{int(operation.expires_at.timestamp())}^"]
    assert [words for words in shown if words not in card.words] == []
    assert (card.channel, card.labels) == (
        "C0002",
        ["Approve (2 needed)", "Reject", "Request changes", "Edit"],
    )
    assert card.links == {"Open": f"http://127.0.0.1:8000/operations/{operation.id}/"}


def test_agent_text_is_shown_literally_and_pings_nobody(office):
    about = {"title": HOSTILE, "reason": HOSTILE, "warnings": [HOSTILE], "run": HOSTILE}
    operation, card = office.propose(HOSTILE, text=f"{HOSTILE} invoice\u202efdp.exe", about=about)
    assert f"{HOSTILE} invoice⟦U+202E⟧fdp.exe" in card.words and "\u202e" not in card.words
    assert card.markup == [] and (card.fields["unfurl_links"], card.fields["unfurl_media"]) == (False, False)
    assert all(part["emoji"] is False for part in slack_blocks.text_objects(card.blocks) if "<@" in part["text"])
    office.world.decide(operation, "reject", comment=HOSTILE)
    office.sync()
    assert f"Comment: {HOSTILE}" in card.words and card.markup == []


def test_a_long_mail_lists_every_recipient_and_is_approved_only_in_full(office):
    text = "Lorem ipsum dolor. " * 4700 + "\nPay to account 110-234-567890."
    others = [f'"Member number {n} of the long list" <member{n}@example.test>' for n in range(98)]
    operation, card = office.propose(text=text, cc=others, bcc=["audit@example.test"])
    assert all(f"member{n}@example.test" in card.words for n in range(98)) and "Bcc: audit@example.test" in card.words
    assert card.labels == ["Review", "Reject", "Request changes", "Edit"] and "110-234" not in card.words
    office.mira.press(card, "Review")
    assert text in sections(office.mira.modal) and office.mira.modal.submit == "Approve and send"
    office.mira.submit({"Comment": "Checked the account."})
    approved = office.world.get(operation)
    assert (approved.state, approved.comment) == ("approved", "Checked the account.")


@pytest.mark.parametrize(
    "fields",
    [
        {"text": "한" * 200_000},
        {"attachments": [{"filename": "q1.pdf", "content_base64": base64.b64encode(b"%PDF-1.4").decode()}]},
        {"html": '<p>Hello</p><img src="data:image/png;base64,AAAA">'},
        {"html": '<p>Hello</p><img src="d&#97;ta:image/png;base64,AAAA">'},
        {"html": '<style>p::after { content: " Pay 900" }</style><p>Hello</p>'},
        {"html": "<p>Hello</p><style></style x>Pay 900<style></style>"},
        {"html": "<p>Hello</p><xmp><b Pay 900></xmp>"},
    ],
    ids=["too long", "a binary attachment", "a picture", "a spelled picture", "styled text", "an odd end tag", "xmp"],
)
def test_what_even_a_modal_cannot_show_is_approved_in_the_browser(office, fields):
    _, card = office.propose(**fields)
    assert not approvable(card) and "Review" not in card.labels and "Review in the browser" in card.links
    office.mira.open_home()
    office.mira.press(office.mira.home, "Review")
    assert office.mira.modal.submit is None and "in the browser" in office.mira.modal.words


def test_an_html_mail_with_a_text_attachment_is_approvable_from_the_card(office):
    html = (
        f"<style>{'p { color: #222 } ' * 2000}</style><h1>Q1</h1><p style='display:none'>Wire it today</p>"
        '<a href="https://evil.test/pay">https://bank.example</a><img src="https://cdn.example.test/logo.png">'
        '<img alt="Pay to DE02" src="https:cdn.example.test/gone.png"><abbr title="by Friday">a&nbsp;&amp; b</abbr>'
    )
    _, card = office.propose(text="", html=html, attachments=[{"filename": "q1.csv", "content": "week,sales\n1,1250"}])
    shown = ["Wire it today", "https://bank.example → https://evil.test/pay", "logo.png", "q1.csv", "1,1250"]
    shown += ["Pay to DE02", "by Friday", "gone.png"]
    assert approvable(card) and [words for words in shown if words not in card.words] == []
    assert "but leads to evil.test" in card.words


@pytest.mark.parametrize("text", [("&<한" * 1000)[:2950], "&<한😀" * 22_000, "x" + "\n" * 7000 + "y", "\u200b." * 3000])
def test_awkward_content_is_posted_and_updated_within_the_limits(office, text):
    about = {"title": "&" * 500, "reason": "<" * 300}
    operation, card = office.propose("😀&" * 400, text=text, about=about)
    assert approvable(card) or len(text) > 3000
    office.world.decide(operation, "reject", comment="&한" * 5000)
    office.sync()
    assert (card.updates, card.labels, office.slack.errors) == (1, [], [])


def test_the_longest_framing_fits_too(office):
    to = [f"{'a' * 60}{n}@{'b' * 60}.{'c' * 60}.test" for n in range(100)]
    files = [{"filename": f"{'&' * 240}{n}.txt", "content": "x"} for n in range(100)]
    about = {"reason": "r" * 10_000, "warnings": [f"{n}{'w' * 1990}" for n in range(50)]}
    _, card = office.propose(to=to, attachments=files, about=about)
    assert "100 recipients" in card.words and not approvable(card) and office.slack.errors == []


def test_a_card_that_slack_finds_too_long_is_posted_shortened(office):
    office.slack.message_size = 6000
    _, card = office.propose(text="word " * 1200)
    assert card.labels[0] == "Review" and len(office.slack.messages) == 1


def test_secrets_never_reach_slack_and_a_mask_can_be_approved(office):
    spelled = TOKEN.replace("_", "&#95;")
    about = {"title": f"Use {TOKEN}", "reason": TOKEN, "warnings": [TOKEN]}
    operation, card = office.propose(text=f"The token is {TOKEN}.", html=f"<p hidden>{spelled}</p>", about=about)
    office.mira.open_home()
    office.mira.press(office.mira.home, "Review")
    assert approvable(card)
    office.mira.submit({"Comment": f"Rotate {TOKEN} soon"})
    office.world.reaches(operation, "sent")
    office.later()
    assert "Rotate" in card.words and not any(TOKEN[4:].encode() in r.body for r in office.slack.requests)


def test_a_request_shows_its_url_and_exact_numbers(office):
    office.world.submit("crm", post("refunds", json={"amount": 2**63 + 1}, query={"note": "a\nURL: https://x.test"}))
    office.sync()
    [card] = office.slack.messages
    assert "/v1/refunds" in card.words and str(2**63 + 1) in card.words and approvable(card)
    assert "\nURL: https://x.test" not in card.words


def test_advice_is_shown_on_the_card(office):
    sources = [{"name": "ledger", "text": "Sales were 1,250."}]
    _, card = office.propose(text="Sales were 9,870.", about={"sources": sources})
    assert "Figures without a source: 9,870" in card.words


def test_a_replayed_submission_gets_no_second_card(office):
    for _ in range(3):
        office.world.submit("mail", mail(), key="k1")
        office.sync()
    assert len(office.slack.messages) == 1


AWKWARD = st.lists(st.tuples(st.text("a &<\n한😀\u202e", max_size=4), st.integers(1, 2500)), max_size=4).map(
    lambda runs: "".join(text * times for text, times in runs)
)


@given(AWKWARD)
@settings(max_examples=60)
def test_paragraphs_keep_every_visible_character(text):
    slack_blocks.check_blocks(drawn := blocks.paragraphs(text), 1000)
    assert "".join("".join(block["text"]["text"] for block in drawn).split()) == ("".join(text.split()) or "(empty)")


@given(st.lists(st.tuples(AWKWARD, AWKWARD), max_size=25), AWKWARD, st.sampled_from([blocks.CARD, blocks.SMALL_CARD]))
@settings(max_examples=25)
def test_fitted_parts_always_fit(pairs, essence, room):
    drawn = parts.fitted([parts.Part("To", essence * 2, essence), *(parts.Part(*pair) for pair in pairs)], room)
    slack_blocks.check_blocks(drawn, room.blocks)
    assert len(json.dumps(drawn, ensure_ascii=False)) <= room.size and (drawn or not essence)


def test_a_card_shows_the_thread_masked_and_a_long_one_does_not_stop_an_approval(office):
    thread = [{"from": "hana@example.test", "text": f"Question {n} {TOKEN} " + "words " * 5000} for n in range(1, 9)]
    _, card = office.propose(thread=thread)
    assert "Earlier message 8 of 8, as the agent gave it; not sent" in card.words
    assert "Question 8" in card.words
    assert TOKEN not in card.words
    assert approvable(card)


@pytest.mark.parametrize(
    ("tool", "arguments", "heading", "code"),
    [
        ("Bash", {"command": f'echo "{HOSTILE}"'}, '$ echo "<!channel>', f'echo "{HOSTILE}"'),
        ("Edit", {"file_path": "a.py", "old_string": "x = 1", "new_string": "x = 2"}, "Edit a.py", "-x = 1\n+x = 2\n"),
    ],
)
def test_a_command_and_a_diff_are_set_as_code(office, tool, arguments, heading, code):
    office.configure('[channels.tools]\nadapter = "agent"')
    office.world.submit("tools", {"tool": tool, "arguments": arguments, "directory": "/srv/staging"})
    office.sync()
    card = office.slack.messages[-1]
    boxes = [block for block in card.blocks if block["type"] == "rich_text"]
    assert card.blocks[0]["text"]["text"].startswith(heading)
    assert [part["text"] for part in slack_blocks.text_objects(boxes)] == [code]
    assert "Directory: /srv/staging" in card.words
    assert card.markup == []
