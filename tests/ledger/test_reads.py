"""Reads share the channel's retry policy, breaker and run caps."""

from functools import partial

import pytest

from ledger.calls import reads
from ledger.config import config
from ledger.models import Run
from tests.fakes.http import DROP, Answer
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database


@pytest.fixture
def read(world, receiver):
    world.configure("[runs]\nmax_calls = 4", http_channel(receiver, "retry.backoff = 0.01", "breaker.threshold = 2"))
    channel = config().routes["crm"]
    return partial(reads.read, "crm", channel.config, partial(channel.adapter.read, "/figures", None))


def test_a_passing_error_is_retried(read, receiver):
    receiver.script("/figures", 502, DROP, Answer(200, {"sales": 5}))
    assert read().value == {"sales": 5}


def test_failed_reads_open_the_breaker_for_reads_and_sends(world, read, receiver):
    receiver.script("/figures", 500)
    assert [read().verdict for _ in range(2)] == ["unreachable"] * 2
    with pytest.raises(reads.Held, match="breaker"):
        read()
    world.approved("crm", post())
    world.settle()
    assert len(receiver.requests) == 6


def test_a_long_wait_is_handed_back_instead_of_slept(read, receiver):
    receiver.script("/figures", Answer(429, headers={"Retry-After": "120"}))
    assert read().retry_after == 120
    with pytest.raises(reads.Held, match="rate-limited"):
        read()


def test_every_attempt_counts_toward_the_runs_cap(world, read, receiver):
    receiver.script("/figures", 500, 500, 200, 500)
    run = world.agent.who.pk, "r"
    read(run=run)
    assert "cap of 4 calls" in read(run=run).detail
    assert len(receiver.requests) == Run.objects.get().calls == 4
