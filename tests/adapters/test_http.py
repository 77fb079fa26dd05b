import json
import posixpath
import socket
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from standardwebhooks import Webhook

from adapters import exact, http_client
from adapters.http.payload import HttpRequest
from adapters.network.signing import signature_headers
from adapters.outcome import Presence, Verdict
from content import intake, masking
from tests.adapters.contract import SHORT, RemoteContract, Rig, again, faults, parcel, send
from tests.fakes.http import DROP, HANG, Answer, Raw, Receiver

AUTH = "Bearer opaque-crm-credential"
WHSEC = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
POST = {"path": "/x", "json": {}}


@pytest.fixture
def channel(build, receiver):
    return lambda **keys: build("http", **{"base_url": f"{receiver.url}/v1", "headers": {"Authorization": AUTH}} | keys)


class TestContract(RemoteContract):
    @pytest.fixture
    def rig(self, channel, receiver, dead_port):
        taken = {}

        def answer(request):
            if request.headers["Authorization"] != AUTH:
                return 401
            if request.method == "GET":
                return 200 if request.path.rpartition("/")[2] in taken else 404
            taken.setdefault(request.headers["Idempotency-Key"], request.body.decode())
            return receiver.next_step(request) or 200

        receiver.answer = answer
        keys = {"idempotency": {"retention": 60}, "lookup": {"path": "/requests/{id}"}}
        return Rig(
            channel(**keys),
            lambda marker: {
                "path": "/notes",
                "query": {"n": 4711},
                "headers": {"X-Team": "ops"},
                "json": {"a": marker},
            },
            shown=["/v1/notes", "4711", "X-Team", "POST"],
            secrets=[AUTH.split()[1]],
            arrivals=lambda marker: sum(marker in body for body in list(taken.values())),
            lose_reply=lambda: receiver.script("/notes", DROP, 200),
            hang=lambda: receiver.script("/notes", HANG),
            unreachable=channel(base_url=f"http://127.0.0.1:{dead_port}"),
            unauthorised=channel(headers={"Authorization": "Bearer wrong"}, **keys),
        )


def test_numbers_and_text_leave_exactly_as_written(channel, receiver):
    body = '{"a":1.50,"b":18446744073709551617,"c":1E+3,"d":0.1000000000000000000000000000001,"e":"한\\n"}'
    send(channel(), f'{{"path": "/x", "json": {body}}}', request_id="id-1")
    [request] = receiver.requests
    assert request.body.decode() == body
    assert [request.headers[name] for name in ("X-Request-Id", "Authorization", "Content-Type")] == [
        "id-1",
        AUTH,
        "application/json",
    ]


@pytest.mark.parametrize(
    ("payload", "target", "body"),
    [
        ({}, "/v1", b""),
        ({"path": "/503,503,200/kind", "json": []}, "/v1/503,503,200/kind", b"[]"),
        ({"path": "notes/한 글%2F5%", "json": {}}, "/v1/notes/%ED%95%9C%20%EA%B8%80%2F5%25", b"{}"),
        ({"path": "/compare/a...b"}, "/v1/compare/a...b", b""),
        ({"path": "/x?b=1", "query": {"a": [True, "&"], "c": None}}, "/v1/x?b=1&a=true&a=%26", b""),
        ({"form": {"n": 5, "m": {"k": "a b"}, "i": [{"p": 1}]}}, "/v1", b"n=5&m%5Bk%5D=a+b&i%5B0%5D%5Bp%5D=1"),
        ({"method": "put", "body": '{"left": "alone" }'}, "/v1", b'{"left": "alone" }'),
    ],
)
def test_a_request_on_the_wire(channel, receiver, payload, target, body):
    send(channel(), payload)
    assert [(request.target, request.body) for request in receiver.requests] == [(target, body)]


def test_loose_spellings_freeze_alike(channel):
    spellings = [
        {"path": "/x", "query": {"n": "1"}, "json": {"a": 1}},
        {"method": "post", "path": "x?n=1", "json": '```json\n{"a": 1}\n```', "form": None, "body": "", "headers": {}},
        {"path": "/x", "query": '{"n": 1}', "json": '{"a": 1}'},
        {"path": "/x", "query": "n=1", "json": {"a": 1}},
    ]
    assert len({channel().accept(spelling).freeze() for spelling in spellings}) == 1


