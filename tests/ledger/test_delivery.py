"""From approval to the remote: each kind of answer, and the limits."""

from datetime import timedelta

import pytest
from django.utils import timezone

from adapters.http.adapter import HttpAdapter
from approvals.actions import controls
from approvals.explanations import message_for, what_happened
from ledger.delivery.worker import Worker
from ledger.models import Event, Run, Upstream
from tests.fakes.http import DROP, HANG, Answer, Receiver, refusing_socket
from tests.helpers import http_channel, mail, post, smtp_channel

pytestmark = pytest.mark.database

QUICK = "retry = { attempts = 3, backoff = 0.01 }"
RETRYABLE = "not_applied = [429, 503]"


def cool_down(name="crm"):
    Upstream.objects.filter(name=name).update(open_until=timezone.now() - timedelta(seconds=1))


def test_a_mail_leaves_only_after_approval_and_only_once(world, mailbox):
    world.configure(smtp_channel(mailbox))
    operation = world.submit("mail", mail())
    world.settle()
    assert not mailbox.mails
    sent = world.reaches(world.decide(operation), "sent")
    world.settle()
    assert len(mailbox.mails) == 1
    assert sent.receipt["request_id"] in mailbox.mails[0].message["Message-ID"]
    assert world.kinds(operation) == ["operation.submitted", "operation.approved", "attempt.started", "operation.sent"]


def test_a_worker_needs_a_gate():
    with pytest.raises(TypeError):
        Worker(None, "worker:test")


@pytest.mark.parametrize(
    ("script", "state", "calls", "advice"),
    [
        ((503, 503, 200), "sent", 3, "Do not send it again"),
        ((503,), "failed", 3, "limit of 3 attempts"),
        ((404,), "failed", 1, "revise"),
        ((401,), "failed", 1, "owner"),
        ((451,), "failed", 1, "another route"),
        ((502,), "unknown", 1, "not a failure"),
        ((DROP,), "unknown", 1, "not a failure"),
        ((503, DROP), "unknown", 2, "not a failure"),
    ],
)
def test_each_kind_of_answer_gets_its_own_response(world, receiver, script, state, calls, advice):
    world.configure(http_channel(receiver, QUICK, RETRYABLE))
    receiver.script("/call", *script)
    operation = world.reaches(world.approved("crm", post()), state)
    world.settle(0.1)
    assert len(receiver.requests) == operation.attempts == calls
    assert len({request.headers["X-Request-Id"] for request in receiver.requests}) == 1
    assert advice in message_for(operation)
    assert (operation.needs_attention_since is None) == (state == "sent")


def test_a_refused_connection_is_retried_when_the_remote_comes_up(world):
    with refusing_socket() as closed:
        port = closed.getsockname()[1]
        world.configure(f'[channels.crm]\nadapter = "http"\nbase_url = "http://127.0.0.1:{port}"\nretry.backoff = 60')
        operation = world.approved("crm", post())
        world.work_until(lambda: world.get(operation).verdict == "unreachable")
    with Receiver(port=port) as receiver:
        world.overdue(operation)
        assert world.reaches(operation, "sent").attempts == 2
        assert len(receiver.requests) == 1


def test_a_remote_that_never_answers_is_unknown_and_not_retried(world, receiver):
    world.configure(http_channel(receiver, "retry = { timeout = 1, backoff = 0.01 }"))
    receiver.script("/call", HANG)
    world.reaches(world.approved("crm", post()), "unknown")
    world.settle(0.1)
    assert len(receiver.requests) == 1


def test_an_adapter_that_raises_leaves_doubt_and_stops_nothing_else(world, receiver, mailbox, monkeypatch):
    world.configure(http_channel(receiver), smtp_channel(mailbox))
    monkeypatch.setattr(HttpAdapter, "send", lambda *_: 1 / 0)
    broken, sound = world.approved("crm", post()), world.approved("mail", mail())
    assert "ZeroDivisionError" in what_happened(world.reaches(broken, "unknown"))
    world.reaches(sound, "sent")


def test_a_hanging_channel_keeps_to_its_slots_and_delays_no_other(world, receiver):
    world.configure(http_channel(receiver, "concurrency = 2", name="slow"), http_channel(receiver))
    receiver.script("/slow", HANG)
    held = [world.approved("slow", post(f"{n}/slow")) for n in range(6)]
    world.reaches(world.approved("crm", post()), "sent")
    assert sorted(world.get(operation).state for operation in held) == ["approved"] * 4 + ["sending"] * 2
    receiver.release()
    world.reaches(held[-1], "sent")


def test_a_rate_limit_holds_the_whole_channel(world, receiver):
    world.configure(http_channel(receiver, QUICK))
    receiver.script("/limited", Answer(429, headers={"Retry-After": "120"}), 200)
    first = world.approved("crm", post("limited"))
    world.work_until(lambda: world.get(first).verdict == "rate_limited")
    second = world.approved("crm", post())
    world.settle(0.1)
    assert len(receiver.requests) == 1
    assert world.get(first).next_attempt_at > timezone.now() + timedelta(seconds=100)
    controls.reset_breaker(world.admin.actor, "crm")
    world.reaches(second, "sent")
    world.reaches(first, "sent")


