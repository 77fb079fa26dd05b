from importlib import import_module
from types import SimpleNamespace

import pytest

from approvals import actions
from sendoff.api import endpoints
from tests.helpers import http_channel, post
from tests.world import refused

pytestmark = pytest.mark.database


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    submit = import_module("approvals.actions.submit")
    for module in (submit, endpoints):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(submit, "_pending", {})
    monkeypatch.setattr(endpoints, "_buckets", {})
    return clock


def test_an_agent_at_its_cap_is_refused_until_there_is_room(world, receiver, clock):
    world.configure("limits = { pending = 3 }", http_channel(receiver))
    bodies = [{"channel": "crm", "key": f"k{n}", "payload": post(f"n{n}")} for n in range(5)]
    answers = actions.submit_many(world.agent, bodies)
    assert [getattr(answer, "code", None) for answer in answers] == [None] * 3 + ["too_many_pending"] * 2
    assert not actions.submit(world.agent, bodies[0]).created  # a replay is not new work
    world.submit("crm", post(), by=world.add_agent("other"))
    world.decide(answers[0].operation)
    clock.now += 0.001
    assert actions.submit(world.agent, bodies[3]).created
    assert refused(actions.submit, world.agent, bodies[4]).status == 429


def test_an_agent_past_its_rate_is_told_to_wait_and_others_are_not(world, client, clock):
    world.configure("limits = { requests_per_second = 2 }")
    eager, other, admin = (world.token(who) for who in (world.agent, world.add_agent("other"), world.admin))

    def ask(token):
        return client.get("/api/v1/operations", headers={"Authorization": f"Bearer {token}"})

    assert [ask(eager).status_code for _ in range(6)] == [200] * 4 + [429] * 2
    assert ask(eager)["Retry-After"] == "1"
    assert ask(other).status_code == 200 and {ask(admin).status_code for _ in range(6)} == {200}
    clock.now += 1
    assert [ask(eager).status_code for _ in range(3)] == [200, 200, 429]
