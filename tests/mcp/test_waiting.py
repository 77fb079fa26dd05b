import pytest
from asgiref.sync import async_to_sync
from django.db import OperationalError

from approvals import actions
from sendoff.api import waiting
from sendoff.mcp import tools
from tests.callbacks.test_callbacks import FILES, file


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait, which is over at once."""
    asked = []

    async def wait(id, seconds):
        asked.append(seconds)

    monkeypatch.setattr(waiting.room, "wait", wait)
    return asked


def submit(world, **fields):
    return async_to_sync(tools.submit_operation)(world.agent, {"channel": "files", "payload": file()} | fields)


@pytest.mark.parametrize(
    ("setting", "given", "waited"), [(0, None, []), (30, None, [30]), (30, 0, []), (0, "10", [10]), (0, 600, [45])]
)
def test_a_submission_waits_as_it_or_else_the_setting_says(world, waits, setting, given, waited):
    world.configure(f"[mcp]\nwait = {setting}", FILES)
    assert submit(world, wait=given)["state"] == "pending"
    assert waits == waited


def test_a_database_that_fails_during_the_wait_loses_no_id(world, waits, monkeypatch):
    def find(caller, id):
        raise OperationalError

    world.configure(FILES)
    monkeypatch.setattr(actions, "find", find)
    assert submit(world, wait=5)["id"] == world.agent.who.operations.get().id