def test_a_rate_limit_past_the_deadline_stops_at_once(world, receiver):
    world.configure(http_channel(receiver, "retry = { deadline = 60 }"))
    receiver.script("/call", Answer(429, headers={"Retry-After": "120"}))
    assert "deadline" in what_happened(world.reaches(world.approved("crm", post()), "failed"))


def test_the_deadline_also_ends_a_wait_behind_a_pause(world, receiver):
    world.configure(http_channel(receiver, RETRYABLE, "retry.backoff = 60"))
    receiver.script("/call", 503)
    operation = world.approved("crm", post())
    world.work_until(lambda: world.get(operation).verdict)
    controls.set_paused(world.admin.actor, "crm", True)
    world.overdue(operation, "deadline_at")
    assert "deadline" in what_happened(world.reaches(operation, "failed"))


@pytest.mark.parametrize("channel", ["crm", None])
def test_a_pause_holds_approved_operations(world, receiver, channel):
    world.configure(http_channel(receiver))
    controls.set_paused(world.admin.actor, channel, True)
    operation = world.approved("crm", post())
    world.settle()
    assert not receiver.requests
    controls.set_paused(world.admin.actor, channel, False)
    world.reaches(operation, "sent")


def test_an_approval_that_has_expired_is_not_sent(world, receiver):
    world.configure(http_channel(receiver))
    approved, pending = world.approved("crm", post(), expires_in=60), world.submit("crm", post("other"))
    assert approved.expires_at - approved.created_at == timedelta(seconds=60)
    world.overdue(approved, "expires_at")
    world.overdue(pending, "expires_at")
    world.reaches(approved, "expired")
    world.reaches(pending, "expired")
    assert not receiver.requests


class TestBreaker:
    @pytest.fixture
    def backlog(self, world, receiver):
        world.configure(http_channel(receiver, QUICK, RETRYABLE, "concurrency = 1", "breaker.threshold = 5"))
        receiver.script("/dead", 503)
        operations = [world.approved("crm", post(f"{n}/dead")) for n in range(9)]
        world.work_until(lambda: Upstream.objects.get(name="crm").open_until)
        world.settle(0.1)
        return operations

    def test_it_counts_logical_calls_and_then_spends_no_attempts(self, world, receiver, backlog):
        assert len(receiver.requests) == 15
        assert [(now.state, now.attempts) for now in map(world.get, backlog)] == [("failed", 3)] * 5 + [
            ("approved", 0)
        ] * 4
        assert Event.objects.filter(kind="breaker.opened").count() == 1

    def test_a_failed_trial_opens_it_again_and_costs_its_operation_nothing(self, world, receiver, backlog):
        for trial in range(1, 14):
            cool_down()
            world.work_until(lambda: Upstream.objects.get(name="crm").breaker(timezone.now()) == "open")
            assert len(receiver.requests) == 15 + trial
            world.settle(0.03)
        assert [(now.state, now.attempts_used) for now in map(world.get, backlog[5:])] == [("approved", 0)] * 4
        assert [world.get(operation).deadline_at for operation in backlog[5:]] == [None] * 4

    def test_there_is_one_trial_and_its_success_closes_it(self, world, receiver, backlog):
        world.configure(http_channel(receiver, QUICK, RETRYABLE, "concurrency = 8"))
        receiver.script("/dead", HANG)
        cool_down()
        world.work_until(lambda: len(receiver.requests) == 16)
        world.worker.step()
        assert [world.get(operation).state for operation in backlog].count("sending") == 1
        receiver.release()
        world.reaches(backlog[-1], "sent")
        assert Upstream.objects.get(name="crm").failures == 0

    def test_a_lost_trial_makes_way_for_another(self, world, receiver, backlog):
        Upstream.objects.filter(name="crm").update(trial=str(backlog[0].id))
        receiver.script("/dead", 200)
        cool_down()
        world.reaches(backlog[-1], "sent")

    @pytest.mark.parametrize(("script", "failures"), [((503, 200), 0), ((422,), 0), ((DROP,), 1), ((401,), 1)])
    def test_what_counts(self, world, receiver, script, failures):
        world.configure(http_channel(receiver, QUICK, RETRYABLE))
        receiver.script("/call", *script)
        operation = world.approved("crm", post())
        world.work_until(lambda: world.get(operation).state in ("sent", "failed", "unknown"))
        assert Upstream.objects.get(name="crm").failures == failures


