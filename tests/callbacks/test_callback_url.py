import io
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.core.management import call_command
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from approvals import actions, retention
from approvals.actions import Refusal, access
from ledger.models import Operation
from sendoff.callbacks import posting, prefixes
from sendoff.callbacks.models import Prefix, Waiter
from tests.callbacks.test_callbacks import ADMIN, FILES, file, verified
from tests.fakes.http import HANG
from tests.oauth.conftest import browser_of
from tests.world import refused

pytestmark = pytest.mark.database


@pytest.fixture
def secret(world, receiver):
    world.configure(FILES, '[channels.tools]\nadapter = "agent"')
    return prefixes.allow(ADMIN, world.agent.who, f"{receiver.url}/webhook-waiting/")


@pytest.fixture
def url(receiver, secret):
    return f"{receiver.url}/webhook-waiting/7?signature=a%2Fb"


def states(receiver):
    return [request.json["data"]["state"] for request in receiver.requests]


def time_passes(world):
    Waiter.objects.exclude(due_at=None).update(due_at=timezone.now())
    world.run_jobs(early=True)


def test_it_is_called_once_when_the_wait_is_over(world, receiver, secret, url):
    operation = world.approved("files", file(), callback_url=url)
    world.run_jobs(early=True)
    assert states(receiver) == []
    world.reaches(operation, "sent")
    world.run_jobs(early=True)
    [request] = receiver.requests
    assert request.target == "/webhook-waiting/7?signature=a%2Fb"
    assert verified(secret, request)["type"] == "operation.sent"


def test_only_a_revision_starts_another_wait(world, receiver, url):
    operation = world.submit("files", file(), callback_url=url)
    world.decide(operation, "request_changes", comment="Shorter")
    world.run_jobs(early=True)
    revised = world.revise(operation, file("b"))
    world.run_jobs(early=True)
    world.decide(revised, "request_changes", comment="Shorter still")
    world.run_jobs(early=True)
    actions.cancel(world.agent, operation.id)
    world.run_jobs(early=True)
    assert states(receiver) == ["changes_requested"] * 2


def test_an_agent_that_performs_it_is_called_when_its_turn_comes(world, receiver, url):
    later = (timezone.now() + timedelta(hours=1)).isoformat()
    operation = world.approved("tools", {"tool": "deploy", "arguments": {}}, callback_url=url, send_at=later)
    world.run_jobs(early=True)
    assert Waiter.objects.get().due_at == operation.send_at
    world.overdue(operation, "send_at")
    time_passes(world)
    assert states(receiver) == ["approved"]


def test_a_run_that_has_not_reached_its_wait_is_called_again_and_a_dead_one_holds_up_no_other(world, receiver, url):
    receiver.script("/7", 409, 200)  # n8n: "The execution is running already"
    receiver.script("/6", 404)
    world.decide(world.submit("files", file("dead"), callback_url=url.replace("/7", "/6")), "reject")
    world.run_jobs(early=True)
    world.decide(world.submit("files", file(), callback_url=url), "reject")
    time_passes(world)
    time_passes(world)
    first, second = receiver.to("/7")
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert "404" in prefixes.status(Prefix.objects.get())[1]
    Waiter.objects.update(failing_since=timezone.now() - posting.GIVE_UP_AFTER)
    time_passes(world)
    assert "1 of its callbacks" in prefixes.status(Prefix.objects.get())[1]


def test_one_that_hangs_delays_no_other(world, receiver, url, monkeypatch):
    monkeypatch.setattr(posting, "TIMEOUT", 60)
    receiver.answer = lambda request: HANG if request.path.endswith("/6") else receiver.release() or 200
    for name in "67":
        world.decide(world.submit("files", file(name), callback_url=url.replace("/7", f"/{name}")), "reject")
    world.run_jobs(early=True)
    assert [waiter.told > 0 for waiter in Waiter.objects.all()] == [True, True]


def test_a_repeated_submission_is_called_at_a_new_url_but_not_twice_at_one(world, receiver, url):
    world.decide(world.submit("files", file(), key="k", callback_url=url), "reject")
    world.run_jobs(early=True)
    for each in (url, f"{url}&retried"):
        world.submit("files", file(), key="k", callback_url=each)
    world.run_jobs(early=True)
    assert sorted(request.target.partition("&")[2] for request in receiver.requests) == ["", "retried"]


