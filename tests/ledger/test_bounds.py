"""Large payloads, long queues of followers and long chains of repeats cost the others nothing."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.db.models import QuerySet

from approvals import actions
from approvals.actions.submit import TWINS_READ_FIRST
from ledger.delivery import claims, due
from ledger.models import Operation
from tests.fakes.http import HANG
from tests.helpers import http_channel, post
from tests.world import refused

pytestmark = pytest.mark.database


@pytest.fixture(autouse=True)
def channels(world, receiver):
    world.configure(http_channel(receiver), http_channel(receiver, name="other"))


def large(n):
    return post("large", json={"n": n, "text": "x" * 100_000})


def test_large_sends_take_turns_while_others_pass(world, receiver, monkeypatch):
    monkeypatch.setattr(claims, "MAX_WEIGHT", 150_000)
    receiver.script("/large", HANG)
    heavy = [world.approved("crm", large(n)) for n in range(20)]  # more than the channel has slots
    elsewhere = world.approved("other", large(0))
    world.reaches(world.approved("crm", post("small")), "sent")
    assert [world.get(operation).state for operation in heavy] == ["sending"] * 2 + ["approved"] * 18
    assert world.get(elsewhere).state == "sending"
    receiver.released.set()
    world.work_until(lambda: not Operation.objects.exclude(state="sent").exists())


def test_one_that_is_over_the_bound_still_goes(world, monkeypatch):
    monkeypatch.setattr(claims, "MAX_WEIGHT", 1)
    assert world.reaches(world.approved("crm", large(0)), "sent").attempts == 1


def test_many_values_weigh_more_than_their_bytes(world):
    assert world.submit("crm", post(json={"values": [1] * 10_000})).weight > 200_000


def test_a_small_revision_of_a_large_payload_is_small(world):
    assert world.revise(world.submit("crm", large(0)), post()).weight is None


def follow(world, earlier, count):
    bodies = [{"channel": "crm", "payload": post(f"{earlier.id}-{n}"), "after": str(earlier.id)} for n in range(count)]
    ids = [answer.operation.id for answer in actions.submit_many(world.agent, bodies)]
    actions.decide_many(world.admin, [{"id": str(id), "version": 1, "decision": "approve"} for id in ids])
    return Operation.objects.filter(id__in=ids)


def test_looking_for_work_does_not_pass_over_those_that_wait(world):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite counts its steps")

    def steps():
        counted = []
        connection.connection.set_progress_handler(lambda: counted.append(1), 1)
        due.survey()
        Operation.objects.lock_due("crm", earlier.expires_at, 16, retrying=False)
        connection.connection.set_progress_handler(None, 1)
        return len(counted)

    earlier = world.submit("crm", post("first"))
    follow(world, earlier, 1)
    steps()  # preparing a statement takes steps too
    with_one = steps()
    follow(world, world.submit("crm", post("second")), 100)
    assert steps() < with_one + 100


@pytest.mark.parametrize(("decision", "state"), [("approve", "sent"), ("reject", "failed")])
def test_followers_move_on_when_the_earlier_one_ends(world, decision, state):
    earlier = world.submit("other", post("first"))
    followers = follow(world, earlier, 3)
    world.settle()
    assert followers.filter(state="approved").count() == 3
    world.decide(earlier, decision)
    world.work_until(lambda: followers.filter(state=state).count() == 3)


def test_an_upgrade_marks_what_is_large_and_what_waits(world):
    earlier = world.submit("crm", large(0))
    followers = follow(world, earlier, 2)
    QuerySet(Operation).update(weight=None, waits_for=None, has_followers=None)
    import_module("ledger.migrations.0016_fill_weights_and_followers").fill(apps, None)
    assert list(Operation.objects.filter(weight__gt=100_000)) == [earlier]
    assert followers.filter(waits_for=earlier.id).count() == 2
    world.decide(earlier)
    world.work_until(lambda: followers.filter(state="sent").count() == 2)


@pytest.fixture
def chain(world):
    chain = [world.submit("crm", post())]
    for _ in range(3 * TWINS_READ_FIRST):
        chain.append(world.submit("crm", post(), repeat_of=str(chain[-1].id)))
    return chain


def test_a_repeat_reads_only_the_end_of_its_chain(world, chain, monkeypatch):
    read, from_db = [], Operation.from_db
    monkeypatch.setattr(Operation, "from_db", lambda *row: read.append(row) or from_db(*row))
    world.submit("crm", post(), repeat_of=str(chain[-1].id))
    assert len(read) == TWINS_READ_FIRST + 1


@pytest.mark.parametrize("place", [0, 5, -2])
def test_a_retried_repeat_is_refused_anywhere_in_the_chain(world, chain, place):
    assert refused(world.submit, "crm", post(), repeat_of=str(chain[place].id)).operation == chain[-1]


def test_a_twin_behind_many_that_are_none_is_found(world, chain):
    for operation in chain[1:]:
        actions.cancel(world.agent, operation.id)
    assert refused(world.submit, "crm", post()).operation == chain[0]
