"""A small request gets a bounded answer, however large the operations that it names."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sendoff.api import endpoints, operations
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database

SIZE = 100_000


def large(name):
    return post(name, json={"name": name, "text": "x" * SIZE})


@pytest.fixture
def api(world, client, receiver, monkeypatch):
    world.configure(http_channel(receiver))
    monkeypatch.setattr(endpoints, "FULL_ANSWER", 2 * SIZE)

    def call(caller, path, body=None):
        headers = {"Authorization": f"Bearer {world.token(caller)}", "Host": "127.0.0.1"}
        method, data = ("POST", json.dumps(body)) if body else ("GET", "")
        return client.generic(method, f"/api/v1{path}", data, headers=headers)

    return call


def payloads_read(queries):
    return sum('"payload"' in query["sql"] and query["sql"].startswith("SELECT") for query in queries)


def test_refusals_that_carry_one_large_operation(world, api):
    operation = world.submit("crm", large("a"), key="k")
    items = [{"channel": "crm", "key": "k", "payload": post()}] * 100
    response = api(world.agent, "/batch/operations", {"items": items})
    carried = [item["error"]["operation"] for item in response.json()["items"]]
    assert len(response.content) < 4 * SIZE
    assert carried[0]["payload"]["json"] == large("a")["json"]
    assert {each["id"] for each in carried} == {str(operation.id)}
    assert carried[-1]["omitted"] == ["payload", "receipt", "warnings"]
    assert carried[-1].keys() ^ carried[0].keys() == {"omitted", "payload", "receipt", "warnings"}


@pytest.mark.parametrize(
    ("path", "fields", "status"),
    [
        ("decisions", {"decision": "approve"}, 200),
        ("resolutions", {"resolution": "abandon", "note": "Checked.", "attempts": 0}, 409),
    ],
)
def test_a_batch_reads_only_the_payloads_that_it_gives(world, api, path, fields, status):
    items = [{"id": str(world.submit("crm", large(f"n{n}")).id), "version": 1} | fields for n in range(8)]
    with CaptureQueriesContext(connection) as queries:
        response = api(world.admin, f"/batch/{path}", {"items": items})
    assert [item["status"] for item in response.json()["items"]] == [status] * 8
    assert len(response.content) < 3 * SIZE
    assert payloads_read(queries) == 2


def test_small_operations_stay_whole_in_a_full_answer(world, api):
    payloads = [large("a"), large("b"), large("c"), post("small")]
    response = api(world.agent, "/batch/operations", {"items": [{"channel": "crm", "payload": p} for p in payloads]})
    assert ["payload" in item["operation"] for item in response.json()["items"]] == [True, True, False, True]


def test_a_list_ends_early_and_leaves_nothing_out(world, api):
    for n in range(5):
        world.submit("crm", large(f"n{n}"))
    for n in range(14):
        world.submit("crm", post(f"n{n}"))
    pages, cursor = [], ""
    while cursor is not None:
        page = api(world.agent, f"/operations?cursor={cursor}").json()
        pages.append([item["payload"] for item in page["items"]])
        cursor = page["next"]
    assert [len(page) for page in pages] == [16, 2, 1]


def test_a_fault_deep_under_long_keys_has_a_short_path(world, api):
    value = ["\x00"] * 100
    for _ in range(50):
        value = {"k" * 200: value}
    response = api(world.agent, "/batch/operations", {"items": [{"channel": "crm", "payload": post(json=value)}]})
    paths = [fault["path"] for fault in response.json()["items"][0]["error"]["errors"]]
    assert max(map(len, paths)) <= 501
    assert len(set(paths)) == 100


def test_a_large_payload_is_not_read_on_the_thread_that_approvals_share(world, api, rf):
    operation = world.submit("crm", large("a"))
    headers = {"Authorization": f"Bearer {world.token(world.admin)}"}
    request = rf.post("/", {"version": 1, "decision": "approve"}, "application/json", headers=headers)
    with CaptureQueriesContext(connection) as queries:
        [build_reply] = operations.decisions.work([operations.Call(request, str(operation.id))])
    assert payloads_read(queries) == 0
    assert world.get(operation).state == "approved"
    assert json.loads(build_reply().content)["payload"]["json"] == large("a")["json"]


def test_a_single_answer_is_always_whole(world, api):
    body = {"channel": "crm", "key": "k", "payload": post(json={"text": "x" * 3 * SIZE})}
    world.submit(**body)
    conflict = api(world.agent, "/operations", body | {"payload": post()})
    assert conflict.status_code == 409
    assert conflict.json()["operation"]["payload"]["json"] == body["payload"]["json"]
