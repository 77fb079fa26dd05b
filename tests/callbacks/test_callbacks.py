import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from standardwebhooks import Webhook as Verifier

from approvals.actions import Refusal, access
from ledger.models import Cursor, Event
from sendoff.callbacks import posting, webhooks
from sendoff.callbacks.models import Callback, Webhook
from tests.fakes.http import DROP, HANG, Answer
from tests.helpers import until

pytestmark = pytest.mark.database

ADMIN = "operator:tests"
FILES = '[channels.files]\nadapter = "file"\nroot = "files"'


def file(name="a"):
    return {"path": f"{name}.txt", "content": "confidential figures"}


@pytest.fixture
def secret(world, receiver):
    world.configure(FILES)
    return webhooks.set_url(ADMIN, world.agent.who, f"{receiver.url}/hook?code=a%2Fb&팀=1")


def time_passes(world):
    Webhook.objects.update(hold_until=timezone.now())
    Callback.objects.update(due_at=timezone.now())
    world.run_jobs(early=True)


def verified(secret, request):
    return Verifier(secret).verify(request.body, dict(request.headers))


def test_each_change_is_posted_in_order_and_signed_without_its_payload(world, receiver, secret):
    operation = world.reaches(world.approved("files", file(), key="k"), "sent")
    world.run_jobs()
    approved, sent = (verified(secret, request) for request in receiver.requests)
    assert (approved["type"], approved["data"]["final"], approved["data"]["message"]) == (
        "operation.approved",
        False,
        None,
    )
    assert sent["data"]["id"] == str(operation.id) and sent["data"]["message"].startswith("Sent.")
    assert receiver.requests[0].query == {"code": "a/b", "팀": "1"}
    assert not any(b"confidential" in request.body for request in receiver.requests)
    assert not Callback.objects.exists()


def test_neither_history_nor_another_agents_operations_are_posted(world, receiver, secret):
    other = world.add_agent("other")
    world.decide(world.submit("files", file("old"), by=other), "reject")
    webhooks.set_url(ADMIN, other.who, f"{receiver.url}/other")
    new = world.decide(world.submit("files", file("new"), by=other), "reject")
    world.run_jobs()
    assert [(request.path, request.json["data"]["id"]) for request in receiver.requests] == [("/other", str(new.id))]


def test_a_first_webhook_does_not_make_the_follower_read_the_past(world, receiver):
    world.configure(FILES)
    world.decide(world.submit("files", file()), "reject")
    last = Event.objects.latest("id").id
    webhooks.set_url(ADMIN, world.agent.who, receiver.url)
    assert Cursor.objects.get(name=webhooks.CONSUMER).position == last


def test_a_failed_post_is_repeated_under_its_id_with_growing_waits(world, receiver, secret):
    receiver.script("/hook", 500, DROP, Answer(302, headers={"Location": "/elsewhere"}), 204)
    world.decide(world.submit("files", file()), "reject")
    waits = []
    for _ in range(3):
        time_passes(world)
        waits.append((Callback.objects.get().due_at - Webhook.objects.get().failing_since).total_seconds())
    assert [wait >= least for wait, least in zip(waits, (2, 4, 8), strict=True)] == [True] * 3
    assert "302" in webhooks.status(Webhook.objects.get())[1]
    time_passes(world)
    assert len(receiver.to("/hook")) == len(receiver.requests) == 4
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
    assert webhooks.status(Webhook.objects.get()) == ("success", "Working.")


def test_a_failing_receiver_gets_one_post_at_a_time_and_its_retry_after_holds(world, receiver, secret):
    receiver.script("/hook", Answer(429, headers={"Retry-After": "3600"}))
    world.decide(world.submit("files", file()), "reject")
    world.run_jobs()
    for name in "bcd":
        world.decide(world.submit("files", file(name)), "reject")
    world.run_jobs(early=True)
    assert len(receiver.requests) == 1 and Webhook.objects.get().hold_until > timezone.now() + timedelta(minutes=50)
    time_passes(world)
    assert len(receiver.requests) == 2


