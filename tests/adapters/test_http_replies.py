import time

import pytest
from pydantic import ValidationError

from adapters import exact, http_reply
from adapters.outcome import Presence, Verdict
from content import masking
from tests.adapters.contract import again, parcel, send
from tests.fakes.http import DROP, FAILING_200S, Answer

POST = {"path": "/x", "json": {"text": "Hello"}}
LOOKUP = {"path": "/requests/{id}"}
ROOMS = {
    "success": {"ok": True},
    "no_effect": [
        {"when": {"error": "slow_down"}, "means": "rate_limited"},
        {"when": {"error": ["no_such_room", "too_long"]}},
    ],
}


@pytest.fixture
def channel(build, receiver):
    return lambda **keys: build("http", base_url=receiver.url, **keys)


@pytest.mark.parametrize("answer", FAILING_200S)
def test_a_200_that_reports_failure_is_unknown_and_shown(channel, receiver, answer):
    receiver.script("/x", answer)
    outcome = send(channel(), POST)
    assert (outcome.verdict, outcome.value, outcome.remote_id) == (Verdict.UNKNOWN, None, "")
    assert exact.loads(outcome.reply.partition("\n")[2]) == answer.body


def test_the_detail_of_a_failing_200_holds_the_remotes_words(channel, receiver):
    receiver.script("/x", Answer(200, {"data": None, "errors": [{"message": "Not allowed"}]}))
    assert "Not allowed" in send(channel(), POST).detail


def test_errors_after_much_data_are_seen(channel, receiver):
    receiver.script("/x", Answer(200, {"data": {"log": "x " * 200_000}, "errors": [{"message": "Not allowed"}]}))
    assert send(channel(), POST).verdict is Verdict.UNKNOWN


def test_an_echo_of_the_request_is_sent(channel, receiver):
    receiver.answer = lambda request: Answer(200, request.json)
    assert send(channel(), {"json": {"ok": False, "error": "Disk full"}}).verdict is Verdict.DONE


def test_a_keyed_repeat_that_gets_a_failure_is_still_unknown(channel, receiver):
    receiver.script("/x", DROP, FAILING_200S[0])
    adapter = channel(idempotency={"retention": 60})
    sent = parcel(adapter, POST)
    assert [adapter.send(sent).verdict, adapter.send(again(sent)).verdict] == [Verdict.UNKNOWN] * 2


def test_the_result_keeps_numbers_and_order(channel, receiver):
    body = b'{"status":"pending","amount":1250.50,"id":18446744073709551617}'
    receiver.script("/x", Answer(200, body))
    assert exact.dumps(send(channel(), POST).value) == body


def test_the_result_holds_no_secret(channel, receiver):
    masking.remember(["opaque-crm-credential"])
    receiver.script("/x", Answer(200, {"seen": "opaque-crm-credential", "password": "opaque-new-password", "n": 1}))
    result = send(channel(), POST).value
    assert "opaque" not in repr(result)
    assert result["n"] == 1


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"Saved",
        b'{"note": "\\u0000"}',
        b'{"note": "\\ud800"}',
        b'{"note": "\xff"}',
        b'{"n": NaN}',
        b'{"n": 1e99999999999999999999}',
        b'{"n": 1, "n": 2}',
        b'{"cut": "of',
        b"[" * 100 + b"]" * 100,
        b"[" * 100_000,
        b'{"log": "' + b"x " * http_reply.MAX_RESULT + b'"}',
    ],
    ids=lambda body: ascii(body[:20]),
)
def test_a_reply_that_cannot_be_stored_is_still_a_success(channel, receiver, body):
    receiver.script("/x", Answer(200, body))
    outcome = send(channel(), POST)
    assert (outcome.verdict, outcome.value) == (Verdict.DONE, None)


@pytest.mark.parametrize(
    ("success", "body", "verdict"),
    [
        ({"state": ["queued", "done"]}, {"state": "queued", "error": "an old one"}, Verdict.DONE),
        ({"state": ["queued", "done"]}, {"state": "held"}, Verdict.UNKNOWN),
        ({"state": "done"}, b"<html>Sign in</html>", Verdict.UNKNOWN),
        ({"result": {"code": 0}}, {"result": {"code": 0}}, Verdict.DONE),
        ({"result.code": 0}, {"result": {"code": False}}, Verdict.UNKNOWN),
        ({"items.0.id": "*", "faults": ""}, {"items": [{"id": 7}], "faults": []}, Verdict.DONE),
        ({"items.0.id": "*", "faults": ""}, {"items": [{"id": 7}], "faults": [1]}, Verdict.UNKNOWN),
        ({"items.0.id": "*"}, {"items": []}, Verdict.UNKNOWN),
        ("OK", b"OK 4711", Verdict.DONE),
        ("OK", b"NOT OK", Verdict.UNKNOWN),
        ({}, {"ok": False}, Verdict.DONE),
    ],
)
def test_a_channel_states_its_own_test_of_success(channel, receiver, success, body, verdict):
    receiver.script("/x", Answer(200, body))
    assert send(channel(success=success), POST).verdict is verdict


