import pytest

from approvals.actions import configure
from tests.fakes.smtp import MailServer
from tests.setup.tabs import Tab

PASSWORD = "plum-kettle-4417"


@pytest.fixture
def tab(world):
    return Tab(world.admin)


@pytest.fixture
def locked_mailbox():
    with MailServer(login=("reports", PASSWORD)) as server:
        yield server


def server_fields(mailbox, password=PASSWORD):
    place = {"host": "127.0.0.1", "port": mailbox.port, "security": "none"}
    return place | {"username": "reports", "password": password, "sender": "reports@example.test"}


def set_up(world, **parts):
    """As in the browser, while there is one admin. A double underscore is a dot."""
    edits = {part.replace("__", "."): value for part, value in parts.items()}
    return configure.save(world.admin, configure.plan(world.admin, edits))


def stored(part):
    return configure.current().layers.get(part)
