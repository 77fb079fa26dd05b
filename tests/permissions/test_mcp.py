import json
import sys

import httpx
import pytest
from asgiref.sync import async_to_sync

from sendoff.mcp import endpoint
from sendoff.mcp.tools import TOOLS
from sendoff.server.application import Application
from tests.fakes import mcp_ledger
from tests.helpers import mail
from tests.permissions.scene import CALLERS, PRIVATE, TABLES, stored, undone

GATED = (
    f'[channels.books]\nadapter = "mcp"\ncommand = {json.dumps([sys.executable, "-I", "-S", mcp_ledger.__file__])}\n'
)


@pytest.fixture
def call(scene, monkeypatch):
    application = Application()
    monkeypatch.setattr(application, "_start", lambda: None)  # no heartbeat thread beside the test's transaction
    scene.office.configure(GATED, '[channels.ask]\nadapter = "question"', TABLES)

    @async_to_sync
    async def call(caller, tool, arguments, method="POST"):
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}
        headers |= {"Authorization": f"Bearer {scene.tokens[caller]}"} if caller in scene.tokens else {}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        try:
            async with httpx.AsyncClient(transport=httpx.ASGITransport(application)) as client:
                return await client.request(method, "http://127.0.0.1/mcp", json=body, headers=headers)
        finally:
            endpoint._running.cache_clear()  # it belongs to this event loop
            application._started = None

    return call


def tools_for(scene):
    """Arguments for each. Those that name an operation are for its own agent alone."""
    named = {"id": str(scene.pending.id)}
    return {
        "list_channels": {},
        "list_reviews": {"channel": "mail"},
        "validate_workflow": {"nodes": [], "edges": []},
        "submit_operation": {"channel": "mail", "payload": mail("New")},
        "ask_question": {"text": "Which carrier?", "choices": ["post", "courier"]},
        "books__record": {"text": "entry"},
        "get_operation": named,
        "revise_operation": named | {"version": 1, "payload": mail(PRIVATE)},
        "cancel_operation": named,
    }


def test_a_tool_answers_only_agents_and_each_only_about_its_own(scene, call):
    tools, before = tools_for(scene), stored()
    assert tools.keys() - {"books__record"} == TOOLS.keys()
    for tool, arguments in tools.items():
        for caller in set(CALLERS) - {"agent", "other_agent"}:
            for method in ("GET", "POST"):
                response = call(caller, tool, arguments, method)
                assert response.status_code in (401, 403) and PRIVATE not in response.text, (tool, caller)
        if "id" in arguments:
            response = call("other_agent", tool, arguments)
            assert response.json()["result"]["isError"] and "not_found" in response.text, tool
            assert PRIVATE not in response.text, tool
        assert stored() == before, tool
        with undone():
            response = call("agent", tool, arguments)
            assert not response.json()["result"]["isError"], response.text
            assert (PRIVATE in response.text) == ("id" in arguments), tool
            assert (stored() == before) == tool.startswith(("list", "validate", "get")), tool
