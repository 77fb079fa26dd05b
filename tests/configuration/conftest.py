import pytest

from approvals.actions import configure


@pytest.fixture
def change(world):
    """Saves these parts, as an admin does in the browser."""

    def change(parts, by=None):
        caller = by or world.admin
        return configure.save(caller, configure.plan(caller, parts))

    return change


@pytest.fixture
def crm(receiver):
    return {"adapter": "http", "base_url": f"{receiver.url}/v1", "headers": {"Authorization": "Bearer old-5d1c9e7a41"}}
