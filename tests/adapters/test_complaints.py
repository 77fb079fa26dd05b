"""A refusal is reported in the remote's own words, wherever it puts them."""

import gzip
import time

import pytest

from adapters.http_client import MAX_READ, Remote
from adapters.outcome import Verdict
from content import masking
from tests.fakes.http import Answer, Raw

PAGE = b"<html><head><title>403</title><style>p{}</style></head><body><h1>No such</h1><p>room &amp; board</p></body>"


def written(url, target="/x"):
    remote = Remote(url)
    try:
        return remote.write("POST", target, {}, b"{}", time.monotonic() + 30)
    finally:
        remote.close()


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ({"message": "No such room."}, "application/json", " (No such room)"),
        ({"error": {"code": 7, "message": "No such room"}}, "application/json", " (No such room)"),
        ({"error": "invalid", "error_description": "No such room"}, "application/json", " (No such room)"),
        ({"errors": [{"detail": "No such room"}]}, "application/json", " (No such room)"),
        ({"title": "No such room"}, "application/problem+json", " (No such room)"),
        ([{"message": "No such room"}], "application/json", " (No such room)"),
        ({"room": ["is taken"]}, "application/json", ' ({"room": ["is taken"]})'),
        ({}, "application/json", ""),
        (b"No such\r\nroom\n", "text/plain", " (No such room)"),
        (b"[auth] No such room", "text/plain", " ([auth] No such room)"),
        (PAGE, "text/html", " (No such room & board)"),
        (b"", "text/plain", ""),
    ],
)
def test_the_words_are_found(receiver, body, kind, words):
    receiver.script("/x", Answer(400, body, {"Content-Type": kind}))
    assert written(receiver.url).detail == f"127.0.0.1 answered 400 Bad Request{words}."


@pytest.mark.parametrize("kind", ["text/plain", "text/html"])
def test_the_words_are_masked_and_short(receiver, kind):
    masking.remember(["opaque-crm-credential"])
    receiver.script("/x", Answer(401, b"Wrong key opaque-crm-credential " + b"<b>a" * 50_000, {"Content-Type": kind}))
    detail = written(receiver.url).detail
    assert "Wrong key" in detail
    assert "opaque" not in detail
    assert len(detail) < 500


@pytest.mark.parametrize(
    ("status", "verdict"),
    [(413, Verdict.INVALID), (429, Verdict.RATE_LIMITED), (500, Verdict.UNKNOWN), (200, Verdict.UNKNOWN)],
)
def test_a_refusal_stands_though_its_words_break_off(receiver, status, verdict):
    receiver.script("/x", Raw(b"HTTP/1.1 %d No\r\nContent-Length: 50\r\n\r\nToo m" % status))
    assert written(receiver.url).verdict is verdict


def test_a_failure_is_seen_in_a_reply_that_was_compressed_unasked(receiver):
    packed = gzip.compress(b'{"ok": false, "error": "no_such_room"}')
    receiver.script("/x", Answer(200, packed, {"Content-Encoding": "gzip"}))
    outcome = written(receiver.url)
    assert outcome.verdict is Verdict.UNKNOWN
    assert "no_such_room" in outcome.detail


def test_the_size_cap_holds_for_what_a_reply_unpacks_to(receiver):
    receiver.script("/x", Answer(200, gzip.compress(b" " * 2 * MAX_READ), {"Content-Encoding": "gzip"}))
    remote = Remote(receiver.url)
    reply = remote.exchange("GET", "/x", {}, b"", time.monotonic() + 30, MAX_READ)
    remote.close()
    assert (len(reply.body), reply.cut) == (MAX_READ, True)


def test_httpx_neither_rewrites_a_target_nor_keeps_cookies_nor_reads_a_location(receiver):
    receiver.script("/x", Answer(302, headers={"Location": "mailto:mira@example.test", "Set-Cookie": "a=1"}))
    remote, target = Remote(receiver.url), "/a/./%7e//x?b=[%zz]|&a='"
    statuses = [remote.exchange("GET", target, {"x-Odd": "é"}, b"", time.monotonic() + 30).status for _ in range(2)]
    remote.close()
    assert statuses == [302, 302]
    assert receiver.requests[1].target == target
    assert receiver.requests[1].headers.keys() == ["Host", "User-Agent", "Accept", "Accept-Encoding", "x-Odd"]


def test_an_address_that_httpx_refuses_is_not_sent():
    assert written("http://127.0.0.999").verdict is Verdict.DENIED
