"""`sendoff.asgi` alone, on a server that Sendoff did not start."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.fakes.http import Receiver
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database


@pytest.fixture(scope="module", params=["on", "off"], ids=["with lifespan", "without"])
def site(request, install):
    with Receiver() as receiver, closing(install()) as site:
        site.configure(http_channel(receiver))
        sendoff = site.command
        site.command = [sys.executable, "-m", "uvicorn", "--lifespan", request.param]
        site.start("sendoff.asgi:application")
        site.command = sendoff
        yield site


def test_it_serves_pages_and_their_files(site):
    assert "Sign in" in site.http.get("/", follow_redirects=True).text
    assert site.http.get("/static/admin/css/base.css").status_code == 200


def test_it_serves_mcp(site):
    assert site.http.post("/mcp", json={}).json()["code"] == "unauthenticated"


def test_it_shows_as_a_running_process(site):
    assert site.query("SELECT role FROM ledger_process") == [("web",)]


def test_a_wait_ends_with_the_decision(site):
    operation = site.submit("crm", post("decided"))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.api, site.agent, f"/operations/{operation['id']}?wait=50")
        time.sleep(0.3)
        assert not waiting.done()
        site.decide(operation, "reject")
        assert waiting.result(30).json()["state"] == "rejected"


def test_a_wait_that_runs_out_gives_the_operation(site):
    operation = site.submit("crm", post("waited for"))
    assert site.api(site.agent, f"/operations/{operation['id']}?wait=0.2").json()["state"] == "pending"


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [("GET", "/nope", "no_such_call"), ("GET", "/", "no_such_call"), ("DELETE", "/operations", "wrong_method")],
)
def test_what_reaches_no_endpoint_is_a_problem_too(site, method, path, code):
    response = site.http.request(method, f"/api/v1{path}")
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.json()["code"] == code
