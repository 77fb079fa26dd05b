import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.http_client import MAX_READ
from adapters.mcp import streamable
from adapters.mcp.streamable import EventStream
from adapters.outcome import Verdict
from content import masking
from tests.adapters.contract import send
from tests.adapters.test_mcp import record
from tests.fakes import mcp_ledger
from tests.fakes.http import DROP, Answer, Raw, Receiver
from tests.fakes.mcp_http import KEY, LedgerOverHttp, Stream

BEGUN = "id: 1\ndata:\n\n"


@pytest.fixture
def server():
    with LedgerOverHttp() as server:
        yield server


@pytest.fixture
def remote(build, server, monkeypatch):
    monkeypatch.setattr(streamable, "RESUME_AFTER", 0.01)
    return build("mcp", url=f"{server.url}/mcp", headers={"Authorization": KEY})


def answer_event(call):
    return f"id: 9\ndata: {json.dumps(mcp_ledger.answer(call))}\n\n"


def answered(call):
    return Stream(answer_event(call))


def resumed_from(server):
    return [request.headers["Last-Event-ID"] for request in server.requests if request.method == "GET"]


def test_an_answer_counts_though_every_stream_stays_open(remote, server):
    server.leaves_streams_open = True
    outcomes = [send(remote, record()) for _ in range(2)]
    assert [(outcome.verdict, outcome.reply) for outcome in outcomes] == [(Verdict.DONE, "Recorded")] * 2


@pytest.mark.parametrize("ends", ["broken", "closed"])
def test_a_stream_that_ends_early_is_resumed_and_the_call_is_not_repeated(remote, server, ends):
    server.next_call = Stream(BEGUN, ends)
    server.resumptions = [Stream("id: 2\ndata: {}\n\n", ends), DROP, 503, Stream("", "closed"), answered]

    outcome = send(remote, record())

    assert (outcome.verdict, outcome.reply) == (Verdict.DONE, "Recorded")
    assert resumed_from(server) == ["1", "2", "2", "2", "2"]
    assert len(server.calls) == 1
    assert server.requests[-1].headers["MCP-Protocol-Version"] == "2025-03-26"


def test_an_answer_that_was_cut_short_is_asked_for_again(remote, server):
    server.next_call = lambda call: Stream(BEGUN + answer_event(call)[:30], "broken")
    server.resumptions = [answered]
    assert send(remote, record()).verdict is Verdict.DONE
    assert resumed_from(server) == ["1"]


def test_a_last_event_needs_no_blank_line(remote, server):
    server.next_call = lambda call: Stream(answer_event(call).rstrip(), "closed")
    assert send(remote, record()).verdict is Verdict.DONE


@pytest.mark.parametrize("status", [200, 400, 401, 404, 405, 429, 503])
def test_a_refused_resumption_is_unknown_whatever_its_status(remote, server, status):
    server.next_call, server.resumptions = Stream(BEGUN, "closed"), [Answer(status, {"message": "No replay here"})]
    outcome = send(remote, record(), seconds=2)
    assert (outcome.verdict, len(server.calls)) == (Verdict.UNKNOWN, 1)
    assert resumed_from(server)
    assert status in (429, 503) or "No replay here" in outcome.detail


def test_a_server_that_goes_away_before_the_resumption_leaves_doubt(remote, server):
    def stop_listening(call):
        server._server.shutdown()
        server._server.server_close()
        return Stream(BEGUN, "closed")

    server.next_call = stop_listening
    assert send(remote, record(), seconds=2).verdict is Verdict.UNKNOWN


@pytest.mark.parametrize("text", ["data: {}\n\n", "id: 1\nretry: 600000\ndata:\n\n", f"{BEGUN}id:\n\n"])
def test_no_resumption_without_an_id_or_before_the_servers_wait(remote, server, text):
    server.next_call, server.resumptions = Stream(text, "broken"), [answered]
    assert (send(remote, record()).verdict, resumed_from(server)) == (Verdict.UNKNOWN, [])


def test_the_size_cap_covers_all_connections_together(remote, server):
    half = Stream(f"{BEGUN}: {'x' * (MAX_READ // 2)}\n", "closed")
    server.next_call, server.resumptions = half, [half, answered]
    outcome = send(remote, record())
    assert outcome.verdict is Verdict.UNKNOWN
    assert "more than 5 MB" in outcome.detail


def test_a_servers_ping_is_answered_and_is_not_the_answer(remote, server):
    def ping_first(call):
        return Stream(
            f"data: {json.dumps({'jsonrpc': '2.0', 'id': call['id'], 'method': 'ping'})}\n\n{answer_event(call)}"
        )

    server.next_call = ping_first
    assert send(remote, record()).reply == "Recorded"
    assert server.requests[-1].json["result"] == {}


def test_a_4xx_that_breaks_off_may_be_the_tools_own_error(remote, server):
    server.next_call = Raw(b'HTTP/1.1 400 Bad Request\r\nContent-Length: 99\r\n\r\n{"error": {"co')
    assert send(remote, record()).verdict is Verdict.UNKNOWN


def test_a_refusal_under_a_session_keeps_the_servers_words(remote, server):
    server.next_call = Answer(400, {"error": {"code": -32000, "message": "The workspace is locked"}})
    assert "The workspace is locked" in send(remote, record()).detail


def test_the_probe_keeps_the_words_that_refused_the_handshake(build):
    masking.remember([KEY])

    def answer(request):
        said = f"The licence of {KEY} has expired" if request.json["method"] == "initialize" else "Method not found"
        return Answer(200, {"id": request.json["id"], "error": {"code": -32000, "message": said}})

    with Receiver(answer) as server:
        outcome = build("mcp", url=server.url).probe(time.monotonic() + 30)
    assert "has expired" in outcome.detail
    assert KEY.split()[1] not in outcome.detail


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(st.lists(st.text("a: 한{", max_size=4), min_size=1, max_size=3), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r", "\r\n"]),
    st.integers(1, 9),
)
def test_events_are_the_same_however_the_bytes_are_split(events, line_end, size):
    lines = []
    for number, event in enumerate(events):
        lines += [f"id: {number}", ": a comment", *(f"data: {line}" for line in event), ""]
    sent, stream = ("\ufeff" + line_end.join(lines) + line_end).encode(), EventStream()

    read = [data for start in range(0, len(sent), size) for data in stream.feed(sent[start : start + size])]

    assert read == ["\n".join(event).encode() for event in events]
    assert stream.last_id == str(len(events) - 1)
