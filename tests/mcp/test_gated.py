import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.fakes import mcp_ledger
from tests.helpers import until
from tests.mcp.conftest import Visitor, content_of

LEDGER = json.dumps([sys.executable, "-I", "-S", mcp_ledger.__file__])
NOTES = json.dumps([sys.executable, "-I", mcp_ledger.__file__.replace("mcp_ledger", "mcp_notes")])


def channel(name, command, *lines):
    return "\n".join([f'[channels.{name}]\nadapter = "mcp"\ncommand = {command}', *lines, ""])


@pytest.fixture(scope="module")
def served(install):
    made = install()
    for folder in ("flaky", "slow"):
        (made.home / folder).mkdir()
    fragile = ["retry = { attempts = 1 }", "breaker = { threshold = 1, cooldown = 600 }"]
    made.configure(
        "[runs]\nmax_calls = 2",
        channel("notes", NOTES, 'reads = ["search"]'),
        channel("books", LEDGER),
        channel("flaky", LEDGER, 'cwd = "flaky"', 'reads = ["record"]', *fragile),
        channel("slow", LEDGER, 'cwd = "slow"', 'reads = ["record"]', "concurrency = 2", "retry = { timeout = 600 }"),
        channel("gone", '["no-such-server"]'),
    )
    made.start("serve")
    until(lambda: {"notes__search", "books__record"} <= Visitor(made).tools().keys())
    yield made
    made.close()


def test_upstream_tools_are_offered_with_plain_schemas_and_usable_names(visitor):
    tools = visitor.tools()
    assert tools["notes__add_note"]["inputSchema"]["properties"]["tags"]["type"] == "array"
    assert "must approve" in tools["notes__add_note"]["description"] and "outputSchema" not in tools["notes__add_note"]
    assert [tools[f"notes__{name}"]["annotations"]["readOnlyHint"] for name in ("search", "count_notes")] == [
        True,
        False,
    ]
    [erase] = [name for name in tools if name.startswith("books__erase_all_")]
    assert visitor.call(erase)["payload"] == {"tool": "erase.all"}


def test_a_call_can_be_scheduled(visitor):
    time = datetime.now(UTC) + timedelta(days=1)
    operation = visitor.call("notes__add_note", text="later", sendoff={"send_at": time.isoformat()})
    assert datetime.fromisoformat(operation["send_at"]) == time


def test_a_call_waits_for_approval_and_the_edited_version_runs_once(served, visitor):
    operation = visitor.call("notes__add_note", text="draft", sendoff={"reason": "Minutes"})
    assert (operation["state"], operation["reason"]) == ("pending", "Minutes")
    twin = visitor.call("notes__add_note", text="draft")
    assert twin["operation"]["id"] == operation["id"] and "sendoff.repeat_of" in twin["message"]
    assert served.decide(operation, payload={"tool": "add_note", "arguments": {"text": 5}}).status_code == 422
    served.decide(operation, payload={"tool": "add_note", "arguments": {"text": "final"}}).raise_for_status()
    sent = served.reaches(operation, "sent")
    assert sent["edited"] and sent["receipt"]["result"]["structuredContent"] == {"result": "Added final"}
    assert visitor.result("notes__search", {"word": ""})["structuredContent"] == {"result": ["final None 0"]}


def test_a_wait_that_runs_out_still_gives_the_id(served, visitor):
    operation = visitor.call("notes__add_note", text="awaited", sendoff={"wait": "0.1"})
    assert served.get(operation)["state"] == operation["state"] == "pending"


def test_a_tools_own_error_reaches_a_call_that_waits_as_that_error(served, visitor):
    arguments = {"text": "tool error", "sendoff": {"key": "fails"}}
    served.decide(visitor.call("books__record", **arguments)).raise_for_status()
    arguments["sendoff"]["wait"] = 45
    result = visitor.result("books__record", arguments)
    assert (result["isError"], result["content"][-1]["text"]) == (True, "Disk full")
    assert content_of(result)["state"] == "sent"


def test_a_tool_that_only_claims_to_be_a_read_needs_approval(visitor):
    assert visitor.call("notes__count_notes")["state"] == "pending"


def test_faults_are_named_as_the_model_wrote_them(visitor):
    assert visitor.refusal("books__record", {"text": "t", "count": "many"})["errors"][0]["path"] == "count"
    assert visitor.refusal("books__record", b'{"text":"a","text":"b"}')["errors"][0]["path"] == "text"
    assert visitor.refusal("notes__search", {"word": 5})["errors"][0]["path"] == "word"
    assert visitor.refusal("books__record", {"text": "t", "sendoff": {"channel": "slow"}})["status"] == 422
    assert visitor.refusal("books__recrod", {})["code"] == "no_such_tool"


def test_a_reads_own_error_is_passed_on(visitor):
    result = visitor.result("notes__search", {"word": "error"})
    assert result["isError"] and "being rebuilt" in result["content"][0]["text"]


def test_reads_count_toward_the_cap_of_the_run_that_the_host_names(visitor):
    results = [
        visitor.result("notes__search", {"word": "x", "sendoff": {"run": f"evading {n}"}}, **{"Sendoff-Run": "capped"})
        for n in range(3)
    ]
    assert [result["isError"] for result in results] == [False, False, True]
    assert content_of(results[2])["code"] == "run_cap"


def test_reads_stop_at_an_open_breaker(served, visitor):
    (served.home / "flaky/crash").touch()
    refusals = [visitor.refusal("flaky__record", {"text": "t"}) for _ in range(2)]
    assert [refusal["code"] for refusal in refusals] == ["source_unavailable"] * 2
    assert "breaker" in refusals[1]["message"]
    assert len((served.home / "flaky/calls.log").read_text().splitlines()) == 1


def test_a_limited_token_neither_sees_nor_reads_other_channels(served):
    limited = Visitor(served, served.cli("agent", "token", "reporter", "--channel", "books"))
    assert {name.split("__")[0] for name in limited.tools() if "__" in name} == {"books"}
    assert limited.refusal("notes__search", {"word": ""})["code"] == "no_such_tool"


def test_a_server_that_is_down_is_named_and_nothing_is_stored(served, visitor):
    answer = served.api(served.agent, "/operations", {"channel": "gone", "payload": {"tool": "any"}})
    assert answer.status_code == 503 and "no-such-server" in answer.json()["detail"]
    assert visitor.refusal("gone__any", {})["code"] == "channel_unavailable"
    assert next(c for c in visitor.call("list_channels")["items"] if c["name"] == "gone")["degraded"]


def test_a_hanging_server_holds_up_no_other_call_and_ends_with_sendoff(served, visitor):
    (served.home / "slow/hang").touch()
    with ThreadPoolExecutor(20) as pool:
        reads = [pool.submit(visitor.result, "slow__record", {"text": "t"}) for _ in range(20)]
        until((served.home / "slow/calls.log").exists)
        assert not visitor.result("notes__search", {"word": ""})["isError"]
        assert visitor.call("books__record", text="meanwhile")["state"] == "pending"
        assert not any(read.done() for read in reads)
        children = psutil.Process(served.processes["serve"].pid).children(recursive=True)
        served.stop("serve", number=signal.SIGKILL)
    until(lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children), "the children")
    served.start("serve")