def test_410_disables_it_until_an_admin_sets_it_again(world, receiver, secret):
    receiver.script("/hook", 410, 200)
    for name in "ab":
        world.decide(world.submit("files", file(name)), "reject")
        time_passes(world)
    assert len(receiver.requests) == 1 and "410" in Webhook.objects.get().disabled
    assert Event.objects.filter(kind="webhook.disabled").exists()
    assert webhooks.set_url(ADMIN, world.agent.who, f"{receiver.url}/hook") is None
    world.decide(world.submit("files", file("c")), "request_changes", comment="Shorter")
    time_passes(world)
    assert [verified(secret, request)["type"] for request in receiver.requests[1:]] == ["operation.changes_requested"]


def test_days_of_failure_disable_it(world, receiver, secret):
    receiver.script("/hook", 503)
    Webhook.objects.update(failures=9, failing_since=timezone.now() - posting.GIVE_UP_AFTER)
    world.decide(world.submit("files", file()), "reject")
    world.run_jobs()
    assert "3 days" in Webhook.objects.get().disabled and not Callback.objects.exists()


def test_a_deactivated_agent_is_told_nothing(world, receiver, secret):
    operation = world.submit("files", file())
    access.set_agent_active(ADMIN, world.agent.who, False)
    world.decide(operation, "reject")
    world.run_jobs()
    assert receiver.requests == []


def test_no_secret_is_stored_and_both_sign_after_a_rotation(world, receiver, secret):
    new = webhooks.rotate(ADMIN, world.agent.who)
    assert posting.post_test(Webhook.objects.get()).accepted
    assert verified(secret, receiver.requests[0]) == verified(new, receiver.requests[0]) and new != secret
    trail = str(list(Event.objects.values()))
    assert "code=" not in trail and all(s[6:] not in f"{trail}{list(Webhook.objects.values())}" for s in (secret, new))
    Webhook.objects.update(rotated_at=timezone.now() - timedelta(days=2))
    assert Webhook.objects.get().secrets == [new]


@pytest.mark.parametrize(
    "url",
    ["", "example.test", "ftp://example.test", "http://a:b@example.test", "http://x/?a\r\nb", "http://[", "http://x:y"],
)
def test_an_unusable_url_is_refused(world, url):
    with pytest.raises(Refusal, match="url"):
        webhooks.set_url(ADMIN, world.agent.who, url)


def test_the_command_sets_tests_lists_and_removes(world, receiver):
    def sendoff(*arguments):
        return call_command("webhook", *arguments, stdout=io.StringIO()).splitlines()[-1]

    secret = sendoff("set", "reporter", f"{receiver.url}/hook")
    assert "200" in sendoff("test", "reporter") and verified(secret, receiver.requests[0])["type"] == "webhook.test"
    assert receiver.url in sendoff("list")
    sendoff("remove", "reporter")
    with pytest.raises(CommandError, match="has no webhook"):
        sendoff("rotate", "reporter")


def test_hanging_receivers_delay_no_other(world, receiver, secret, monkeypatch):
    def answer(request):
        if request.path == "/hook":
            receiver.release()
        return 200 if request.path == "/hook" else HANG

    receiver.answer = answer
    monkeypatch.setattr(posting, "TIMEOUT", 60)
    for n in range(20):
        silent = world.add_agent(f"silent{n}")
        webhooks.set_url(ADMIN, silent.who, f"{receiver.url}/silent")
        world.decide(world.submit("files", file(), by=silent), "reject")
    last = world.add_agent("last")
    webhooks.set_url(ADMIN, last.who, f"{receiver.url}/hook")
    world.decide(world.submit("files", file(), by=last), "reject")
    world.run_jobs()
    # The silent ones answer only once the last agent has been told, and none ran out of time before that.
    assert len(receiver.requests) == 21 and not Callback.objects.exists()


def test_callbacks_survive_a_crash(installation, receiver):
    installation.configure(FILES)
    secret = installation.cli("webhook", "set", "reporter", f"{receiver.url}/hook")
    receiver.script("/hook", HANG, 200)
    installation.start("serve")
    installation.decide(installation.submit("files", file()), "reject").raise_for_status()
    until(lambda: receiver.requests)
    installation.stop("serve")
    installation.start("worker")
    until(lambda: len(receiver.requests) == 2)
    assert verified(secret, receiver.requests[1])["data"]["state"] == "rejected"
    assert len({request.headers["webhook-id"] for request in receiver.requests}) == 1
