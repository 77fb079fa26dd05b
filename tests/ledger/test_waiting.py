"""Under default settings, an outage, throttling or a quota loses nothing and needs nobody."""

from collections import Counter

import pytest
from django.utils import timezone

from approvals.actions import controls
from approvals.explanations import message_for
from approvals.waits import why_waiting
from ledger.calls import health
from ledger.config import config
from ledger.models import Event, Operation, Run, Upstream
from tests.audit.conftest import faults
from tests.fakes.http import DROP, Answer, Receiver
from tests.fakes.smtp import MailServer
from tests.helpers import http_channel, mail, post, smtp_channel

pytestmark = pytest.mark.database

RETRYABLE = "not_applied = [429, 503]"


def states():
    return Counter(Operation.objects.values_list("state", flat=True))


def happened(kind):
    return Event.objects.filter(kind=kind).count()


class TestOutage:
    @pytest.mark.parametrize("mails", [1, 12])
    def test_ten_minutes_lose_nothing(self, world, mailbox, mails):
        world.configure(smtp_channel(mailbox))
        mailbox.outage()
        for n in range(mails):
            world.approved("mail", mail(f"Report {n}"))
        world.live_through(600)
        assert states() == {"approved": mails}
        assert len(mailbox.refusals) < 60  # the breaker spares the server
        mailbox.recover()
        world.live_through(90)
        assert states() == {"sent": mails}
        assert len(mailbox.mails) == mails
        assert faults() == []

    def test_the_deadline_still_ends_the_wait(self, world, receiver):
        world.configure(http_channel(receiver, RETRYABLE))
        receiver.script("/call", 503)
        operation = world.approved("crm", post())
        world.live_through(3700, step=100)
        assert world.get(operation).state == "failed"
        assert "503" in message_for(world.get(operation))

    def test_sends_that_the_remote_singles_out_hold_up_no_others(self, world, receiver):
        world.configure(http_channel(receiver, RETRYABLE, "concurrency = 1"))
        receiver.script("/greylisted", 503)
        receiver.script("/limited", Answer(429, headers={"Retry-After": "1"}))
        for name in ("1/greylisted", "2/greylisted", "limited"):
            world.approved("crm", post(name))
        sound = world.approved("crm", post())
        world.live_through(40, step=2)
        assert world.get(sound).state == "sent"
        assert not happened("breaker.opened")

    def test_a_fallback_steps_in_after_three_attempts(self, world, receiver):
        with Receiver() as spare:
            world.configure(http_channel(receiver, RETRYABLE, 'fallback = "spare"'), http_channel(spare, name="spare"))
            receiver.script("/call", 503)
            world.approved("crm", post())
            world.live_through(30)
            assert (len(receiver.requests), len(spare.requests)) == (3, 1)

    def test_a_lost_reply_after_it_is_still_repeated_under_its_key(self, world, receiver):
        world.configure(http_channel(receiver, RETRYABLE, "idempotency.retention = 86400"))
        receiver.script("/call", *[503] * 5, DROP, 200)
        operation = world.approved("crm", post())
        world.live_through(300)
        assert world.get(operation).state == "sent"

    def test_a_stated_limit_on_attempts_holds(self, world, receiver):
        world.configure(http_channel(receiver, RETRYABLE, "retry.attempts = 3"))
        receiver.script("/call", 503)
        world.approved("crm", post())
        world.live_through(60)
        assert (states(), len(receiver.requests)) == ({"failed": 1}, 3)