@pytest.mark.parametrize(
    "path",
    [
        *(
            "/../admin",
            "..",
            "/a/%2e%2E/b",
            "/a/%252e%252e/b",
            "/a%2f..%2fb",
            "/a/..;/b",
            "/a/..%5cb",
            "/．．/b",
            "/./a",
        ),
        *("https://other.example.test/x", "//other.example.test/x", "other.example.test/x", "@other.example.test"),
        *("/\\other.example.test", "/a\r\nHost: x", "/a%0d%0ab", "/a#b", "/" + "a" * 20_000),
    ],
)
def test_a_path_cannot_leave_the_prefix(channel, receiver, path):
    assert list(faults(channel(), {"path": path})) == ["path"]
    assert channel().read(path, {}, time.monotonic() + 5).verdict is Verdict.INVALID
    assert not receiver.requests


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"/./.\\%?#;:@ a한=&", "%2e", "%2f", "%25", "%5c", "..", "\u2025"]), max_size=9).map(
        "".join
    )
)
def test_any_accepted_path_stays_inside_however_it_is_decoded(path):
    with suppress(intake.Invalid):
        request = intake.parse(HttpRequest, {"path": path})
        assert HttpRequest.model_validate(exact.loads(request.freeze())).freeze() == request.freeze()
        assert request.target.isascii() and " " not in request.target
        seen = "/v1" + request.target.partition("?")[0]
        for _ in range(4):
            assert (posixpath.normpath(seen.replace("\\", "/")) + "/").startswith("/v1/")
            seen = unquote(seen)


@pytest.mark.parametrize(
    "name",
    [
        *("authorization", "Host", "Content-Length", "Transfer_Encoding", "X-Request-Id", "idempotency-key"),
        *("X-HTTP-Method-Override", "X-Original-URL", "X-Forwarded-Host", "Webhook-Signature", "a b"),
    ],
)
def test_a_payload_cannot_set_the_channels_headers(channel, name):
    adapter = channel(idempotency={"retention": 60}, signing_secret=WHSEC)
    assert list(faults(adapter, {"headers": {name: "x"}})) == [f"headers.{name}"]


@pytest.mark.parametrize(
    ("payload", "path"),
    [
        ({"headers": {"X-A": "1\r\nX-B: 2"}}, "headers.X-A"),
        ({"headers": {"X-A": "1", "x-a": "2"}}, "headers.x-a"),
        ({"json": {}, "headers": {"Content-Type": "application/x-www-form-urlencoded"}}, "headers.Content-Type"),
        ({"json": {}, "body": "x"}, "body"),
        ({"json": '{"cut": "of'}, "json"),
        ({"json": "words"}, "json"),
        ({"path": "/x?a=1", "query": {"a": 2}}, "query.a"),
        ({"method": "CONNECT"}, "method"),
        ({"form": "a[][x]=1&a[][y]=2&a[][x]=3&a[][y]=4"}, "form"),
    ],
)
def test_an_ambiguous_request_is_refused(channel, payload, path):
    assert list(faults(channel(), payload)) == [path]


def test_each_status_has_its_class_and_no_redirect_is_followed(channel, receiver):
    classes = {
        Verdict.DONE: [200, 201, 202, 204],
        Verdict.INVALID: [400, 402, 404, 422],
        Verdict.DENIED: [401, 403],
        Verdict.BLOCKED: [451],
        Verdict.RATE_LIMITED: [429],
        Verdict.UNKNOWN: [302, 307, 408, 409, 499, 500, 502, 503, 504],
    }
    adapter = channel()
    for verdict, statuses in classes.items():
        for status in statuses:
            receiver.script("/x", Answer(status, headers={"Location": "/elsewhere"}))
            assert send(adapter, POST).verdict is verdict, status
    assert len(receiver.to("/x")) == len(receiver.requests) == sum(map(len, classes.values()))


