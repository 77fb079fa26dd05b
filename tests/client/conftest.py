"""One real server for all of the client's tests. Each test marks its content with `tag`, so none is another's twin."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from sendoff_client import Sendoff
from tests.fakes.http import DROP, Answer, Receiver
from tests.fakes.smtp import MailServer
from tests.helpers import smtp_channel, until
from tests.questions.samples import ASK

ROOT = Path(__file__).parents[2]
TOOLS = '[channels.tools]\nadapter = "agent"\nretry = { backoff = 0, timeout = 120 }\nbreaker = { threshold = 1000 }\n'


@pytest.fixture(scope="package")
def mails():
    with MailServer() as server:
        yield server


@pytest.fixture(scope="package")
def server(install, mails):
    made = install()
    made.configure("[runs]\nmax_cost = 1", smtp_channel(mails), TOOLS, ASK)
    made.start("web", "worker")
    yield made
    made.close()


@pytest.fixture
def tag():
    return f"t{uuid4().hex[:10]}"


@pytest.fixture
def sendoff(server, monkeypatch):
    monkeypatch.setenv("SENDOFF_URL", server.url)
    monkeypatch.setenv("SENDOFF_TOKEN", server.agent)
    with Sendoff() as client:
        yield client


class Reviewer:
    """Mira, who looks only at this test's operations."""

    def __init__(self, server, tag):
        self.server, self.tag, self.pool, self.left = server, tag, ThreadPoolExecutor(), threading.Event()

    def operations(self, state=""):
        page = self.server.api(self.server.agent, f"/operations?state={state}&limit=25").json()
        return [operation for operation in page["items"] if self.tag in str(operation)]

    def decides(self, decision="approve", **fields):
        """On the next pending operation. `arguments` are changed in its tool call."""
        found = until(lambda: self.left.is_set() or self.operations("pending"), "a pending operation", 120)
        if self.left.is_set():
            return None
        operation = found[0]
        if changed := fields.pop("arguments", None):
            fields["payload"] = operation["payload"] | {"arguments": operation["payload"]["arguments"] | changed}
        return self.server.decide(operation, decision, **fields).raise_for_status().json()

    def will(self, *decision, **fields):
        return self.pool.submit(self.decides, *decision, **fields)


@pytest.fixture
def mira(server, tag):
    reviewer = Reviewer(server, tag)
    yield reviewer
    reviewer.left.set()
    reviewer.pool.shutdown()


class Proxy(Receiver):
    """Stands before the server. `before(request)` or `after(request, response)` may return an answer of their own."""

    def __init__(self, server):
        super().__init__()
        self.server_http, self.before, self.after = server.http, lambda *_: None, lambda *_: None

    def lose_first_replies(self):
        seen = set()
        self.after = lambda request, _: None if request.path in seen else seen.add(request.path) or DROP

    def answer(self, request):
        if instead := self.before(request):
            return instead
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        with suppress(httpx.TransportError, RuntimeError):
            response = self.server_http.request(request.method, request.target, content=request.body, headers=headers)
            kept = {name: value for name, value in response.headers.items() if name.startswith(("sendoff", "retry"))}
            return self.after(request, response) or Answer(response.status_code, response.content, kept)
        return DROP


@pytest.fixture
def proxy(server):
    with Proxy(server) as made:
        yield made


@pytest.fixture
def python(sendoff):
    """Starts Python as the agent. Whatever still runs when the test ends is killed."""
    started = []

    def start(*arguments, env=None, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        options = {"cwd": ROOT, "env": os.environ | (env or {})} | streams | options
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
