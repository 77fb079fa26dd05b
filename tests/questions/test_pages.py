import pytest

from adapters import exact
from tests.questions.samples import ASK, CARRIER, RETURN, TWO_PEOPLE
from tests.web.conftest import TOKEN, press, signed_in, url, words_of

FILLED = {"answer-text-1-0": "A-1042", "answer-text-1-1": "19.90", "answer-option-1-3": "1"}


@pytest.fixture
def mira(world):
    world.configure(ASK)
    return signed_in(world.admin)


def test_a_question_has_controls_and_no_approval(world, mira):
    html = mira.get(url(world.submit("ask", CARRIER))).text
    assert html.count('type="radio"') == 3
    assert 'value="approve"' not in html


def test_a_form_becomes_a_typed_answer(world, mira):
    asked = world.submit("ask", RETURN)
    press(mira, asked, "answer", **FILLED, **{"answer-option-1-5": ["0", "2"], "answer-text-1-6": ""})
    assert world.get(asked).answer == '{"order":"A-1042","amount":19.90,"opened":false,"faults":["late","wrong"]}'
    assert "Order number: A-1042 Amount: 19.90 Opened: No Faults: late, wrong" in words_of(mira.get(url(asked)))


def test_a_fault_is_shown_at_its_control_and_nothing_typed_is_lost(world, mira):
    page = press(mira, world.submit("ask", RETURN), "answer", **FILLED | {"answer-text-1-1": "1,250"})
    assert page.status_code == 422
    assert "This must be a number" in page.text
    assert 'value="1,250"' in page.text
    assert 'value="A-1042"' in page.text


def test_a_double_click_is_one_answer(world, mira):
    asked = world.submit("ask", RETURN)
    assert [press(mira, asked, "answer", **FILLED).status_code for _ in range(2)] == [302, 302]
    assert press(mira, asked, "answer", **FILLED | {"answer-text-1-1": "5"}).status_code == 409


def test_a_second_person_is_told_and_keeps_what_they_typed(world, mira):
    asked = world.submit("ask", RETURN)
    press(mira, asked, "answer", **FILLED)
    words = words_of(
        press(signed_in(world.add_person("joon")), asked, "answer", **FILLED | {"answer-text-1-0": "A-7777"})
    )
    assert "already been answered by mira@example.test" in words
    assert "This answer was not saved A-7777" in words


def test_a_choice_is_not_carried_over_to_a_revised_question(world, mira):
    asked = world.submit("ask", CARRIER)
    world.revise(asked, CARRIER | {"choices": ["freight", "post"]})
    page = press(mira, asked, "answer", **{"answer-option-1-0": "0"})
    assert page.status_code == 409
    assert page.context["question"]["controls"][0].held == []


def test_the_agents_words_stay_text_and_its_secrets_masked(world, mira):
    asked = world.submit("ask", {"text": "<b>Which</b> key?", "choices": [TOKEN, "<i>none</i>"]})
    before = mira.get(url(asked)).text
    press(mira, asked, "answer", **{"answer-option-1-0": "0"})
    assert [text for text in (TOKEN, "<b>Which", "<i>none") if text in before + mira.get(url(asked)).text] == []
    assert exact.loads(world.get(asked).answer) == TOKEN


def test_a_colleague_finds_the_first_answer_filled_in(world, mira):
    world.configure(ASK, TWO_PEOPLE)
    asked = world.decide(world.submit("ask", CARRIER), "answer", answer="courier")
    page = signed_in(world.add_person("joon")).get(url(asked))
    assert 'value="1" checked' in page.text
    assert "Approved by" not in page.text


def test_bulk_approval_does_not_offer_it(world, mira):
    asked = world.submit("ask", CARRIER)
    item = f"{asked.id}:1:0"
    assert "It is a question" in mira.get("/bulk/", {"action": "approve", "item": item}).text
    mira.post("/bulk/", {"action": "approve", "item": item, "offered": item})
    assert world.get(asked).state == "pending"