@pytest.mark.parametrize(
    ("status", "body", "verdict"),
    [
        (200, {"ok": False, "error": "no_such_room"}, Verdict.INVALID),
        (200, {"ok": False, "error": "slow_down"}, Verdict.RATE_LIMITED),
        (200, {"ok": False, "error": "internal_error"}, Verdict.UNKNOWN),
        (200, {"ok": True, "error": "slow_down"}, Verdict.DONE),
        (400, {"error": "slow_down"}, Verdict.RATE_LIMITED),
        (401, {"error": "no_such_room"}, Verdict.DENIED),
        (429, {"error": "no_such_room"}, Verdict.RATE_LIMITED),
        (500, {"error": "slow_down"}, Verdict.UNKNOWN),
        (500, {"ok": True}, Verdict.UNKNOWN),
    ],
)
def test_a_channel_states_which_failures_had_no_effect(channel, receiver, status, body, verdict):
    receiver.script("/x", Answer(status, body))
    assert send(channel(**ROOMS), POST).verdict is verdict


def test_a_stated_failure_needs_no_test_of_success(channel, receiver):
    receiver.script("/x", Answer(200, {"answer": "full"}))
    assert send(channel(no_effect={"when": {"answer": "full"}}), POST).verdict is Verdict.INVALID


@pytest.mark.parametrize(
    ("status", "message", "verdict"),
    [
        (429, "Daily request quota exceeded", Verdict.OVER_QUOTA),
        (429, "Quota exceeded for requests per minute", Verdict.RATE_LIMITED),
        (403, "API rate limit exceeded", Verdict.RATE_LIMITED),
        (400, "The amount is over the customer's daily limit", Verdict.INVALID),
        (503, "Daily request quota exceeded", Verdict.UNKNOWN),
    ],
)
def test_a_quota_is_told_from_a_rate(channel, receiver, status, message, verdict):
    receiver.script("/x", Answer(status, {"message": message}))
    assert send(channel(), POST).verdict is verdict


@pytest.mark.parametrize(
    ("keys", "body", "presence"),
    [
        *(({}, answer.body, Presence.UNSURE) for answer in FAILING_200S),
        ({}, {"id": "id-1", "status": "error", "errors": []}, Presence.FOUND),
        (ROOMS, {"ok": True}, Presence.FOUND),
        (ROOMS, {"id": "id-1"}, Presence.UNSURE),
        (ROOMS, {"ok": False, "error": "no_such_room"}, Presence.UNSURE),
        (ROOMS | {"lookup": LOOKUP | {"success": {"state": "done"}}}, {"state": "done"}, Presence.FOUND),
    ],
)
def test_a_look_up_finds_only_a_success(channel, receiver, keys, body, presence):
    receiver.script("/id-1", Answer(200, body))
    adapter = channel(**{"lookup": LOOKUP} | keys)
    assert adapter.look_up(parcel(adapter, POST, request_id="id-1")).presence is presence


def test_a_search_that_quotes_the_id_in_its_error_found_nothing(channel, receiver):
    receiver.script("/requests", Answer(200, {"ok": False, "error": "not_found", "ref": "id-1"}))
    adapter = channel(lookup={"path": "/requests?ref={id}"})
    finding = adapter.look_up(parcel(adapter, POST, request_id="id-1"))
    assert finding.presence is Presence.UNSURE
    assert "not_found" in finding.detail


@pytest.mark.parametrize(("error", "verdict"), [("busy", Verdict.UNREACHABLE), ("no_such_room", Verdict.INVALID)])
def test_a_read_does_not_take_an_error_for_data(channel, receiver, error, verdict):
    receiver.script("/sales", Answer(200, {"ok": False, "error": error}))
    outcome = channel(**ROOMS).read("/sales", None, time.monotonic() + 30)
    assert (outcome.verdict, outcome.value) == (verdict, None)
    assert error in outcome.detail


@pytest.mark.parametrize(
    "keys",
    [
        {"success": True},
        {"success": {"ok": []}},
        {"success": {"ok": {}}},
        {"success": {"ok": [[1]]}},
        {"no_effect": [{"when": {}}]},
        {"no_effect": [{"error": "no_such_room"}]},
        {"no_effect": [{"when": {"ok": False}, "means": "done"}]},
    ],
)
def test_a_bad_pattern_names_its_key(channel, keys):
    with pytest.raises(ValidationError) as refusal:
        channel(**keys)
    assert refusal.value.errors()[0]["loc"][0] == next(iter(keys))
