"""The official Python client and a real browser, through a proxy that passes on only /gate/."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import Queue

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from tests.fakes.proxy import Proxy
from tests.helpers import PASSWORD, until
from tests.mcp.conftest import Visitor
from tests.mcp.test_gated import LEDGER, channel
from tests.oauth.conftest import CHANNELS


@pytest.fixture
def gate(installation):
    with closing(Proxy(installation.port, "/gate")) as proxy:
        installation.configure(CHANNELS, channel("tools", LEDGER), public_url=f"{proxy.url}/gate")
        installation.start("serve")
        until(lambda: "tools__record" in Visitor(installation).tools())
        yield proxy


def test_it_signs_in_is_held_to_its_channel_and_waits_for_a_decision(installation, gate, page):
    to_open = Queue()

    async def journey():
        auth = BrowserAuth("Assistant", open_url=lambda url: asyncio.to_thread(to_open.put, url))
        http = httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False)
        async with http, Client(streamable_http_client(f"{gate.url}/gate/mcp", http_client=http)) as client:
            calls = [
                ("list_channels", {}),
                ("submit_operation", {"channel": "notes", "payload": {"path": "a.txt", "content": "x"}}),
                ("tools__record", {"text": "t", "sendoff": {"wait": 45}}),
            ]
            return [(await client.call_tool(*call)).structured_content for call in calls]

    with ThreadPoolExecutor(1) as thread:
        answers = thread.submit(asyncio.run, asyncio.wait_for(journey(), 180))
        page.goto(to_open.get(timeout=60))
        page.get_by_label("Email").fill("mira@example.test")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("tools").check()
        page.get_by_role("button", name="Connect", exact=True).click()
        [pending] = until(lambda: installation.api(installation.admin, "/operations").json()["items"])
        installation.decide(pending).raise_for_status()
        channels, refused, called = answers.result()
    assert [each["name"] for each in channels["items"]] == ["tools"]
    assert refused["code"] == "forbidden"
    assert (called["id"], called["state"]) == (pending["id"], "sent")

    bearer = gate.to("/mcp")[-1].headers["Authorization"]
    token = bearer.removeprefix("Bearer ")
    later = Visitor(installation, token).call("tools__record", text="later")
    assert installation.decide(later, token=token).status_code == 401

    page.goto(f"{gate.url}/gate/accounts/apps/")
    page.get_by_role("button", name="Disconnect").click()
    page.get_by_text("Disconnected it").wait_for()
    challenge = Visitor(installation, token).post(json.dumps({})).headers["WWW-Authenticate"]
    assert re.search(f'resource_metadata="{gate.url}/gate/.*error="invalid_token"', challenge)
