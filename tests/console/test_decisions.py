from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.console import decisions
from approvals.models import Cover, Person
from tests.helpers import mail, smtp_channel
from tests.web.conftest import signed_in, url, words_of

pytestmark = pytest.mark.database


@pytest.fixture
def decided(world, mailbox):
    """Mira approved the invoice, and Ana rejected the offer."""
    world.configure(smtp_channel(mailbox))
    invoice = world.approved("mail", mail("Invoice"))
    offer = world.decide(world.submit("mail", mail("Offer")), "reject", by=world.add_person("ana"), comment="Too low.")
    return {"Invoice": invoice, "Offer": offer}


@pytest.fixture
def found(world):
    auditor = signed_in(world.add_person("iris", "auditor"))

    def found(**query):
        listed = auditor.get("/console/audit/", query).context["found"].decisions
        return [decision.operation.summary for decision in listed]

    return found


def test_all_are_listed_newest_first(decided, found):
    assert found() == ["Offer", "Invoice"]


@pytest.mark.parametrize("is_indexed", [False, True])
def test_they_are_found_by_operation(world, decided, found, is_indexed):
    offer = decided["Offer"]
    if is_indexed:
        world.run_jobs(early=True)
    asked = [str(offer.id), f"https://gate.example.test{url(offer, 'evidence/')}", offer.request_id, "offer"]
    assert [found(q=words) for words in asked] == [["Offer"]] * 4


@pytest.mark.parametrize("query", [{"q": "ANA@example.test"}, {"person": "ana@example.test"}])
def test_they_are_found_by_person(decided, found, query):
    assert found(**query) == ["Offer"]


def test_operation_and_person_narrow_each_other(decided, found):
    assert found(q=str(decided["Offer"].id), person="mira@example.test") == []


def test_older_ones_follow(world, decided, monkeypatch):
    monkeypatch.setattr(decisions, "PAGE_SIZE", 1)
    second = decisions.find("", None, decisions.find("", None, 0).older)
    assert ([each.operation.summary for each in second.decisions], second.older) == (["Invoice"], None)


def test_what_a_cover_decided_is_found_under_both_and_is_in_the_evidence(world, mailbox, found):
    world.configure(smtp_channel(mailbox), '[[policies]]\nreviewers = "finance"')
    ana, joon, now = world.add_person("ana", groups=["finance"]), world.add_person("joon"), timezone.now()
    period = {"starts_at": now, "ends_at": now + timedelta(days=1)}
    Cover.objects.create(absent=ana.who, colleague=joon.who, granted=["finance"], **period)
    Person.objects.update(covers_end_at=period["ends_at"])
    operation = world.decide(world.submit("mail", mail("Offer")), by=joon)
    assert [found(person=f"{name}@example.test") for name in ("ana", "joon")] == [["Offer"], ["Offer"]]
    evidence = words_of(signed_in(world.admin).get(url(operation, "evidence/")))
    assert "joon@example.test , for ana@example.test , approved version 1" in evidence
