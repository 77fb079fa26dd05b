"""A command or a tool that ran, and reported an error of its own."""

import json
import sys
from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from approvals.actions import perform
from approvals.explanations import message_for, what_happened
from approvals.slack.rendering import closed
from ledger.models import Attempt, Upstream
from tests.fakes import mcp_ledger
from tests.runs.conftest import TOOLS

pytestmark = pytest.mark.database

DEPLOY = {"tool": "Bash", "arguments": {"command": "make deploy"}}
BOOKS = f'[channels.books]\nadapter = "mcp"\ncommand = {json.dumps([sys.executable, "-I", "-S", mcp_ledger.__file__])}'


def claimed(world, **fields):
    operation, nonce = world.approved("tools", DEPLOY, **fields), uuid4().hex
    return perform.claim(world.agent, operation.id, {"nonce": nonce, "version": 1}), nonce


def report_error(world, operation, nonce):
    report = {"nonce": nonce, "outcome": "error", "detail": "It exited with status 2.", "result": {"exit_code": 2}}
    return perform.report_outcome(world.agent, operation.id, report)


@pytest.fixture
def errored(world, api):
    return report_error(world, *claimed(world, run="release"))


def test_it_is_sent_with_a_failed_receipt(api, errored):
    answer = api(f"/operations/{errored.id}").json()
    assert answer["state"] == "sent"
    assert answer["receipt"]["failed"] is True
    assert answer["receipt"]["result"] == {"exit_code": 2}


def test_everyone_reads_that_it_ran_with_an_error(world, api, client, errored):
    client.force_login(world.admin.who)
    texts = [
        message_for(errored),
        closed.status(errored),
        api("/runs/summary", run="release").json()["sentence"],
        client.get(f"/operations/{errored.id}/").text,
    ]
    for text in texts:
        assert "ran, with an error" in text
        assert "status 2" in text
        assert "provider" not in text


def test_it_needs_no_admin_opens_no_breaker_and_may_be_proposed_again(world, api):
    world.configure(TOOLS + "breaker = { threshold = 2 }")
    operations = [report_error(world, *claimed(world)) for _ in range(3)]
    assert [operation.needs_attention_since for operation in operations] == [None] * 3
    assert Upstream.objects.get(name="tools").open_until is None


def test_nothing_after_it_goes(world, api, errored):
    follower = world.approved("tools", {"tool": "announce"}, after=str(errored.id))
    api(f"/operations/{follower.id}/claim", {"nonce": "nonce-of-mine", "version": 1})
    assert "which ran, with an error" in what_happened(world.reaches(follower, "failed"))


def test_an_error_that_is_reported_late_ends_the_doubt(world, api):
    operation, nonce = claimed(world)
    world.overdue(operation)
    world.reaches(operation, "unknown")
    assert report_error(world, operation, nonce).ran_with_error


def test_an_mcp_tools_error_reaches_the_model_with_a_caution(world):
    world.configure(BOOKS)
    operation = world.reaches(world.approved("books", {"tool": "record", "arguments": {"text": "tool error"}}), "sent")
    assert operation.needs_attention_since is None
    assert "Disk full" in message_for(operation)
    assert "Part of it may have been done" in message_for(operation)


@pytest.mark.parametrize(("setting", "is_kept"), [("", True), ("retry = { timeout = 30 }", False)])
def test_a_heartbeat_can_outlast_the_default_time_out_but_not_a_stated_one(world, api, setting, is_kept):
    world.configure(TOOLS + setting)
    operation, nonce = claimed(world)
    world.tamper(Attempt.objects.get(), started_at=timezone.now() - timedelta(minutes=10))
    kept = perform.keep_claim(world.agent, operation.id, {"nonce": nonce, "timeout": 3600})
    assert (kept.lease_until > timezone.now()) is is_kept
