import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from adapters.base import Unavailable
from adapters.mcp import session, stdio, upstream
from adapters.mcp.tools import Tool, plain
from adapters.outcome import Verdict
from tests.adapters.contract import RemoteContract, Rig, again, faults, parcel, send
from tests.fakes import mcp_ledger
from tests.fakes.http import DROP, HANG, Answer
from tests.fakes.mcp_http import KEY, LedgerOverHttp
from tests.helpers import free_port, until

LEDGER = [sys.executable, "-I", "-S", mcp_ledger.__file__]
NOTES = [sys.executable, "-I", mcp_ledger.__file__.replace("mcp_ledger", "mcp_notes")]


def record(text="entry", **arguments):
    return {"tool": "record", "arguments": {"text": text} | arguments}


def calls(home):
    return (home / "calls.log").read_text().splitlines() if (home / "calls.log").exists() else []


def seen_by_child(home):
    return json.loads((home / "environment.json").read_text())


def once_listed(adapter):
    """As in a process that listed the tools while the server was well."""
    adapter.catalog.known = {"record": Tool.read(mcp_ledger.RECORD)}
    return adapter


@pytest.fixture
def ledger(monkeypatch, build):
    monkeypatch.setattr(stdio, "GRACE", 0.2)
    return build("mcp", command=LEDGER, env={"LEDGER_KEY": "s3cret-of-the-ledger"})


@pytest.fixture
def server():
    with LedgerOverHttp() as server:
        yield server


@pytest.fixture
def remote(build, server):
    return build("mcp", url=f"{server.url}/mcp", headers={"Authorization": KEY})


class TestStdioContract(RemoteContract):
    @pytest.fixture
    def rig(self, build, ledger, adapter_home):
        return Rig(
            ledger,
            record,
            shown=["record", "Record an entry."],
            secrets=["s3cret-of-the-ledger"],
            arrivals=lambda marker: sum(marker in call for call in calls(adapter_home)),
            lose_reply=(adapter_home / "crash").touch,
            hang=(adapter_home / "hang").touch,
            unreachable=once_listed(build("mcp", command=[sys.executable, "-c", ""])),
        )


class TestHttpContract(RemoteContract):
    @pytest.fixture
    def rig(self, build, server, remote, dead_port):
        return Rig(
            remote,
            record,
            secrets=[KEY],
            arrivals=lambda marker: sum(marker in call for call in server.calls),
            lose_reply=lambda: setattr(server, "next_call", DROP),
            hang=lambda: setattr(server, "next_call", HANG),
            unreachable=once_listed(build("mcp", url=f"http://127.0.0.1:{dead_port}/mcp")),
            unauthorised=once_listed(build("mcp", url=f"{server.url}/mcp", headers={"Authorization": "Bearer no"})),
        )


@pytest.mark.parametrize(
    "keys",
    [{}, {"command": "a", "url": "http://127.0.0.1"}, {"command": "a", "tools": ["b"], "reads": ["c"]}],
)
def test_contradictory_settings_are_refused(build, keys):
    with pytest.raises(ValidationError):
        build("mcp", **keys)


def test_the_server_gets_numbers_as_they_were_approved(ledger, adapter_home):
    arguments = '{"amount":0.10000000000000000001,"count":18446744073709551617,"memo":null,"text":"[1]"}'
    assert send(ledger, {"tool": "record", "arguments": arguments}).value == {
        "content": [{"type": "text", "text": "Recorded"}]
    }
    assert arguments in calls(adapter_home)[0]


def test_loose_spellings_are_read_by_the_tools_schema(ledger):
    clean = record("5", count=5, urgent=True, lines=[{"units": 2}], memo=None)
    loose = record("5", count="5", urgent="true", lines='[{"units": "2"}]', memo=None, amount=None)
    assert ledger.accept(loose).freeze() == ledger.accept(clean).freeze()


def test_every_fault_of_a_call_is_named(ledger):
    wrong = record(None, amount=-1, count="true", lines='[{"units": 1', pair=["a", "b"])
    names = ["amount", "count", "lines", "pair[1]", "text"]
    assert sorted(faults(ledger, wrong)) == [f"arguments.{name}" for name in names]
    assert "did you mean 'record'" in faults(ledger, {"tool": "recrod"})["tool"]


