import pytest

from tests.questions.samples import ASK, CARRIER, RETURN, TWO_PEOPLE


@pytest.fixture
def ask(office):
    def ask(payload, *tables):
        office.configure(ASK, *tables)
        operation = office.world.submit("ask", payload)
        office.sync()
        return operation, office.slack.messages[-1]

    return ask


def test_one_click_gives_a_choice(office, ask):
    asked, card = ask(CARRIER)
    assert card.labels == ["post", "courier", "freight", "Decline", "Request changes"]
    office.mira.press(card, "courier")
    office.later()
    assert office.world.get(asked).answer == '"courier"'
    assert "Answered by mira@example.test: courier" in card.words
    assert card.labels == []


def test_a_form_is_filled_in_a_modal(office, ask):
    asked, card = ask(RETURN)
    office.mira.press(card, "Answer")
    typed = {"Order number": "1042", "Amount": "19.90", "Opened": "No", "Day": "2031-05-17", "Faults": ["late"]}
    assert list(office.mira.submit(typed)) == ["Order number"]
    assert office.mira.submit({"Order number": "A-1042"}) == {}
    stored = '{"order":"A-1042","amount":19.90,"opened":false,"day":"2031-05-17","faults":["late"]}'
    assert office.world.get(asked).answer == stored


def test_many_long_choices_are_listed_in_full_and_fit(office, ask):
    choices = [f"{'<!channel> 배송 ' * 8}{n}" for n in range(100)]
    asked, card = ask({"text": "Which?", "choices": choices})
    office.mira.press(card, "Answer")
    assert f"100. {choices[-1]}" in office.mira.modal.words
    office.mira.submit({"Your answer": "99"})
    assert choices[-1] in office.world.get(asked).answer
    assert card.markup == []


def test_an_old_button_does_not_answer_a_revised_question(office, ask):
    asked, card = ask(CARRIER)
    click = office.mira.click(card, "post")
    office.world.revise(asked, CARRIER | {"choices": ["freight", "post"]})
    office.deliver(click)
    assert office.state(asked) == "pending"


def test_a_card_shows_the_answer_that_waits_for_a_second_person(office, ask):
    asked, card = ask(CARRIER, TWO_PEOPLE)
    office.mira.press(card, "post")
    office.later()
    assert "Answered by mira@example.test" in card.words
    office.colleague("joon").press(card, "post")
    assert office.state(asked) == "answered"


def test_it_can_be_declined(office, ask):
    asked, card = ask(CARRIER)
    office.mira.press(card, "Decline")
    office.mira.submit()
    assert office.state(asked) == "rejected"
