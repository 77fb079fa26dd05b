import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapters import exact
from adapters.http_client import Reply
from adapters.network.replies import is_error_instead_of_data, reports_failure
from tests.fakes.http import FAILING_200S

FAILURES = [
    *(answer.body for answer in FAILING_200S),
    {"ok": False},
    {"ok": 0},
    {"Success": "false"},
    {"isSuccess": False},
    {"id": "a1", "success": False},
    {"error": "invalid_token"},
    {"error": True},
    {"error": {"code": 17}},
    {"error": {"code": 0, "message": "Could not connect"}},
    {"errors": {"email": ["is taken"]}},
    {"data": {"first": {"id": 1}, "second": None}, "errors": [{"message": "Not allowed"}]},
    {"took": 3, "errors": True, "items": []},
    {"id": 1, "result": None, "error": "Method not found"},
    {"errcode": 40001, "errmsg": "invalid credential"},
    {"ErrorCode": 406, "Message": "Inactive recipient"},
    {"status": "FAILED"},
    {"status": "fail", "data": {"title": "is required"}},
    {"status": False, "message": "Invalid key"},
    {"status": "error", "request_id": "r1"},
    {"status": "error", "why": "no funds"},
    {"status": "error", "user_id": 5, "message": "No such user"},
    {"status": "REQUEST_DENIED", "results": []},
    {"result": "error"},
    {"code": 403, "msg": "Forbidden"},
    {"statusCode": 500, "body": "Unhandled"},
    [{"jsonrpc": "2.0", "id": 1, "result": 1}, {"jsonrpc": "2.0", "id": 2, "error": {"code": -1}}],
    [{"success": False, "errors": [{"message": "Duplicate"}]}],
    False,
]
SUCCESSES = [
    {},
    [],
    None,
    {"ok": True, "warning": "error_in_charset"},
    {"success": True, "status": "failed"},
    {"data": {"id": 1}, "errors": []},
    {"id": 1, "error": None},
    {"error": False, "message": "Saved"},
    {"error": "", "errors": {}},
    {"errors": 0, "imported": 5},
    {"errors": {"email": []}},
    {"error": {"code": "ok", "message": "", "log_id": "x"}},
    {"errcode": 0, "errmsg": "send job created"},
    {"jsonrpc": "2.0", "id": 1, "result": False},
    {"id": 7, "status": "error"},
    {"ticketId": "T-7", "status": "error"},
    {"id": 7, "subject": "Printer", "status": "error", "message": "It says error: 5"},
    {"id": "re_1", "object": "refund", "amount": 5, "status": "failed"},
    {"ticket": {"id": 7, "status": "error", "ok": False, "errors": ["Disk full"]}},
    {"data": {"check": {"ok": False}}},
    {"message": "error"},
    {"id": 7, "text": '{"ok": false}'},
    {"status": "error_report_created"},
    {"status": 200},
    {"result": 404},
    ["error"],
]


@pytest.mark.parametrize("body", FAILURES, ids=json.dumps)
def test_a_plain_failure_is_seen(body):
    assert reports_failure(json.dumps(body), b'{"text": "Hello"}')


@pytest.mark.parametrize("body", SUCCESSES, ids=json.dumps)
def test_the_words_alone_are_no_failure(body):
    assert not reports_failure(json.dumps(body), b'{"text": "Hello"}')


@pytest.mark.parametrize(
    "text",
    [
        "ERROR: no credit",
        "ERR 301",
        "failed\n",
        '<?xml version="1.0"?>\n<Error><Code>InternalError</Code></Error>',
        "<methodResponse><fault><value/></fault></methodResponse>",
        '<s:Envelope xmlns:s="x"><s:Body><s:Fault>No</s:Fault></s:Body></s:Envelope>',
        '\ufeff{"ok": false}',
        '{"ok": false, "error": "\\u0000", "n": NaN}',
        '{"ok": false, "log": "cut of',
        '{"ok": false}<br>Warning: in line 3',
        '{"ok": false, "deep": ' + "[" * 100_000,
        '{"ok": false, "n": ' + "9" * 5000 + "}",
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_a_failure_is_seen_in_text_and_in_damaged_json(text):
    assert reports_failure(text)


@pytest.mark.parametrize("text", ["", "ok", "Error report saved", "<ticket><error>5</error></ticket>", "<errors/>"])
def test_other_text_is_no_failure(text):
    assert not reports_failure(text)


@pytest.mark.parametrize(
    ("sent", "body", "failed"),
    [
        ('{"ok": false, "error": "Disk full"}', {"ok": False, "error": "Disk full"}, False),
        ('{"ok": false, "host": "a"}', {"ok": False, "host": "a", "seen": 1}, False),
        ('{"error": "Disk full", "dry": false}', {"id": 7, "error": "Disk full"}, False),
        ("success=false&job=a", {"success": False, "job": "a"}, False),
        ('[{"ok": false}]', [{"id": 1, "ok": False}], False),
        ('{"error": "Disk full"}', {"error": "Not allowed"}, True),
        ('{"status": "error"}', {"status": "error", "message": "Not allowed"}, True),
        ('{"ok": false, "host": "a"}', {"ok": False}, True),
        ('{"ok": false, "job_id": 5, "host": "a"}', {"ok": False, "job_id": 5}, True),
        ('{"reply": {"ok": false}}', {"ok": False}, True),
    ],
)
def test_an_echo_of_the_request_is_no_failure(sent, body, failed):
    assert reports_failure(json.dumps(body), sent.encode()) is failed


@pytest.mark.parametrize(
    ("answer", "failed"),
    [
        ({"order": None, "userErrors": [{"message": "Out of stock"}]}, True),
        ({"success": False}, True),
        ({"order": {"id": 1}, "userErrors": []}, False),
        ({"id": 1, "errors": ["as reported by the customer"]}, False),
    ],
)
def test_a_graphql_mutation_reports_under_data(answer, failed):
    assert reports_failure(json.dumps({"data": {"order": answer}}), b'{"query": "mutation { order }"}') is failed


def test_what_a_201_describes_is_a_record_even_without_an_id():
    assert not reports_failure('{"context": "ci", "state": "failure"}', created=True)
    assert reports_failure('{"status": "error", "message": "No"}', created=True)


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        *((answer.body, True) for answer in FAILING_200S),
        ({"ok": False}, True),
        ({"ok": False, "error": "missing_scope", "needed": "chat:write"}, True),
        ({"ok": False, "disk": "full"}, False),
        ({"orders": 120, "errors": 3}, False),
        ({"errors": [{"message": "Disk full"}], "total": 1}, False),
        ({"status": "failed"}, False),
        ("ERROR: the first line of a log", False),
    ],
)
def test_a_read_may_be_about_failures(body, is_error):
    assert is_error_instead_of_data(body) is is_error


NAMES = st.sampled_from(["ok", "error", "errors", "status", "id", "data", "message", "jsonrpc", "code", "query", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NAMES | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, VALUES, st.integers(0, 80))
def test_any_body_is_judged_and_storable(body, sent, cut):
    for text in (json.dumps(body), json.dumps(body)[:cut]):
        assert reports_failure(text, json.dumps(sent).encode()) in (True, False)
        result = Reply(200, "OK", {}, text.encode(), cut=False).result
        assert exact.loads(exact.dumps(result).decode()) == result