def test_a_tool_that_is_not_on_offer_is_refused_and_only_listed_reads_are_read(build, adapter_home):
    adapter = build("mcp", command=LEDGER, tools=["record"])
    assert list(faults(adapter, {"tool": "erase.all"})) == ["tool"]
    assert adapter.read(adapter.accept(record()), time.monotonic() + 30).verdict is Verdict.BLOCKED
    assert calls(adapter_home) == []


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("tool error", Verdict.DONE),
        ("bad output", Verdict.UNKNOWN),
        ("asks", Verdict.UNKNOWN),
        ("huge", Verdict.UNKNOWN),
        ("no method", Verdict.UNKNOWN),
        ("failed halfway", Verdict.UNKNOWN),
        ("wrong revision", Verdict.DENIED),
        ("half a pair", Verdict.DONE),
    ],
)
def test_only_a_refusal_before_the_tool_ran_promises_no_effect(ledger, remote, server, adapter_home, text, verdict):
    assert [send(adapter, record(text)).verdict for adapter in (ledger, remote)] == [verdict, verdict]
    assert (len(calls(adapter_home)), len(server.calls)) == (1, 1)


def test_an_operator_can_vouch_that_a_tools_errors_have_no_effect(build):
    outcome = send(build("mcp", command=LEDGER, not_applied=["record"]), record("tool error"))
    assert outcome.verdict is Verdict.INVALID and "Disk full" in outcome.detail


@pytest.mark.parametrize(
    ("step", "verdict"),
    [
        (502, Verdict.UNKNOWN),
        (Answer(307, headers={"Location": "/elsewhere"}), Verdict.UNKNOWN),
        (Answer(200, b"<html>"), Verdict.UNKNOWN),
        (429, Verdict.RATE_LIMITED),
        (403, Verdict.DENIED),
    ],
)
def test_http_statuses_are_classed_and_never_followed_by_a_repeat(remote, server, step, verdict):
    server.next_call = step
    assert (send(remote, record()).verdict, len(server.calls)) == (verdict, 1)


@pytest.mark.parametrize(
    ("status", "code", "verdict"),
    [
        *((status, -32002, Verdict.UNKNOWN) for status in (400, 404, 422)),
        (400, -32022, Verdict.UNREACHABLE),
        (429, -32000, Verdict.RATE_LIMITED),
    ],
)
def test_a_tools_error_under_a_4xx_is_in_doubt_and_no_lost_session(remote, server, status, code, verdict):
    answer = server.answer

    def failing(request):
        if b"tools/call" not in request.body:
            return answer(request)
        return Answer(status, {"jsonrpc": "2.0", "id": request.json["id"], "error": {"code": code, "message": "No"}})

    server.answer = failing
    assert send(remote, record()).verdict is verdict


@pytest.mark.slow
def test_a_tool_that_acts_and_then_asks_the_user_is_in_doubt(build, adapter_home):
    outcome = send(build("mcp", command=NOTES), {"tool": "add_note", "arguments": {"text": "ask"}}, seconds=60)
    assert (adapter_home / "notes.txt").read_text().startswith("ask") and outcome.verdict is Verdict.UNKNOWN


def test_a_server_that_restarted_while_idle_costs_no_attempt(ledger, remote, server, adapter_home):
    parcels = [parcel(adapter, record()) for adapter in (ledger, remote)]
    server.sessions.clear()
    psutil.Process(seen_by_child(adapter_home)["pid"]).kill()
    assert (ledger.send(parcels[0]).verdict, remote.send(parcels[1]).verdict) == (Verdict.DONE, Verdict.DONE)


def test_a_stuck_child_leaves_no_doubt_and_is_replaced(ledger, adapter_home):
    ledger.accept(record())
    stuck = seen_by_child(adapter_home)["pid"]
    (adapter_home / "stuck").touch()
    assert ledger.send(sent := parcel(ledger, record(), seconds=0.5)).verdict is Verdict.UNREACHABLE
    (adapter_home / "stuck").unlink()
    assert ledger.send(again(sent)).verdict is Verdict.DONE
    until(lambda: not psutil.pid_exists(stuck), "the stuck child to end")
    assert len(calls(adapter_home)) == 1


def test_a_crash_is_explained_by_its_last_words(ledger, adapter_home):
    (adapter_home / "crash").touch()
    assert "out of memory" in send(ledger, record()).reply


def test_a_call_that_the_tool_no_longer_takes_is_not_made(remote, server, monkeypatch):
    sent = parcel(remote, record())
    monkeypatch.setitem(mcp_ledger.RECORD["inputSchema"], "required", ["text", "count"])
    assert (remote.send(sent).verdict, server.calls) == (Verdict.INVALID, [])


