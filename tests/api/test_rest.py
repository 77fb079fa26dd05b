"""The REST API's answers, above all to bad input."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.actions import access
from ledger.models import AgentToken, Operation
from tests.helpers import http_channel, mail, post, smtp_channel
from tests.world import SET_UP

pytestmark = pytest.mark.database


@pytest.fixture
def api(world, client, mailbox, receiver):
    world.configure(smtp_channel(mailbox), http_channel(receiver))
    agent = world.token(world.agent)

    def call(path, body=None, token=agent, method=None):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {token}", "Host": "127.0.0.1"}
        response = client.generic(
            method or ("GET" if body is None else "POST"), f"/api/v1{path}", data, headers=headers
        )
        assert response.status_code < 500, response.content
        assert (response["Content-Type"] == "application/problem+json") == (response.status_code >= 400)
        return response

    return call


def offer(payload, channel="mail", **fields):
    return {"channel": channel, "payload": payload} | fields


def paths(response):
    assert response.status_code == 422, response.content
    return sorted(error["path"] for error in response.json()["errors"])


def test_an_operation_has_the_documented_fields(api):
    created = api("/operations", offer(mail(), key="k", run="r", warnings="No Q4 data"))
    operation, documented = created.json(), api("/openapi.json").json()["components"]["schemas"]["OperationView"]
    assert (created.status_code, operation.keys()) == (201, documented["properties"].keys())
    assert (operation["payload"], operation["warnings"], operation["final"]) == (mail(), ["No Q4 data"], False)
    assert operation["url"].endswith(f"/operations/{operation['id']}/") and "not sent" in operation["message"]
    assert api("/operations", offer(mail(), key="k")).status_code == 200
    assert api("/operations", offer(mail())).json()["operation"]["id"] == operation["id"]


def test_loose_spellings_give_one_digest(api):
    both = ["hana@example.test", "joon@example.test"]
    spellings = [mail(to=both), mail(to=json.dumps(both)), mail(to=", ".join(both), cc="", bcc=None)]
    spellings += [json.dumps(spellings[0]), f"```json\n{json.dumps(spellings[1])}\n```"]
    assert len({api("/operations", offer(spelling, key="k", run="")).json()["digest"] for spelling in spellings}) == 1


def test_numbers_keep_their_exact_value_all_the_way(world, api, receiver):
    numbers = '{"a":0.1000000000000000055511,"b":1250.00,"id":18446744073709551615}'
    response = api("/operations", b'{"channel": "crm", "payload": {"json": %s}}' % numbers.encode())
    assert numbers.encode() in response.content
    world.reaches(world.decide(Operation.objects.get()), "sent")
    assert receiver.requests[0].body == numbers.encode()


def test_all_faults_come_at_once(api):
    body = offer(mail(to=["nobody"], subject=5, colour="red"), expires_in=0, titel="x")
    assert paths(api("/operations", body)) == [
        "expires_in",
        "payload.colour",
        "payload.subject",
        "payload.to[0]",
        "titel",
    ]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        (b"", ""),
        (b"[]", ""),
        (b"\xff\xfe\xfd", ""),
        (b'{"channel": "mail", "payload": {"to": ["a@example.test"], "subj', ""),
        (b"[" * 100_000, ""),
        (b'{"channel": "crm", "payload": {"json": {"n": %s}}}' % (b"9" * 5000), ""),
        (b'{"channel": "crm", "payload": {"json": {"n": 1e999999999}}}', "payload.json.n"),
        (b'{"channel": "crm", "payload": {"json": {"n": NaN}}}', "payload.json.n"),
        (b'{"channel": "crm", "payload": {"json": {"n": 1, "n": 2}}}', "payload.json.n"),
        (b'{"channel": "mail", "channel": "crm", "payload": {}}', "channel"),
        (b'{"channel": "crm", "payload": {"json": %s}}' % (b"[" * 70 + b"]" * 70), "payload.json[0][0]"),
        (offer(mail(text="a\0b")), "payload.text"),
        (offer(mail(), reason="\ud83d"), "reason"),
        (offer(mail(), key="k" * 256), "key"),
        (offer(mail(), key=7), "key"),
        (offer(mail(), expires_in=True), "expires_in"),
        (offer(mail(), expires_in=10**30), "expires_in"),
        (offer(mail(), repeat_of="nope"), "repeat_of"),
        (offer(mail(), "nowhere"), "channel"),
        (offer('{"to": ["hana@example.test"], "subject": "Cut o'), "payload"),
        (offer(None), "payload"),
        (offer(mail(to=[f"p{n}@example.test" for n in range(101)])), "payload.to"),
        (offer(post(path="/../admin"), "crm"), "payload.path"),
        ({"channel": "mail"}, "payload"),
    ],
    ids=lambda value: ascii(value)[-40:],
)
def test_bad_input_names_its_field_and_stores_nothing(api, body, path):
    assert paths(api("/operations", body)) == [path]
    assert not Operation.objects.exists()


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(codec=None), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
_FIELDS = "channel payload key run title warnings sources expires_in repeat_of version decision comment note id items"


def test_no_body_is_a_server_error(world, api):
    admin, id = world.token(world.admin), api("/operations", offer(mail())).json()["id"]
    sound = offer(mail("x"), version=1, decision="edit", resolution="resend", note="n", attempts=0, id=id)
    calls = {
        ("/operations", None): ["channel", "payload"],
        (f"/operations/{id}/revise", None): ["version", "payload"],
        (f"/operations/{id}/decision", admin): ["version", "decision", "payload"],
        (f"/operations/{id}/resolution", admin): ["resolution", "note", "attempts"],
    }

    @settings(max_examples=150)
    @given(st.sampled_from(list(calls)), st.sampled_from([*_FIELDS.split(), *mail()]), anything, st.booleans())
    def check(call, name, value, batched):
        (path, token), body = call, {key: sound[key] for key in calls[call]}
        body |= {"payload": mail() | {name: value}} if name in mail() else {name: value}
        if batched and "revise" not in path:
            path, body = (
                f"/batch/{path.rpartition('/')[2].rstrip('s')}s",
                {"items": [body | ({"id": id} if token else {}), value]},
            )
        assert api(path, body, **({"token": token} if token else {})).status_code in (200, 201, 409, 422)

    check()


@pytest.mark.parametrize("query", ["state=nope", "cursor=nope", "limit=0", "run=%00"])
def test_a_bad_query_names_its_parameter(api, query):
    assert paths(api(f"/operations?{query}")) == [query.partition("=")[0]]


def test_a_malformed_id_is_not_found(api):
    assert api("/operations/nope").status_code == 404


def test_a_wait_through_plain_django_gives_the_operation(world, api):
    operation = world.submit("mail", mail())
    assert api(f"/operations/{operation.id}?wait=0.05").json()["state"] == "pending"


def test_lists_are_paged_and_filtered(world, api):
    operations = [world.submit("mail", mail(str(n)), run="odd" if n % 2 else "even") for n in range(7)]
    world.decide(operations[0], "reject")
    seen, cursor = [], ""
    while cursor is not None:
        page = api(f"/operations?state=&run=&limit=3&cursor={cursor}").json()
        seen, cursor = seen + [item["id"] for item in page["items"]], page["next"]
    assert seen == [str(operation.id) for operation in reversed(operations)]
    assert len(api("/operations?state=pending&run=even").json()["items"]) == 3
    assert len(api("/operations?state=rejected,sent", token=world.token(world.admin)).json()["items"]) == 1


def test_an_agent_sees_and_changes_only_its_own(world, api):
    id, other = world.submit("mail", mail()).id, world.token(world.add_agent("other"))
    calls = [("", None), ("/cancel", {}), ("/revise", {"version": 1, "payload": mail("x")})]
    assert [api(f"/operations/{id}{path}", body, other).status_code for path, body in calls] == [404] * 3
    assert api("/operations", token=other).json()["items"] == []
    assert api("/operations", offer(mail()), world.token(world.admin)).status_code == 403


def test_tokens_are_hashed_limited_and_revocable(world, api):
    token = world.token(world.agent, "crm")
    stored = AgentToken.objects.get(channels="crm")
    assert token not in str(vars(stored))
    assert [api("/operations", body, token).status_code for body in (offer(mail()), offer(post(), "crm"))] == [403, 201]
    access.revoke_token(SET_UP, stored)
    for wrong in (token, "", "sendoff_agent_x", "é"):
        assert api("/operations", token=wrong)["WWW-Authenticate"] == "Bearer"


def test_a_person_gets_secrets_masked(world, api):
    id = world.submit("crm", post(json={"password": "k7Qw9Lm2Zx4Vb8Nc"})).id
    assert b"k7Qw9Lm2Zx4Vb8Nc" in api(f"/operations/{id}").content
    assert b"k7Qw9Lm2Zx4Vb8Nc" not in api(f"/operations/{id}", token=world.token(world.admin)).content


def test_each_item_of_a_batch_gets_its_own_answer(world, api):
    items = api("/batch/operations", {"items": [offer(mail()), offer(mail("\0")), offer(mail()), 5]}).json()["items"]
    assert [item["status"] for item in items] == [201, 422, 409, 422]
    approve = {"id": items[0]["operation"]["id"], "version": 1, "decision": "approve"}
    decided = api("/batch/decisions", {"items": [approve, approve | {"decision": "reject"}]}, world.token(world.admin))
    assert [item["status"] for item in decided.json()["items"]] == [200, 409]
    assert paths(api("/batch/operations", {"items": [offer(mail("x"))] * 101})) == ["items"]
