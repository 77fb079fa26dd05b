import pytest

from approvals import audit
from approvals.explanations import message_for, what_happened
from ledger.reasons import Code, reason
from ledger.transitions import transact
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database


@pytest.fixture
def operation(world, receiver):
    world.configure(http_channel(receiver), '[channels.shell]\nadapter = "agent"')
    return world.submit("crm", post(), warnings=["First"])


def test_a_change_inside_a_list_is_saved(world, operation):
    transact(lambda change: change.operation(operation.id).warnings.append("Second"))
    assert world.get(operation).warnings == ["First", "Second"]


def test_a_change_inside_a_list_after_a_flush_is_saved_and_sealed(world, operation):
    def work(change):
        for warning in ("Second", "Third"):
            change.operation(operation.id).warnings.append(warning)
            change.flush()

    transact(work)
    assert world.get(operation).warnings == ["First", "Second", "Third"]
    assert list(audit.verify()) == []


@pytest.mark.parametrize("code", Code)
def test_every_reason_can_be_worded(operation, code):
    names = ("text", "id", "state", "cap", "spent", "currency", "version", "detail", "by", "warnings", "request")
    operation.cause = reason(code, said="The remote's {words}.", attempts=2, seconds=1.5, **dict.fromkeys(names, "x"))
    assert what_happened(operation).startswith("The remote's {words}.")


def test_a_command_is_not_said_to_be_delivered(world, operation):
    command = world.submit("shell", {"tool": "Bash", "arguments": {"command": "make"}})
    command.state = "unknown"
    assert message_for(command).startswith("It may or may not have been run.")
