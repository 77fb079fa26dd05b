"""The Learning pages."""

import pytest

from approvals.learning import jobs
from ledger.models import Event
from tests.fakes.models import scores
from tests.helpers import mail, post
from tests.llm.conftest import model, sdks
from tests.web.conftest import TOKEN, signed_in, words_of

__all__ = ["model", "sdks"]
pytestmark = pytest.mark.database


@pytest.fixture
def read(world, channels):
    def read(path="reporter/mail/"):
        world.run_jobs(early=True)
        return signed_in(world.admin).get(f"/console/learning/{path}")

    return read


def test_each_agent_and_channel_has_its_shares(world, history, read):
    world.approved("crm", post(), by=world.add_agent("other"))
    assert "reporter on mail 4 25% 25% 25% 25% other on crm 1 100% 0% 0% 0%" in words_of(read(""))


@pytest.mark.parametrize("days", [7, 30, 91, 364])
def test_today_is_in_the_last_columns_of_each_period(history, read, days):
    columns = read(f"reporter/mail/?days={days}").context["chart"].columns
    assert [sum(values) for values in zip(*(column.values for column in columns[-2:]), strict=True)] == [1, 1, 1, 1]


def test_an_operation_counts_once_however_often_it_is_decided_or_read(world, read):
    operation = world.approved("mail", mail())
    read()
    world.decide(world.decide(operation, "revoke"), "reject")
    read()
    jobs.index(list(Event.objects.filter(kind__in=jobs.KINDS)))
    assert read().context["shares"].counts == {"rejected": 1}


def test_the_commonest_edit_comes_first(world, read):
    for name in ("Hana", "Joon", "Sora"):
        operation = world.submit("mail", mail(name, text=f"Dear {name}, pay up immediately. Thanks"))
        world.decide(operation, payload=mail(name, text=f"Dear {name}, pay when you can. Thanks"))
    world.decide(world.submit("mail", mail("Old")), payload=mail("New"))
    page = words_of(read())
    assert "text in 3, subject in 1 text up immediately when you can 3 times subject Old New once" in page


def test_no_piece_of_a_secret_and_no_markup_shows(world, read):
    operation = world.submit("crm", post(json={"password": "first-horse-battery", "note": "x"}))
    edit = post(json={"password": "second-horse-battery", "note": f"<b>{TOKEN}"})
    world.decide(world.decide(operation, "edit", payload=edit), comment=f"<i>{TOKEN}")
    page = read("reporter/crm/")
    assert page.context["edits"].compared == 1
    assert [text for text in ("first", "second", TOKEN[:12], "<b>[", "<i>") if text in page.text] == []


def test_the_judges_scores_stand_beside_the_decisions(world, channels, read, model):
    world.configure(*channels, model.table("local"), '[judge]\nmodel = "local"')
    for score, decision in [(1, "reject"), (2, "approve"), (5, "approve"), (5, "approve"), (4, "request_changes")]:
        model.say(scores(score, 5, 5, 5))
        operation = world.submit("mail", mail(f"{score} {Event.objects.count()}"))
        world.run_jobs(early=True)
        world.decide(operation, decision)
    assert "1 of the 2 that the judge scored poorly, and 1 of the 3 that it did not" in words_of(read())
