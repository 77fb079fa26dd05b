"""What `restore` does to the data that it has loaded."""

from datetime import UTC, datetime

import pytest
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.utils import timezone

from approvals.actions import access, controls
from approvals.explanations import POSSIBLY_SENT, warnings_for, what_happened
from approvals.permissions import authenticate
from ledger.config import config
from ledger.delivery.claims import key_protects
from ledger.models import Control
from tests.audit.conftest import faults
from tests.fakes.http import DROP, HANG
from tests.helpers import http_channel, post
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database

REPEATS_SAFELY = (
    'idempotency = { header = "Idempotency-Key", retention = 86400 }',
    'lookup = { path = "/requests/{id}", absent_after = 0.01 }',
    "retry = { backoff = 0.01 }",
)


def restore(world):
    controls.distrust(SET_UP, timezone.now())
    controls.set_paused(SET_UP, None, False)


def test_nothing_is_repeated_even_where_a_repeat_would_otherwise_be_safe(world, receiver):
    world.configure(http_channel(receiver, *REPEATS_SAFELY))
    receiver.script("/lost", DROP), receiver.script("/flying", DROP)
    lost = world.approved("crm", post("lost"))
    receiver.script(lost.request_id, HANG, 404)
    world.work_until(lambda: receiver.to(lost.request_id))
    flying, queued = world.approved("crm", post("flying")), world.approved("crm", post("queued"))
    world.tamper(queued, next_attempt_at=queued.expires_at)
    receiver.script(flying.request_id, 404), receiver.script(queued.request_id, 404)
    world.worker.step()
    assert [world.get(op).state for op in (lost, flying, queued)] == ["unknown", "sending", "approved"]
    restore(world)
    receiver.script(lost.request_id, 404)
    receiver.hang_up()
    world.work_until(lambda: all(world.get(op).lookups >= 2 for op in (lost, flying, queued)))
    assert [world.get(op).state for op in (lost, flying, queued)] == ["unknown"] * 3
    assert [request.path for request in receiver.requests if request.method == "POST"] == ["/v1/lost", "/v1/flying"]
    assert faults() == []


def test_a_look_up_finds_what_went_out_and_an_admin_can_order_the_rest(world, receiver):
    world.configure(http_channel(receiver, *REPEATS_SAFELY))
    went, stayed = world.approved("crm", post("went")), world.approved("crm", post("stayed"))
    receiver.script(stayed.request_id, 404)
    restore(world)
    world.reaches(went, "sent")
    world.reaches(world.resolve(stayed, "resend"), "sent")
    [sent] = [request for request in receiver.requests if request.method == "POST"]
    assert (sent.path, sent.headers["X-Request-Id"]) == ("/v1/stayed", stayed.request_id)


def warnings_of(world, operation):
    return warnings_for([world.get(operation)])[operation.id]


def finish_the_restore():
    call_command("restored", "reconfirm", "--all")
    call_command("restored", "clear")


def test_what_was_open_or_proposed_meanwhile_keeps_its_mark_until_it_is_settled(world, receiver):
    world.configure(http_channel(receiver))
    receiver.script("/refused", 403)
    failed, pending = world.reaches(world.approved("crm", post("refused")), "failed"), world.submit("crm", post("a"))
    restore(world)
    meanwhile = world.submit("crm", post("meanwhile"))
    finish_the_restore()
    assert [warnings_of(world, each) for each in (failed, pending, meanwhile)] == [[POSSIBLY_SENT]] * 3
    assert "may have been resent" in what_happened(world.get(failed))
    assert warnings_of(world, world.submit("crm", post("later"))) == []
    assert warnings_of(world, world.revise(pending, post("b"))) == [POSSIBLY_SENT]
    assert warnings_of(world, world.decide(meanwhile, "reject")) == []
    assert faults() == []


def test_finishing_a_restore_does_not_resume_sending(world, capsys):
    controls.distrust(SET_UP, timezone.now())
    finish_the_restore()
    assert Control.objects.get().paused
    assert "still paused" in capsys.readouterr().out


def test_what_was_pending_in_the_backup_is_looked_up(world, receiver):
    world.configure(http_channel(receiver, *REPEATS_SAFELY))
    went, stayed = world.submit("crm", post("went")), world.submit("crm", post("stayed"))
    receiver.script(stayed.request_id, 404)
    controls.distrust(SET_UP, timezone.now())
    world.reaches(went, "sent")
    still = world.work_until(lambda: (now := world.get(stayed)).finding and now)
    assert (still.state, still.look_up_at, still.possibly_sent) == ("pending", None, True)
    assert [request.method for request in receiver.requests] == ["GET", "GET"]
    assert faults() == []


def test_no_key_is_trusted_for_what_the_backup_held(world, receiver):
    world.configure(http_channel(receiver, REPEATS_SAFELY[0], "retry.backoff = 60"))
    receiver.script("/lost", DROP)
    lost = world.reaches(world.approved("crm", post("lost")), "unknown")
    queued, channel = world.approved("crm", post("queued")), config().routes["crm"]
    assert key_protects(lost, channel, timezone.now())
    restore(world)
    assert [key_protects(world.get(each), channel, timezone.now()) for each in (lost, queued)] == [False, False]


def test_the_time_of_the_backup_is_shown(world, client, capsys):
    controls.distrust(SET_UP, datetime(2026, 12, 24, 3, 15, tzinfo=UTC))
    call_command("restored")
    assert "2026-12-24 03:15:00 UTC" in capsys.readouterr().out
    client.force_login(world.admin.who)
    assert "24 Dec 2026 at 03:15" in client.get("/").text


def test_restored_tokens_wait_to_be_reconfirmed_and_new_ones_work_at_once(world, client, capsys):
    kept, leaked = world.token(world.agent), world.token(world.admin)
    client.force_login(world.admin.who)
    controls.distrust(SET_UP, timezone.now())
    assert not authenticate(kept, "api") and not authenticate(leaked, "api") and not Session.objects.exists()
    assert authenticate(world.token(world.agent), "api")
    call_command("restored")
    shown = capsys.readouterr().out
    assert "active again" in shown and "mira@example.test\tadmin" in shown and f"…{kept[-4:]}\tagent:reporter" in shown
    with pytest.raises(CommandError, match="No suspended token"):
        call_command("restored", "reconfirm", "--token", "zzzz")
    call_command("restored", "reconfirm", "--token", kept[-4:])
    assert refused(controls.clear, SET_UP).code == "tokens_suspended"
    for token in controls.suspended_tokens():
        access.revoke_token(SET_UP, token)
        controls.reconfirm(SET_UP, token)
    controls.clear(SET_UP)
    assert authenticate(kept, "api") and not authenticate(leaked, "api")
