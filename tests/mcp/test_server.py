import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.fakes.smtp import MailServer
from tests.helpers import mail, smtp_channel
from tests.mcp.conftest import Visitor, content_of

LIST = '{"jsonrpc":"2.0","id":1,"method":"tools/list"}'


@pytest.fixture(scope="module")
def served(install):
    with MailServer() as mailbox:
        made = install()
        made.configure(
            smtp_channel(mailbox),
            smtp_channel(mailbox, name="spare"),
            '[channels.tools]\nadapter = "agent"',
            public_url=f"{made.url}/gate/",
        )
        made.start("serve")
        yield made
        made.close()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_submits_and_learns_of_the_delivery(served, mode):
    async def journey():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {served.agent}"}, timeout=60, trust_env=False)
        async with (
            http,
            Client(streamable_http_client(f"{served.url}/gate/mcp", http_client=http), mode=mode) as client,
        ):
            assert (client.protocol_version >= "2026") == (mode == "auto")
            submitted = await client.call_tool("submit_operation", {"channel": "mail", "payload": mail(mode)})
            operation = submitted.structured_content
            assert operation["message"].startswith("Pending, not sent") and not submitted.is_error
            waiting = asyncio.create_task(client.call_tool("get_operation", {"id": operation["id"], "wait": 600}))
            await asyncio.sleep(0.2)
            assert not waiting.done()
            await asyncio.to_thread(served.decide, operation)
            return (await waiting).structured_content

    with ThreadPoolExecutor(1) as thread:  # a browser test may have left a loop on this one
        assert thread.submit(asyncio.run, journey()).result()["state"] == "sent"


def test_no_tool_decides_and_every_field_has_one_plain_type(visitor):
    tools = visitor.tools()
    own = {"ask_question", "list_channels", "submit_operation", "get_operation", "revise_operation", "cancel_operation"}
    assert tools.keys() - {"validate_workflow", "list_reviews"} == own
    for tool in tools.values():
        assert "anyOf" not in json.dumps(tool) and "$ref" not in json.dumps(tool)
        assert all(isinstance(field["type"], str) for field in tool["inputSchema"].get("properties", {}).values())
    assert "title" in tools["submit_operation"]["inputSchema"]["properties"]


def test_loose_spellings_are_one_operation(visitor):
    two = ["hana@example.test", "joon@example.test"]
    payloads = [mail("loose", to=to) for to in (two, json.dumps(two), ", ".join(two))]
    bodies = [{"channel": "mail", "payload": p, "key": "loose"} for p in [*payloads, json.dumps(payloads[0])]]
    bodies += [json.dumps(bodies[0]), bodies[0] | {"run": "", "repeat_of": None, "warnings": ""}]
    answers = [content_of(visitor.result("submit_operation", body)) for body in bodies]
    assert len({(answer["id"], answer["digest"]) for answer in answers}) == 1


def test_numbers_arrive_and_return_exactly(visitor):
    numbers = '{"amount":0.10000000000000000001,"id":18446744073709551617,"price":1.50}'
    result = visitor.result(
        "submit_operation", b'{"channel":"tools","payload":{"tool":"t","arguments":%b}}' % numbers.encode()
    )
    assert numbers in result["content"][0]["text"]
    assert "structuredContent" not in result  # it would have been rounded


@pytest.mark.parametrize(
    ("arguments", "paths"),
    [
        (b'{"channel":"tools","payload":{"tool":"read","tool":"erase"}}', ["payload.tool"]),
        (b'{"channel":"tools","payload":{"tool":"t","arguments":{"a":"\\ud800"}}}', ["payload.arguments.a"]),
        (b'{"channel":"tools","payload":{"tool":"t","arguments":{"a":NaN}}}', ["payload.arguments.a"]),
        (b'{"channel":"tools","kye":"k","payload":{}}', ["kye", "payload.tool"]),
        (b"[]", [""]),
        (b'{},"arguments":{}', ["arguments"]),
    ],
)
def test_bad_arguments_are_named_by_their_paths(visitor, arguments, paths):
    assert [error["path"] for error in visitor.refusal("submit_operation", arguments)["errors"]] == paths


