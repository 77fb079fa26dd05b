"""A real server answers small submissions and decisions without their Django routes. It must not show."""

import json
import re
from uuid import uuid4

from sendoff.api import express
from tests.helpers import mail, post
from tests.permissions.scene import CALLERS, PRIVATE, stored, undone
from tests.web.conftest import TOKEN

SUBMIT = "/api/v1/operations"
_FRESH = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\d[T ][\d:.]+")  # ids and times
_HEADERS = ("Content-Type", "WWW-Authenticate", "Retry-After")


def spelled(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def call_for(token, path, body):
    scope = {"path": path, "method": "POST", "headers": [(b"authorization", f"Bearer {token}".encode())]}
    return express.call_in(scope, spelled(body))


def gist(status, headers, body):
    return status, [dict(headers).get(name) for name in _HEADERS], _FRESH.sub("*", body.decode())


def by_route(client, token, path, body):
    response = client.post(path, spelled(body), "application/json", headers={"Authorization": f"Bearer {token}"})
    return gist(response.status_code, response.items(), response.content)


def requests_for(scene):
    new, approval = {"channel": "mail", "payload": mail("New")}, {"version": 1, "decision": "approve"}
    same = {"channel": "mail", "payload": json.loads(scene.pending.current.payload)}
    secret = scene.world.submit("crm", post(json={"token": TOKEN}))
    submissions = [new, same, same | {"key": "first"}, new | {"key": "first"}, new | {"after": str(scene.pending.id)}]
    submissions += [new | {"repeat_of": str(scene.pending.id)}, new | {"title": "\0"}, new | {"extra": 1}]
    submissions += [{"channel": "crm", "payload": post(name, json={"token": TOKEN})} for name in ("call", "new")]
    submissions += [new | {"payload": {"to": "<"}}, {"channel": "mail"}, b'{"channel":"mail","channel":"mail"}']
    rulings = [approval | change for change in ({}, {"version": 2}, {"version": 10**30}, {"decision": "maybe"})]
    rulings += [approval | {"decision": "reject", "comment": "No."}, approval | {"id": str(secret.id)}, {}]
    yield from ((SUBMIT, body) for body in submissions)
    yield from ((f"{SUBMIT}/{scene.pending.id}/decision", body) for body in rulings)
    for id in (secret.id, scene.unknown.id, scene.approved.id, uuid4(), "-" * 36):
        yield from ((f"{SUBMIT}/{id}/decision", body) for body in (approval, approval | {"version": 2}))


def test_its_answers_are_those_of_the_routes(scene, client):
    limited = [scene.world.token(scene.callers[name], "crm") for name in ("agent", "member")]
    statuses = set()
    for path, body in list(requests_for(scene)):
        for token in [*map(scene.tokens.get, ("agent", "member", "outsider", "deactivated")), *limited]:
            with undone():
                [reply] = express.answer([call_for(token, path, body)])
            with undone():
                expected = by_route(client, token, path, body)
            assert gist(reply.status, reply.headers, reply.body) == expected, (path, body)
            statuses.add(reply.status)
    assert statuses == {200, 201, 401, 403, 404, 409, 422}


def test_in_one_set_each_call_has_only_its_own_callers_rights(scene):
    for path, body, entitled, success in [
        (SUBMIT, {"channel": "mail", "payload": mail(PRIVATE)}, ("agent", "other_agent"), 201),
        (f"{SUBMIT}/{scene.pending.id}/decision", {"version": 1, "decision": "approve"}, ("member", "admin"), 200),
    ]:
        calls = {caller: call_for(scene.tokens.get(caller, "guessed"), path, body) for caller in CALLERS}
        intruders, before = [calls[caller] for caller in CALLERS if caller not in entitled], stored()
        refused = express.answer(intruders)
        assert stored() == before
        first, *beside = express.answer([calls[entitled[0]], *intruders])
        assert first.status == success and PRIVATE.encode() in first.body
        assert [r for r in refused + beside if r.status not in (401, 403, 404) or PRIVATE.encode() in r.body] == []


def test_what_it_cannot_read_at_once_is_left_to_the_route(scene):
    bodies = [b"", b"{", b"\xff", [], json.dumps({"channel": "mail"}), {"channel": "nowhere"}, {"channel": ["mail"]}]
    assert express.answer([call_for(scene.tokens["agent"], SUBMIT, body) for body in bodies]) == [None] * len(bodies)