def test_the_child_stays_in_the_group_and_sees_none_of_sendoffs_secrets(ledger, adapter_home, monkeypatch):
    monkeypatch.setenv("SENDOFF_SECRET_KEY", "private")
    ledger.accept(record())
    seen = seen_by_child(adapter_home)
    assert (seen["group"], seen["LEDGER_KEY"]) == (os.getpgrp(), "s3cret-of-the-ledger")
    assert "SENDOFF_SECRET_KEY" not in seen
    ledger.close()
    assert not psutil.pid_exists(seen["pid"])


def test_the_probe_names_a_missing_program_or_tool(build):
    deadline = time.monotonic() + 30
    assert "no-such-server" in build("mcp", command="no-such-server --stdio").probe(deadline).detail
    assert "serach" in build("mcp", command=LEDGER, reads=["serach"]).probe(deadline).detail


def test_callers_do_not_wait_for_a_silent_server(build, receiver, monkeypatch):
    monkeypatch.setattr(upstream, "PATIENCE", 0.2)
    monkeypatch.setattr(upstream, "CROWD_PATIENCE", 0.1)
    receiver.script("/mcp", HANG)
    adapter = build("mcp", url=f"{receiver.url}/mcp")
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(adapter.accept, record()) for _ in range(40)]
    assert all(isinstance(wait.exception(), Unavailable) for wait in waits)
    assert len(until(lambda: receiver.requests)) == 1


@pytest.fixture(scope="module")
def notes_url(tmp_path_factory):
    port, quiet = free_port(), subprocess.DEVNULL

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([*NOTES, str(port)], cwd=tmp_path_factory.mktemp("notes"), stdout=quiet, stderr=quiet) as run:
        try:
            until(listening)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            run.kill()


@pytest.mark.parametrize("handshake", [True, False])
@pytest.mark.parametrize("transport", ["command", "url"])
@pytest.mark.slow
def test_servers_of_the_official_sdk_work_in_both_eras(build, notes_url, monkeypatch, transport, handshake):
    ask = session.Session._request

    def without_handshake(self, method, *rest):
        return {"error": {"code": -32022}} if method == "initialize" else ask(self, method, *rest)

    if not handshake:
        monkeypatch.setattr(session.Session, "_request", without_handshake)
    adapter = build("mcp", **{transport: NOTES if transport == "command" else notes_url})
    outcome = send(adapter, {"tool": "add_note", "arguments": {"text": "회의", "tags": '["a"]'}}, seconds=60)
    assert (outcome.verdict, outcome.reply) == (Verdict.DONE, "Added 회의")


def test_a_server_of_the_official_sdk_can_hang_up_and_answer_later(build, notes_url):
    adapter = build("mcp", url=notes_url)
    outcome = send(adapter, {"tool": "add_note", "arguments": {"text": "later"}}, seconds=60)
    assert (outcome.verdict, outcome.reply) == (Verdict.DONE, "Added later")
    found = send(adapter, {"tool": "search", "arguments": {"word": "later"}}, seconds=60)
    assert found.value["structuredContent"] == {"result": ["later None 0"]}


def test_a_recursive_schema_is_written_out_without_references():
    node = {"type": "object", "properties": {"title": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
    flat = plain({"$ref": "#/$defs/Node", "$defs": {"Node": node}})
    assert flat == {"type": "object", "properties": {"title": {"type": "object"}}}


WORDS = st.sampled_from(["type", "properties", "items", "anyOf", "$ref", "$defs", "required", "array", "#", "a", "[1]"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@given(JSON, st.dictionaries(WORDS, JSON, max_size=2))
def test_any_schema_gives_a_verdict_or_no_tool(schema, arguments):
    if tool := Tool.read({"name": "t", "inputSchema": schema}):
        accepted, found = tool.accept(arguments)
        assert found or tool.accept(accepted) == (accepted, [])


@pytest.mark.slow
def test_the_probe_suggests_the_tools_that_the_server_calls_reads(build):
    adapter = build("mcp", command=NOTES, reads=["search"])
    assert 'reads = ["search", "count_notes"]' in adapter.probe(time.monotonic() + 60).detail
    assert adapter.read(adapter.accept({"tool": "count_notes"}), time.monotonic() + 30).verdict is Verdict.BLOCKED