def test_a_wait_that_runs_out_is_still_pending(visitor):
    operation = visitor.call("submit_operation", channel="mail", payload=mail("unanswered"))
    later = visitor.call("get_operation", id=f" {operation['id']} ", wait="0.1")
    assert later["state"] == "pending" and "Do not submit it again" in later["message"]


def test_a_resubmitted_rejection_brings_back_the_reason_and_is_no_tool_failure(served, visitor):
    fields = {"channel": "mail", "payload": mail("unwanted"), "run": "monday"}
    served.decide(visitor.call("submit_operation", **fields), "reject", comment="Wrong quarter").raise_for_status()
    again = visitor.call("submit_operation", key="new", **fields)
    assert again["code"] == "twin" and again["operation"]["final"] and "Wrong quarter" in again["message"]
    assert len(served.api(served.agent, "/operations?run=monday").json()["items"]) == 1


def test_revising_and_cancelling(visitor):
    id = visitor.call("submit_operation", channel="mail", payload=mail("first"))["id"]
    assert visitor.call("revise_operation", id=id, version=1, payload=mail("second"))["version"] == 2
    stale = visitor.refusal("revise_operation", {"id": id, "version": 1, "payload": mail("third")})
    assert stale["code"] == "stale" and stale["operation"]["payload"]["subject"] == "second"
    assert visitor.call("cancel_operation", id=id)["state"] == "cancelled"


def test_a_large_payload_is_taken_and_echoed_only_on_request(visitor):
    operation = visitor.call("submit_operation", channel="mail", payload=mail("large", text="line\n" * 1_000_000))
    assert "payload" not in operation and len(json.dumps(operation)) < 2000
    assert len(visitor.call("get_operation", id=operation["id"], full=True)["payload"]["text"]) == 5_000_000


def test_only_an_agents_token_from_no_other_site_is_let_in(served, visitor):
    anonymous = Visitor(served, "sendoff_agent_wrong").post(LIST)
    assert anonymous.status_code == 401
    assert anonymous.headers["www-authenticate"].startswith(f'Bearer resource_metadata="{served.url}/gate/')
    assert Visitor(served, served.admin).post(LIST).status_code == 403
    assert visitor.post(LIST, Origin="https://other.example.test").status_code == 403
    assert visitor.post(LIST, Origin=served.url).status_code == 200


def test_a_limited_token_of_another_agent_sees_only_its_own(served, visitor):
    id = visitor.call("submit_operation", channel="mail", payload=mail("private"))["id"]
    other = Visitor(served, served.cli("agent", "add", "other", "--channel", "tools"))
    assert other.refusal("get_operation", {"id": id})["status"] == 404
    assert other.refusal("submit_operation", {"channel": "mail", "payload": mail()})["status"] == 403
    assert [channel["name"] for channel in other.call("list_channels")["items"]] == ["tools"]


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/gate/mcp", "/gate/mcp/"])
def test_it_answers_behind_a_proxy_with_either_slash(visitor, path):
    assert visitor.post(LIST, path, Host="backend:8000").status_code == 200


@pytest.mark.parametrize("body", ["", "{", "[]", "null", '{"params":{"name":"\\ud800"}}', "[" * 100_000], ids=len)
def test_a_broken_request_is_refused_cleanly(visitor, body):
    assert visitor.post(body).status_code == 400


def test_channels_come_with_their_schemas_and_say_when_they_are_degraded(served, visitor):
    served.cli("pause", "spare")
    listed = visitor.call("list_channels")
    channels = {channel["name"]: channel for channel in listed["items"]}
    assert "subject" in channels["mail"]["schema"]["properties"] and not channels["mail"]["degraded"]
    assert channels["spare"]["degraded"] and "paused" in channels["spare"]["message"]
    assert served.api(served.agent, "/channels").json() == listed
