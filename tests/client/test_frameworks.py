"""Each real framework, driven by a scripted model that ends by repeating what the tool told it."""

import json
import runpy
from decimal import Decimal
from importlib import import_module
from importlib.util import find_spec

import pytest

from sendoff_client import Sendoff
from tests.client.conftest import ROOT
from tests.fakes.http import DROP
from tests.helpers import mail, missing

FRAMEWORKS = {
    "langchain": ("langchain", "examples/langgraph_agent.py"),
    "openai_agents": ("agents", "examples/openai_agent.py"),
    "pydantic_ai": ("pydantic_ai", "examples/pydantic_ai_agent.py"),
}


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    package, path = FRAMEWORKS[request.param]
    if not find_spec(package):
        missing(package)
    scripted = import_module(f"tests.client.scripted.{request.param}")
    scripted.path = str(ROOT / path)
    return scripted


@pytest.fixture
def example(framework, sendoff, tmp_path, tag):
    def run():
        program = runpy.run_path(framework.path)
        try:
            return framework.example(program, *run.arguments)
        finally:
            program["sendoff"].link.close()

    run.arguments = str(tmp_path / tag), json.dumps(mail(tag))
    return run


def test_an_edited_mail_goes_as_edited_and_the_model_is_told(example, mira, mails, tag):
    mira.will(payload=mail(tag, text="Corrected figures."))
    told = example()
    assert "Sent." in told and "Corrected figures." in told
    assert [sent.text.strip() for sent in mails.about(tag)] == ["Corrected figures."]


def test_a_rejection_is_a_result_and_not_an_error(example, mira, mails, tag):
    mira.will("reject", comment="Wrong quarter")
    told = example()
    assert "Wrong quarter" in told and "it is final" in told and not mails.about(tag)


def test_killed_after_the_send_and_resumed_it_sends_once(framework, example, python, proxy, mira, mails, tag):
    proxy.after = lambda _, response: (first.kill() or DROP) if response.json()["state"] == "sent" else None
    program = f"import runpy, sys, {framework.__name__} as f; f.example(runpy.run_path(sys.argv[1]), *sys.argv[2:])"
    first = python("-c", program, framework.path, *example.arguments, env={"SENDOFF_URL": proxy.url})
    assert first.stdout.readline(), first.stderr.read()  # it has paused
    mira.decides()
    assert first.wait() < 0, first.stderr.read()
    told = example()
    assert "Sent." in told and "repeats an earlier call" not in told
    assert len(mails.about(tag)) == len(mira.operations()) == 1


def test_a_gated_tool_runs_once_as_approved_however_often_the_model_calls(framework, sendoff, mira, tag):
    calls = []

    @sendoff.gate(timeout=0, unreviewed=["context"])
    def refund(context, order: str, amount: Decimal, config: int = 2**63 + 1) -> str:
        """Refund an order."""
        calls.append((context is not None, amount, config))
        return "re_1"

    arguments = json.dumps({"order": tag, "amount": 19.99})
    assert "Pending, not run yet" in framework.with_tool(refund, arguments, "call_0")
    mira.decides(arguments={"amount": 9.99})
    first, second = (framework.with_tool(refund, arguments, call_id) for call_id in ("call_1", "call_2"))
    assert calls == [(True, Decimal("9.99"), 2**63 + 1)]
    assert all(words in told for told in (first, second) for words in ("Do not repeat it", '"amount":9.99', "re_1"))
    assert "amount: " in framework.with_tool(refund, json.dumps({"order": tag, "amount": "all"}), "call_3")


def test_neither_an_exception_nor_an_outage_invites_another_route(framework, proxy, server, mira, tag):
    with Sendoff(proxy.url, server.agent, patience=0) as sendoff:

        @sendoff.gate()
        async def charge(order: str):
            raise TimeoutError

        mira.will()
        assert "may or may not" in framework.with_tool(charge, json.dumps({"order": tag}), "call_0")
        proxy.before = lambda _: DROP
        assert "do not try another route" in framework.with_tool(charge, json.dumps({"order": tag}), "call_1")