class TestThrottling:
    def test_it_spends_no_attempt_opens_no_breaker_and_costs_the_run_nothing(self, world, receiver):
        limits = ("retry.attempts = 1", "breaker.threshold = 1", "cost = 1")
        world.configure("[runs]\nmax_calls = 5", http_channel(receiver, *limits))
        receiver.script("/call", 429)
        for n in range(5):
            world.approved("crm", post(f"{n}/call"), run="r")
        world.live_through(600)
        receiver.script("/call", 200)
        world.live_through(160)
        assert states() == {"sent": 5}
        assert not happened("breaker.opened")
        assert Run.objects.values_list("calls", "cost").get() == (5, 5)

    def test_the_channel_slows_down_and_then_recovers(self, world, receiver):
        world.configure(http_channel(receiver))
        receiver.script("/call", Answer(429, headers={"Retry-After": "5"}))
        for n in range(30):
            world.approved("crm", post(f"{n}/call"))

        def at_once():
            return health.allowed_at_once(Upstream.objects.get(name="crm"), 16, timezone.now())

        world.settle()
        assert at_once() == 8
        world.live_through(24, step=6)
        assert at_once() == 1
        receiver.script("/call", 200)
        world.live_through(120)
        assert at_once() == 16

    @pytest.mark.parametrize("concurrency", ["", "concurrency = 16"])
    def test_a_mail_server_that_takes_three_connections_gets_every_mail(self, world, concurrency):
        with MailServer(connections=3, delay=0.02) as server:
            world.configure(smtp_channel(server, concurrency))
            for n in range(30):
                world.approved("mail", mail(f"Report {n}"))
            world.live_through(60, step=2)
            assert states() == {"sent": 30}
            assert len(server.mails) == 30

    def test_each_adapter_has_its_providers_concurrency(self, world, mailbox, receiver):
        world.configure(smtp_channel(mailbox), http_channel(receiver))
        assert [channel.concurrency for channel in config().channels.values()] == [3, 16]


class TestQuota:
    @pytest.fixture
    def server(self, world):
        with MailServer(quota=2) as server:
            world.configure(smtp_channel(server))
            yield server

    @pytest.fixture
    def backlog(self, world, server):
        operations = [world.approved("mail", mail(f"Report {n}")) for n in range(10)]
        world.settle()
        return operations

    def test_it_holds_the_channel_for_a_day_until_it_lifts(self, world, server, backlog):
        world.live_through(86400, step=1800)
        assert states() == {"sent": 2, "approved": 8}
        assert "QuotaExceeded" in Upstream.objects.get(name="mail").detail
        server.quota = None
        world.live_through(1800, step=600)
        assert states() == {"sent": 10}
        assert (happened("quota.reached"), happened("quota.lifted"), happened("breaker.opened")) == (1, 1, 0)
        assert Upstream.objects.get(name="mail").needs_attention_since is None

    def test_an_admin_can_end_the_wait(self, world, server, backlog):
        server.quota = None
        controls.reset_breaker(world.admin.actor, "mail")
        world.settle()
        assert states() == {"sent": 10}

    def test_reviewers_are_told_why_a_send_waits(self, world, backlog):
        wait = why_waiting(world.get(backlog[-1]))
        assert wait.code == "quota"
        assert wait.until > timezone.now()

    def test_a_fallback_steps_in(self, world, server, mailbox):
        world.configure(smtp_channel(server, 'fallback = "spare"'), smtp_channel(mailbox, name="spare"))
        for n in range(6):
            world.approved("mail", mail(f"Report {n}"))
        world.settle()
        assert (len(server.mails), len(mailbox.mails)) == (2, 4)


def test_each_wait_has_its_reason(world, receiver):
    world.configure(http_channel(receiver, RETRYABLE, "breaker.threshold = 1"))
    receiver.script("/call", Answer(429, headers={"Retry-After": "9"}), 503)
    operation = world.approved("crm", post())
    follower = world.approved("crm", post("next"), after=str(operation.id))

    def reason():
        return why_waiting(world.get(operation)).code

    assert reason() == "no_worker"
    assert why_waiting(follower).code == "after"
    world.settle()
    assert reason() == "throttled"
    world.live_through(10)
    assert reason() == "retry"
    world.live_through(20)
    assert reason() == "breaker"
    assert "503" in why_waiting(world.get(operation)).text
    controls.set_paused(world.admin.actor, "crm", True)
    assert reason() == "paused"


def test_an_admin_can_end_a_wait_that_the_remote_asked_for(world, receiver):
    receiver.script("/v1/call", Answer(429, headers={"Retry-After": "1800"}), 200)
    world.configure(http_channel(receiver))
    operation = world.approved("crm", post())
    world.settle()
    assert world.get(operation).state == "approved"
    controls.reset_breaker(world.admin.actor, "crm")
    world.settle()
    assert world.get(operation).state == "sent"
