import asyncio
import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.fakes.http import DROP
from tests.helpers import mail

BRIDGE = ["-m", "sendoff_client", "mcp"]


def call(id, tool, /, **arguments):
    message = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.dumps(message) + "\n"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_mcp_host_submits_and_learns_the_decision(sendoff, mira, tag, mode):
    async def talk():
        bridge = StdioServerParameters(command=sys.executable, args=BRIDGE, env=dict(os.environ))
        async with Client(bridge, mode=mode) as client:
            assert "submit_operation" in {tool.name for tool in (await client.list_tools()).tools}
            await client.call_tool("submit_operation", {"channel": "mail", "payload": mail(f"{tag} 주간")})
            operation = mira.decides("reject", comment="Wrong quarter")
            return await client.call_tool("get_operation", {"id": operation["id"]})

    assert "Wrong quarter" in str(asyncio.run(talk()).content)


def test_a_wait_holds_up_nothing_and_can_be_cancelled_and_bad_lines_are_answered(python, sendoff, tag):
    waiting = call("wait", "get_operation", id=sendoff.submit("mail", mail(tag)).id, wait=40)
    exact = call(2, "submit_operation", channel="tools", payload={"tool": tag, "arguments": {"n": 0.5}})
    bridge = python(*BRIDGE)
    bridge.stdin.write(waiting + "{cut\n\n[]\n" + exact.replace("0.5", "0.50000000000000000001"))
    bridge.stdin.flush()
    answers = [bridge.stdout.readline() for _ in range(3)]
    assert [json.loads(answer)["error"]["code"] for answer in answers[:2]] == [-32700, -32600]
    assert json.loads(answers[2])["id"] == 2
    assert "0.50000000000000000001" in str(sendoff.list(limit=1)[0].payload)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "wait"}}
    assert bridge.communicate(json.dumps(cancel) + "\n") == ("", "")


def test_a_lost_reply_is_not_sent_again_and_does_not_read_as_a_failure(python, proxy, mira, tag):
    proxy.after = lambda *_: DROP
    submission = call(1, "submit_operation", channel="mail", payload=mail(tag))
    out, _ = python(*BRIDGE, env={"SENDOFF_URL": proxy.url}).communicate(submission)
    assert "may have stored this call" in json.loads(out)["error"]["message"]
    assert len(proxy.requests) == len(mira.operations()) == 1
    out, _ = python(*BRIDGE, env={"SENDOFF_TOKEN": "sendoff_agent_wrong"}).communicate(submission)
    assert "valid token" in json.loads(out)["error"]["message"]
