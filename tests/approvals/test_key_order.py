import html

import pytest

from adapters import exact
from adapters.base import Payload
from approvals import editing
from tests.helpers import http_channel, mail, smtp_channel
from tests.world import refused

Z_FIRST = {"path": "/find", "json": {"sort": {"z": 1, "a": -1}}}
A_FIRST = {"path": "/find", "json": {"sort": {"a": -1, "z": 1}}}


@pytest.fixture(autouse=True)
def _channels(world, receiver, mailbox):
    world.configure(http_channel(receiver), smtp_channel(mailbox), '[channels.tools]\nadapter = "agent"')


def test_json_a_query_and_a_form_leave_in_the_agents_order(world, receiver):
    world.reaches(world.approved("crm", Z_FIRST | {"path": "/find?y=1&b=2", "query": {"x": 3, "a": 4}}), "sent")
    world.reaches(world.approved("crm", {"form": {"z": 1, "m": {"y": 2, "b": 3}, "a": 4}}), "sent")
    first, second = receiver.requests
    assert first.target == "/v1/find?y=1&b=2&x=3&a=4"
    assert first.body == b'{"sort":{"z":1,"a":-1}}'
    assert list(second.form) == ["z", "m[y]", "m[b]", "a"]


def test_a_tools_arguments_are_stored_and_shown_in_order(world, client):
    operation = world.submit("tools", {"tool": "find", "arguments": {"zebra": 1, "apple": 2}})
    assert operation.current.payload == '{"arguments":{"zebra":1,"apple":2},"tool":"find"}'
    client.force_login(world.admin.who)
    page = html.unescape(client.get(f"/operations/{operation.id}/").text)
    assert page.index("zebra") < page.index("apple")


def test_the_digest_covers_the_order_of_keys_but_not_of_fields(world):
    first = world.submit("crm", Z_FIRST)
    reordered = world.submit("crm", A_FIRST, repeat_of=str(first.id))
    reshaped = world.submit("crm", dict(reversed(Z_FIRST.items())), repeat_of=str(reordered.id))
    assert reordered.digest != first.digest
    assert reshaped.digest == first.digest


def test_twins_and_replays_ignore_the_order(world):
    first = world.submit("crm", Z_FIRST, key="find")
    assert world.submit("crm", A_FIRST, key="find").id == first.id
    assert refused(world.submit, "crm", A_FIRST).code == "twin"


def test_a_revision_that_only_reorders_voids_the_approval(world):
    revised = world.revise(world.approved("crm", Z_FIRST), A_FIRST)
    assert (revised.version, revised.state) == (2, "pending")


def test_a_revision_that_only_respells_a_number_changes_nothing(world):
    operation = world.approved("crm", {"json": '{"z": 10.50, "a": 1}'})
    assert world.revise(operation, {"json": '{"z": 10.5, "a": 1}'}).version == 1


def test_an_edit_that_only_reorders_is_what_leaves(world, receiver):
    edited = world.decide(world.submit("crm", Z_FIRST), payload=A_FIRST)
    assert world.reaches(edited, "sent").version == 2
    assert receiver.requests[0].body == b'{"sort":{"a":-1,"z":1}}'


def test_an_edit_of_one_value_keeps_the_order_around_a_secret(world):
    operation = world.submit("crm", {"json": {"z": 1, "password": "plum-orbit-77", "a": 2}})
    edited = world.decide(operation, "edit", payload=editing.edited_payload(operation, {"payload.json.z": "5"}))
    assert '{"z":5,"password":"plum-orbit-77","a":2}' in edited.current.payload


@pytest.fixture
def submit_sorted(world, monkeypatch):
    """Stores a payload as release 0.1.0 did."""
    freeze = Payload.freeze

    def submit(channel, payload):
        with monkeypatch.context() as patch:
            patch.setattr(Payload, "freeze", lambda self: exact.canonical(exact.loads(freeze(self))))
            return world.submit(channel, payload)

    return submit


def test_a_version_that_was_stored_sorted_leaves_as_it_is(world, receiver, submit_sorted):
    world.reaches(world.decide(submit_sorted("crm", Z_FIRST | {"query": {"z": 1, "a": 2}})), "sent")
    [request] = receiver.requests
    assert (request.target, request.body) == ("/v1/find?a=2&z=1", b'{"sort":{"a":-1,"z":1}}')


def test_a_mail_that_was_stored_sorted_is_still_the_same_mail(world, submit_sorted):
    payload = mail(attachments=[{"filename": "q.csv", "content": "1,2"}])
    assert world.revise(submit_sorted("mail", payload), payload).version == 1