class TestRunCaps:
    def test_failed_attempts_count_toward_the_cap_on_calls(self, world, receiver):
        world.configure("[runs]\nmax_calls = 2", http_channel(receiver, QUICK, RETRYABLE))
        receiver.script("/dead", 503)
        assert "cap of 2 calls" in what_happened(world.reaches(world.approved("crm", post("dead"), run="r"), "failed"))
        world.reaches(world.approved("crm", post(), run="r"), "failed")
        assert len(receiver.requests) == 2
        world.reaches(world.approved("crm", post("other"), run="another"), "sent")

    def test_the_cap_on_cost_is_never_passed(self, world, receiver):
        world.configure('[runs]\nmax_cost = 0.3\ncurrency = "EUR"', http_channel(receiver, "cost = 0.1"))
        operations = [world.approved("crm", post(str(n)), run="r") for n in range(5)]
        world.settle()
        assert sorted(world.get(operation).state for operation in operations) == ["failed"] * 2 + ["sent"] * 3
        assert "0.3 EUR" in what_happened(world.get(operations[-1]))
        assert Run.objects.get().calls == 3


class TestAfter:
    def test_it_waits_until_the_other_is_sent(self, world, receiver, mailbox):
        world.configure(http_channel(receiver), smtp_channel(mailbox))
        receiver.script("/refund", DROP)
        refund = world.approved("crm", post("refund"))
        notice = world.approved("mail", mail(), after=str(refund.id))
        world.reaches(refund, "unknown")
        world.settle()
        assert not mailbox.mails
        world.resolve(refund, "delivered")
        world.reaches(notice, "sent")

    def test_it_fails_if_the_other_never_goes(self, world, receiver):
        world.configure(http_channel(receiver))
        refund = world.submit("crm", post("refund"))
        notice = world.approved("crm", post(), after=str(refund.id))
        world.decide(refund, "reject")
        assert "rejected" in what_happened(world.reaches(notice, "failed"))
        assert not receiver.requests


class TestFallback:
    @pytest.fixture
    def spare(self):
        with Receiver() as server:
            yield server

    @pytest.fixture
    def configure(self, world, receiver, spare):
        first = http_channel(receiver, QUICK, RETRYABLE, 'fallback = "spare"', "breaker.threshold = 1")
        return lambda *more: world.configure(first, http_channel(spare, name="spare"), *more)

    def test_it_takes_over_when_the_first_certainly_did_not_send(self, world, receiver, spare, configure):
        configure()
        receiver.script("/call", 503)
        sent = world.reaches(world.approved("crm", post()), "sent")
        assert (len(receiver.requests), len(spare.requests), sent.receipt["channel"]) == (3, 1, "spare")
        assert "fallback channel spare" in message_for(sent)
        assert spare.url in sent.current.destination
        world.reaches(world.approved("crm", post("while-open")), "sent")
        assert (len(receiver.requests), len(spare.requests)) == (3, 2)

    @pytest.mark.parametrize(("step", "state"), [(DROP, "unknown"), (404, "failed"), (401, "failed"), (451, "failed")])
    def test_doubt_and_refusals_are_not_routed_around(self, world, receiver, spare, configure, step, state):
        configure()
        receiver.script("/call", step)
        world.reaches(world.approved("crm", post()), state)
        world.settle()
        assert not spare.requests

    def test_a_resend_in_doubt_stays_with_the_first(self, world, receiver, spare, configure):
        configure()
        receiver.script("/call", DROP, 503)
        world.resolve(operation := world.reaches(world.approved("crm", post()), "unknown"), "resend")
        world.settle()
        controls.reset_breaker(world.admin.actor, "crm")
        world.reaches(operation, "unknown")
        assert not spare.requests

    @pytest.mark.parametrize("demand", ["quorum = 2", "deny = true", 'reviewers = "finance"'])
    def test_its_own_policy_must_be_met_too(self, world, receiver, spare, configure, demand):
        configure(f'[[policies]]\nchannel = "spare"\n{demand}')
        receiver.script("/call", 503)
        world.reaches(world.approved("crm", post()), "failed")
        waiting = world.approved("crm", post("while-open"))
        world.settle()
        assert (world.get(waiting).state, spare.requests) == ("approved", [])


@pytest.mark.parametrize("demand", ["deny = true", "quorum = 2"])
def test_the_fallbacks_policy_is_checked_again_before_its_attempt(world, receiver, demand):
    channels = http_channel(receiver, 'fallback = "spare"'), http_channel(receiver, name="spare")
    world.configure(*channels)
    Upstream.objects.filter(name="crm").update(open_until=timezone.now() + timedelta(hours=1))
    controls.set_paused(world.admin.actor, "spare", True)
    operation = world.approved("crm", post())
    world.work_until(lambda: world.get(operation).route == "spare")
    world.configure(*channels, f'[[policies]]\nchannel = "spare"\n{demand}')
    controls.set_paused(world.admin.actor, "spare", False)
    world.settle()
    now = world.get(operation)
    assert (now.state, now.route, receiver.requests) == ("pending", "crm", [])


def test_a_failure_that_has_expired_still_names_its_cause(world, receiver):
    world.configure(http_channel(receiver))
    receiver.script("/call", 401)
    operation = world.reaches(world.approved("crm", post()), "failed")
    world.overdue(operation, "expires_at")
    assert "401" in message_for(world.reaches(operation, "expired"))
