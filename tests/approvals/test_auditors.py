"""What the permission matrix does not show: an auditor is never counted on."""

import pytest

from approvals import listing, waits
from approvals.actions import people
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.rules import policy_of
from tests.helpers import mail, smtp_channel
from tests.world import SET_UP, refused


@pytest.fixture
def iris(world, mailbox):
    world.configure(smtp_channel(mailbox, 'owner = "finance"'), "[[policies]]\nquorum = 2")
    return world.add_person("iris", "auditor", groups=["finance"])


@pytest.mark.parametrize("decision", ["approve", "reject", "request_changes", "revoke"])
def test_any_reviewer_does_not_mean_an_auditor(world, iris, decision):
    assert refused(world.decide, world.submit("mail", mail()), decision, by=iris, comment="No.").status == 403


def test_nothing_waits_for_an_auditor(world, iris):
    world.submit("mail", mail())
    assert listing.waiting_for(iris, 10) == []


def test_an_auditor_makes_up_no_quorum(world, iris):
    [sentence] = quorum.unsatisfiable(policy_of(world.submit("mail", mail()).current).needs)
    assert "only 1" in sentence


def test_trouble_is_not_handed_to_an_auditor(world, iris):
    assert waits.owners("mail", list(Person.objects.all())) == [world.admin.who]


def test_becoming_an_auditor_withdraws_ones_votes(world, iris):
    ana = world.add_person("ana")
    operation = world.decide(world.submit("mail", mail()), by=ana)
    people.change_person(SET_UP, ana.who, role="auditor")
    assert world.get(operation).approvals == []
