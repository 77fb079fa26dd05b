"""A result that is known always wins, however late it is recorded."""

import pytest

from approvals import actions
from approvals.explanations import message_for
from tests.audit.conftest import faults
from tests.fakes.http import DROP
from tests.helpers import http_channel, post, until
from tests.world import refused

pytestmark = pytest.mark.database


@pytest.fixture
def late(world, receiver):
    """An unknown send, whose request gets this status once the receiver is released."""

    def make(status, earlier=()):
        world.configure(http_channel(receiver, "retry.backoff = 0.01", "not_applied = [429, 503]"))
        steps = [*earlier, None]

        def answer(request):
            step = steps.pop(0) if steps else 200
            return step or (receiver.released.wait() and status)

        receiver.answer = answer
        operation = world.approved("crm", post())
        for _ in earlier:
            world.resolve(world.reaches(operation, "unknown"), "resend")
        world.work_until(lambda: not steps)
        world.work_until(
            lambda: world.overdue(operation) or world.worker.step() or world.get(operation).state == "unknown"
        )
        return operation

    return make


def finish(world, receiver, operation):
    receiver.release()
    world.live_through(20)
    return world.get(operation)


@pytest.mark.parametrize(("status", "state"), [(400, "failed"), (429, "sent"), (503, "sent"), (502, "unknown")])
def test_it_settles_the_doubt_that_its_silence_caused(world, receiver, late, status, state):
    now = finish(world, receiver, late(status))
    assert now.state == state
    assert now.in_doubt == (state == "unknown")
    assert faults() == []


def test_it_does_not_settle_an_earlier_attempt(world, receiver, late):
    assert finish(world, receiver, late(400, earlier=[DROP])).state == "unknown"


def test_a_send_that_was_cancelled_meanwhile_is_not_tried_again(world, receiver, late):
    operation = late(429)
    refused(actions.cancel, world.agent, operation.id)
    assert finish(world, receiver, operation).state == "failed"
    assert len(receiver.requests) == 1


@pytest.mark.parametrize("guess", ["delivered", "abandon"])
def test_it_corrects_what_an_admin_guessed(world, receiver, late, guess):
    operation = world.resolve(late(400), guess)
    now = finish(world, receiver, operation)
    assert now.needs_attention_since
    assert "400" in message_for(now)
    assert not message_for(now).startswith("Sent")


def test_results_that_waited_for_the_database_never_become_unknown(world, receiver):
    world.configure(http_channel(receiver))
    receiver.script("/bad", 400)
    receiver.script("/limited", 429)
    bad, limited = world.approved("crm", post("bad")), world.approved("crm", post("limited"))
    world.worker.step()
    until(lambda: len(world.worker._outcomes) == 2)
    world.overdue(bad)
    world.overdue(limited)
    world.settle()
    assert (world.get(bad).state, world.get(limited).state) == ("failed", "approved")
    assert "operation.unknown" not in world.kinds(bad) + world.kinds(limited)
