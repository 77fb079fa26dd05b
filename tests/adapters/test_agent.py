import pytest

from adapters.outcome import Verdict
from tests.adapters.contract import PayloadContract, Rig, send


class TestContract(PayloadContract):
    @pytest.fixture
    def rig(self, build):
        return Rig(build("agent"), lambda marker: {"tool": "delete_row", "arguments": {"id": marker}}, ["delete_row"])


def test_arguments_keep_their_numbers_nulls_and_strings(build):
    arguments = '{"a":1.50,"b":null,"c":"{\\"left\\": \\"alone\\"}"}'
    frozen = build("agent").accept({"tool": "t", "arguments": arguments}).freeze()
    assert frozen == f'{{"arguments":{arguments},"tool":"t"}}'


def test_only_the_agent_performs_the_call(build):
    adapter = build("agent")
    assert adapter.performed_by_agent and send(adapter, {"tool": "t"}).verdict is Verdict.DENIED
