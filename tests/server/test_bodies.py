"""How much of a body the server reads, from whom, and how many it holds at once."""

import asyncio
import json

import pytest
from asgiref.sync import async_to_sync
from django.conf import settings

from approvals.actions import Refusal
from sendoff.server import bodies
from sendoff.server.application import Application
from sendoff.server.bodies import MB, SMALL

PART = 64 * 1024


class Sender:
    def __init__(self, size, *, token=None, cookie=None, chunked=False, stalls=False):
        self.size, self.stalls, self.sent = size, stalls, 0
        headers = {"host": "127.0.0.1", "authorization": token and f"Bearer {token}", "cookie": cookie}
        headers["content-length"] = None if chunked else str(size)
        self.scope = {"headers": [(name.encode(), value.encode()) for name, value in headers.items() if value]}

    async def receive(self):
        part = min(PART, self.size - self.sent)
        if self.stalls and self.sent + part == self.size:
            await asyncio.Future()
        self.sent += part
        return {"type": "http.request", "body": b" " * part, "more_body": self.sent < self.size}

    def to(self, store, door="api"):
        return store.read(self.scope, self.receive, door)

    async def outcome(self, store, door="api"):
        """The length of what was read, or the refusal's code."""
        try:
            async with self.to(store, door) as body:
                return len(body)
        except Refusal as refusal:
            return refusal.code


def outcome(sender, door="api"):
    return async_to_sync(sender.outcome)(bodies.Bodies(), door)


@pytest.mark.parametrize("path", ["/api/v1/operations", "/mcp"])
@pytest.mark.parametrize(("chunked", "most"), [(False, 0), (True, SMALL + PART)])
def test_a_large_body_without_a_valid_token_is_not_read(world, monkeypatch, path, chunked, most):
    application, sender, answer = Application(), Sender(9 * MB, token="mistyped", chunked=chunked), []
    monkeypatch.setattr(application, "_start", lambda: None)

    async def send(message):
        answer.append(message)

    async_to_sync(application)(sender.scope | {"type": "http", "path": path}, sender.receive, send)
    assert json.loads(answer[1]["body"])["code"] == "unauthenticated"
    assert sender.sent == most
    assert (b"resource_metadata" in dict(answer[0]["headers"])[b"www-authenticate"]) == (path == "/mcp")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_small_body_costs_no_query(world, django_assert_num_queries, chunked):
    with django_assert_num_queries(0):
        assert outcome(Sender(SMALL, token="any", chunked=chunked)) == SMALL


@pytest.mark.parametrize("door", ["api", "mcp"])
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "expected"), [(10 * MB, 10 * MB), (10 * MB + 1, "too_large")])
def test_a_token_has_the_whole_limit(world, door, chunked, size, expected):
    assert outcome(Sender(size, token=world.token(world.agent), chunked=chunked), door) == expected


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "expected"), [(4 * MB, 4 * MB), (4 * MB + 1, "too_large")])
def test_slack_providers_and_ended_sessions_have_less(world, chunked, size, expected):
    cookie = f"{settings.SESSION_COOKIE_NAME}=anendedsession"
    assert outcome(Sender(size, cookie=cookie, chunked=chunked), "pages") == expected


def test_someone_who_is_signed_in_posts_a_large_form(world, client):
    client.force_login(world.admin.who)
    cookie = f"other=1; {settings.SESSION_COOKIE_NAME}={client.session.session_key}"
    assert outcome(Sender(30 * MB, cookie=cookie), "pages") == 30 * MB


@pytest.mark.parametrize("size", [10, MB])
def test_a_body_that_stalls_is_given_up(world, monkeypatch, size):
    monkeypatch.setattr(bodies, "PATIENCE", 0)
    assert outcome(Sender(size, token=world.token(world.agent), stalls=True)) == "too_slow"


def test_room_is_bounded_for_each_sender_and_for_all(world, monkeypatch):
    monkeypatch.setattr(bodies, "WAIT_FOR_ROOM", 0)
    monkeypatch.setattr(bodies, "ROOM_OF_A_SENDER", MB)
    monkeypatch.setattr(bodies, "ROOM", 3 * MB)
    busy, other, store = world.token(world.agent), world.token(world.admin), bodies.Bodies()
    senders = [Sender(MB, token=busy), Sender(SMALL, token=busy), Sender(2 * MB, token=other)]
    senders.append(Sender(3 * MB, token=other))

    async def meanwhile():
        async with Sender(MB, token=busy).to(store):
            return [await sender.outcome(store) for sender in senders]

    assert async_to_sync(meanwhile)() == ["busy", SMALL, 2 * MB, "busy"]
    assert senders[0].sent == 0


def test_those_that_wait_for_room_all_get_it(world, monkeypatch):
    monkeypatch.setattr(bodies, "ROOM_OF_A_SENDER", MB)
    store, first = bodies.Bodies(), Sender(MB)
    waiting = [Sender(MB) for _ in range(3)]

    async def in_turn():
        async with first.to(store, "pages"):
            tasks = [asyncio.create_task(sender.outcome(store, "pages")) for sender in waiting]
            await bodies._sender(bodies.Headers(), "pages")  # meanwhile they are checked, and begin to wait
        return await asyncio.gather(*tasks)

    assert async_to_sync(in_turn)() == [MB] * 3