def test_a_twin_is_called_only_if_there_is_still_something_to_wait_for(world, receiver, url):
    operation = world.submit("files", file())
    refused(world.submit, "files", file(), callback_url=url)
    world.decide(operation, "reject")
    refused(world.submit, "files", file(), callback_url=f"{url}&late")
    world.run_jobs(early=True)
    assert states(receiver) == ["rejected"]


def test_one_operation_takes_only_so_many(world, url):
    for n in range(prefixes.MAX_WAITERS):
        world.submit("files", file(), key="k", callback_url=f"{url}&{n}")
    assert refused(world.submit, "files", file(), key="k", callback_url=url).status == 422


@pytest.mark.parametrize(
    "form",
    [
        "{url}/webhook-waiting-too/7",
        "{url}/other?/webhook-waiting/",
        "{url}/webhook-waiting/../other",
        "{url}/webhook-waiting/%2e%2E/other",
        "{url}/webhook-waiting/..;/other",
        "{url}/webhook-waiting/%252e%252e/other",
        "{url}/webhook-waiting/a%2f..%2f..%2fother",
        "{url}/webhook-waiting/..\\other",
        "{url}/webhook-waiting/7#part",
        "{url}/webhook-waiting/7?a\r\nb",
        "http://user@{host}/webhook-waiting/7",
        "https://{host}/webhook-waiting/7",
        "/webhook-waiting/7",
    ],
)
def test_a_url_outside_the_prefix_is_refused_and_nothing_is_stored(world, receiver, secret, form):
    outside = form.format(url=receiver.url, host=urlsplit(receiver.url).netloc)
    assert refused(world.submit, "files", file(), callback_url=outside).faults[0].path == "callback_url"
    assert not Operation.objects.exists()


@pytest.mark.parametrize(
    ("url", "is_under"),
    [
        ("HTTPS://Flows.Example.test:443/wait/7", True),
        ("https://flows.example.test/wait", True),
        ("https://flows.example.test:8443/wait/7", False),
        ("https://flows.example.test.other.test/wait/7", False),
    ],
)
def test_urls_are_compared_by_their_parts(url, is_under):
    prefix = prefixes.place_of("https://flows.example.test/wait/", "prefix")
    assert prefixes.place_of(url, "url").is_under(prefix) == is_under


@given(st.lists(st.sampled_from(["/", ".", "..", "%2e", "%2f", "%25", ";", "?", "a", "wait", "\\", "@"]), max_size=8))
def test_no_path_that_is_taken_can_climb(pieces):
    url = "https://flows.example.test/wait/" + "".join(pieces)
    try:
        prefixes.place_of(url, "url")
    except Refusal:
        return
    assert ".." not in urlsplit(url).path.replace("%2e", ".").replace("%2f", "/").replace(";", "/;").split("/")


def test_a_prefix_is_one_agents(world, url):
    assert refused(world.submit, "files", file(), by=world.add_agent("other"), callback_url=url).status == 422


def test_the_command_allows_lists_and_removes_a_prefix_with_what_waits(world, receiver):
    def sendoff(*arguments):
        return call_command("webhook", *arguments, stdout=io.StringIO()).splitlines()[-1]

    world.configure(FILES)
    assert sendoff("allow", "reporter", receiver.url).startswith("whsec_")
    assert f"under {receiver.url}" in sendoff("list")
    operation = world.submit("files", file(), callback_url=f"{receiver.url}/7")
    sendoff("disallow", "reporter", f"{receiver.url}/")
    world.decide(operation, "reject")
    world.run_jobs(early=True)
    assert receiver.requests == []


def test_the_page_removes_a_prefix(world, secret):
    browser_of(world.admin).post("/console/agents/reporter/webhook/", {"do": "disallow", "id": Prefix.objects.get().pk})
    assert not Prefix.objects.exists()


def test_it_waits_while_its_agent_is_deactivated(world, receiver, url):
    world.decide(world.submit("files", file(), callback_url=url), "reject")
    access.set_agent_active(ADMIN, world.agent.who, False)
    world.run_jobs(early=True)
    assert states(receiver) == []
    access.set_agent_active(ADMIN, world.agent.who, True)
    world.run_jobs(early=True)
    assert states(receiver) == ["rejected"]


def test_a_purge_removes_the_url(world, url):
    operation = world.decide(world.submit("files", file(), callback_url=url), "reject")
    assert Waiter.objects.exists()
    retention.purge([operation.id], ADMIN)
    world.run_jobs(early=True)
    assert not Waiter.objects.exists()