def test_only_listed_statuses_promise_no_effect(channel, receiver):
    receiver.script("/x", 503, 429)
    assert [send(channel(not_applied=[503]), POST).verdict for _ in range(2)] == [Verdict.UNREACHABLE, Verdict.UNKNOWN]


def test_retry_after_is_read_as_seconds_or_a_date(channel, receiver):
    in_an_hour = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    receiver.script("/x", *(Answer(429, headers={"Retry-After": wait}) for wait in ("7", in_an_hour, "nan", "-1")))
    assert [send(channel(), POST).retry_after for _ in range(4)] == [7, pytest.approx(3600, abs=120), None, None]


@pytest.mark.parametrize(
    "reply",
    [
        Raw(b"nonsense\r\n\r\n"),
        Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\ncut"),
        Raw(b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n"),
        Raw(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 300_000),
        Raw(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 50_000, pace=0.01),
    ],
    ids=["garbled", "cut", "upgrade", "endless", "trickled"],
)
def test_a_broken_reply_is_unknown(channel, receiver, reply):
    receiver.script("/x", reply)
    assert send(channel(), POST, seconds=2 * SHORT if reply.pace else 30).verdict is Verdict.UNKNOWN


def test_the_rest_of_a_request_is_discarded_at_the_deadline(build):
    with socket.create_server(("127.0.0.1", 0)) as server:
        adapter = build("http", base_url=f"http://127.0.0.1:{server.getsockname()[1]}")
        assert send(adapter, {"body": "x" * 1_000_000}, seconds=2 * SHORT).verdict is Verdict.UNKNOWN
        with server.accept()[0] as late, pytest.raises(ConnectionResetError):
            while late.recv(1 << 20):
                pass


def test_a_reply_is_capped_masked_and_storable(channel, receiver):
    masking.remember([AUTH])
    receiver.script("/x", Answer(200, f"\0{AUTH} ".encode() + b"\xff" * 3_000_000), Answer(201, {"id": 7}))
    adapter = channel()
    first, second = send(adapter, POST), send(adapter, POST)
    assert (first.verdict, second.remote_id) == (Verdict.DONE, "7")
    assert len(first.reply) < 2100 and "\0" not in first.reply and "opaque" not in first.reply


def test_a_connection_is_reused_only_while_fresh_and_open(channel, receiver, monkeypatch):
    adapter = channel()
    monkeypatch.setattr(http_client, "MAX_IDLE", 1000)
    outcomes = [send(adapter, POST), send(adapter, POST)]
    receiver.hang_up()
    outcomes.append(send(adapter, POST))
    monkeypatch.setattr(http_client, "MAX_IDLE", 0)
    outcomes.append(send(adapter, POST))
    ports = [request.client_port for request in receiver.requests]
    assert ports[0] == ports[1] != ports[2] != ports[3]
    assert {outcome.verdict for outcome in outcomes} == {Verdict.DONE}


@pytest.mark.parametrize("surplus", [b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", b"more than it announced\n\n"])
def test_surplus_bytes_of_one_reply_are_not_the_reply_to_the_next_request(channel, receiver, monkeypatch, surplus):
    monkeypatch.setattr(http_client, "MAX_IDLE", 1000)
    receiver.script("/x", Answer(200, b"{}" + surplus, {"Content-Length": 2}), 201)
    adapter = channel()
    assert [send(adapter, POST).verdict for _ in range(2)] == [Verdict.DONE] * 2
    assert len(receiver.requests) == 2


def test_certificates_are_verified(build, certificates):
    with Receiver(tls=certificates.server) as good, Receiver(tls=certificates.misnamed) as misnamed:
        trusting = build("http", base_url=good.url, ca_file=certificates.ca_file)
        assert send(trusting, {"body": "x" * 200_000}).verdict is Verdict.DONE
        assert send(build("http", base_url=good.url), POST).verdict is Verdict.DENIED
        assert send(build("http", base_url=good.url, ca_file="missing.pem"), POST).verdict is Verdict.DENIED
        assert send(build("http", base_url=misnamed.url, ca_file=certificates.ca_file), POST).verdict is Verdict.DENIED
        assert (len(good.requests), len(misnamed.requests)) == (1, 0)
        good.script("/x", Raw(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 50_000, pace=0.01))
        assert send(trusting, POST, seconds=2 * SHORT).verdict is Verdict.UNKNOWN


def test_a_slow_resolver_does_not_outlast_the_deadline(build, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: time.sleep(5) or [])
    assert "timed out" in send(build("http", base_url="http://crm.example.test"), POST, seconds=0.1).detail


NOTHING_FOUND = [
    {"data": []},
    {"data": {"items": []}, "ok": True},
    {"results": [], "links": [{"href": "/r?ref=id-1"}], "query": {"ref": ["id-1"]}},
    {"data": None, "ok": True},
    {"total": 0, "page": 1},
    {"results": [], "ref": "id-1"},
    {"data": [{"id": 1, "ref": "id-0"}, {"id": 2, "ref": "id-10"}]},
    {},
    b"",
    b"<html>Sign in</html>",
]
SOMETHING_FOUND = [
    {"data": {"items": [{"ref": "id-1", "tags": []}]}},
    {"data": [{"metadata": {"ref": "id-1"}}], "errors": []},
    {"id": 1, "ref": "id-1"},
    [{"ref": "id-1"}],
]


@pytest.mark.parametrize(
    ("path", "step", "presence"),
    [
        ("/r/{id}", Answer(200, {"refunds": []}), Presence.FOUND),
        ("/r/{id}", 404, Presence.ABSENT),
        *(("/r/{id}", step, Presence.UNSURE) for step in (202, 302, 401, 500, DROP, Answer(200, b"[ ]"))),
        *(("/r?ref={id}", Answer(200, body), Presence.UNSURE) for body in NOTHING_FOUND),
        *(("/r?ref={id}", Answer(200, body), Presence.FOUND) for body in SOMETHING_FOUND),
    ],
)
def test_a_look_up_is_sure_only_of_a_200_or_a_404(channel, receiver, path, step, presence):
    receiver.script("", step)
    adapter = channel(lookup={"path": path})
    assert adapter.look_up(parcel(adapter, POST, request_id="id-1")).presence is presence
    assert receiver.requests[0].target == "/v1" + path.replace("{id}", "id-1")


@pytest.mark.parametrize(
    ("step", "verdict", "value"),
    [
        (Answer(200, b'{"total": 1.50}'), Verdict.DONE, {"total": exact.Number("1.50")}),
        (Answer(200, "한".encode("euc-kr"), {"Content-Type": "text/csv; charset=euc-kr"}), Verdict.DONE, "한"),
        *((step, Verdict.UNREACHABLE, None) for step in (DROP, 408, 500, 503)),
        (429, Verdict.RATE_LIMITED, None),
        (403, Verdict.DENIED, None),
        *((step, Verdict.INVALID, None) for step in (302, 404, Answer(200, b'{"cut'), Answer(200, b'"\\u0000"'))),
        (Answer(200, b" " * (http_client.MAX_READ + 1)), Verdict.INVALID, None),
    ],
)
def test_a_read_is_never_unknown(channel, receiver, step, verdict, value):
    receiver.script("/sales", step)
    outcome = channel(methods=["POST"]).read("/sales", {"week": 1}, time.monotonic() + 30)
    assert (outcome.verdict, outcome.value) == (verdict, value)
    assert [(r.method, r.target, r.headers["Authorization"]) for r in receiver.requests] == [
        ("GET", "/v1/sales?week=1", AUTH)
    ]


def test_a_signature_matches_the_published_vector():
    at = datetime.fromtimestamp(1614265330, UTC)
    headers = signature_headers([WHSEC], "msg_p5jXN8AQM9LWM0D4loKWxJek", b'{"test": 2432232314}', at)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_repeat_has_the_same_id_and_bytes_and_verifies_under_each_secret(channel, receiver):
    secrets = [WHSEC, "whsec_" + "A" * 44]
    adapter = channel(signing_secret=secrets, idempotency={"retention": 60, "quoted": True})
    sent = parcel(adapter, {"json": {"name": "한"}}, request_id="id-1")
    adapter.send(sent), adapter.send(again(sent))
    assert {(r.headers["webhook-id"], r.headers["Idempotency-Key"]) for r in receiver.requests} == {("id-1", '"id-1"')}
    for request, secret in zip(receiver.requests, secrets, strict=True):
        assert Webhook(secret).verify(request.body, dict(request.headers)) == {"name": "한"}


def test_methods_and_paths_can_be_limited(channel):
    adapter = channel(methods=["put"], paths=["/contacts/*", "/files/**"])
    for path in ("/contacts/42", "/files/a/b"):
        assert adapter.accept({"method": "PUT", "path": path}).path == path
    for path in ("", "/contacts", "/contacts/", "/contacts/42/keys", "/contacts/42%2Fkeys", "/filesx"):
        assert list(faults(adapter, {"method": "PUT", "path": path})) == ["path"]
    assert list(faults(adapter, {"path": "/files/a?_method=DELETE"})) == ["method", "query._method"]
    assert adapter.schema()["required"] == ["method"]


def test_a_schema_checks_exact_numbers_and_cannot_be_bypassed(channel):
    money = {"type": "number", "multipleOf": 0.01, "maximum": 100.5}
    schema = {"required": ["price"], "properties": {"price": {"$ref": "#/$defs/money"}}, "$defs": {"money": money}}
    adapter = channel(schema=json.dumps(schema))
    assert adapter.accept('{"json": {"price": 19.99}}')
    assert faults(adapter, '{"json": {"price": 100.51}}') == {"json.price": "is greater than the maximum of 100.5"}
    assert faults(adapter, '{"json": {"price": 1e900}}')
    assert list(faults(adapter, {})) == ["json"]
    assert list(faults(adapter, {"body": '{"price": 999}'})) == ["body"]
    assert list(faults(adapter, {"json": {"price": 1}, "query": {"price": 999}})) == ["query"]
    with_query = channel(schema=schema, query_schema={"properties": {"dry": {"type": "boolean"}}})
    assert with_query.accept({"json": {"price": 1}, "query": {"dry": True}})
    assert list(faults(with_query, {"json": {"price": 1}, "query": {"dry": 2}})) == ["query.dry"]


def test_a_schema_is_never_fetched(channel, receiver):
    with pytest.raises(ValidationError, match="nothing is ever fetched"):
        channel(schema={"$ref": f"{receiver.url}/schema.json"})
    assert not receiver.requests


@pytest.mark.parametrize(
    ("template", "body", "headline"),
    [
        ("Refund ${a:cents}", '{"a": 125000}', "Refund $1,250.00"),
        ("Pay {a.0.b:,.2f}", '{"a": [{"b": 1250}]}', "Pay 1,250.00"),
        ("Pay {a:,.2f}", '{"a": 1250.999}', "Pay 1,250.999"),
        ("Tell {a}", '{"a": "one\\ntwo {b}"}', "Tell one two {b}"),
        ("Refund ${a:cents}", '{"a": "a little"}', "POST /x"),
        ("Tell {a.__class__}", '{"a": "x"}', "POST /x"),
    ],
)
def test_a_summary_is_exact_or_absent(channel, template, body, headline):
    adapter = channel(summary=template)
    assert adapter.headline(adapter.accept({"path": "/x", "json": body})) == headline


@pytest.mark.parametrize(
    "keys",
    [
        *({"base_url": url} for url in ("crm.example.test", "ftp://a.test", "http://u:p@a.test", "http://a.test?k=1")),
        {"headers": {"Host": "x"}},
        {"headers": {"Idempotency-Key": "x"}, "idempotency": {"retention": 1}},
        {"not_applied": [200]},
        {"lookup": {"path": "/requests"}},
        {"signing_secret": "whsec_short"},
        {"schema": {"type": "nonsense"}},
        {"summary": "{a:>99999999}"},
        {"summary": "{a"},
    ],
)
def test_bad_settings_name_their_key(channel, keys):
    with pytest.raises(ValidationError) as refusal:
        channel(**keys)
    assert refusal.value.errors()[0]["loc"][0] == next(iter(keys))
