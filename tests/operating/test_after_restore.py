"""What `restore` does to the data that it has loaded."""

import pytest
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command

from approvals.actions import access, controls, restoring
from approvals.callers import authenticate
from approvals.cautions import POSSIBLY_SENT, warnings_for
from ledger import reading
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
    restoring.distrust(SET_UP)
    controls.set_paused(SET_UP, None, False)


def test_nothing_is_repeated_even_where_a_repeat_would_otherwise_be_safe(world, receiver):
    world.configure(http_channel(receiver, *REPEATS_SAFELY))
    receiver.script("/lost", DROP), receiver.script("/flying", DROP)
    lost = world.approved("crm", post("lost"))
    receiver.script(lost.request_id, HANG, 404)
    world.work_until(lambda: receiver.to(lost.request_id))
    flying, queued = world.approved("crm", post("flying")), world.approved("crm", post("queued"))
    world.tamper(queued, due_at=queued.expires_at)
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


def test_open_and_new_operations_are_marked_until_an_admin_clears_that(world, receiver, capsys):
    world.configure(http_channel(receiver))
    receiver.script("/refused", 403)
    failed, pending = world.reaches(world.approved("crm", post("refused")), "failed"), world.submit("crm", post("a"))
    restoring.distrust(SET_UP)
    marked = [failed, pending, world.submit("crm", post("new"))]
    assert reading.control().paused and list(warnings_for(marked).values()) == [[POSSIBLY_SENT]] * 3
    call_command("restored", "reconfirm", "--all")
    call_command("restored", "clear")
    assert "still paused" in capsys.readouterr().out and list(warnings_for(marked).values()) == [[]] * 3
    assert "may have been resent" in world.get(failed).detail


def test_restored_tokens_wait_to_be_reconfirmed_and_new_ones_work_at_once(world, client, capsys):
    kept, leaked = world.token(world.agent), world.token(world.admin)
    client.force_login(world.admin.who)
    restoring.distrust(SET_UP)
    assert not authenticate(kept, "api") and not authenticate(leaked, "api") and not Session.objects.exists()
    assert authenticate(world.token(world.agent), "api")
    call_command("restored")
    shown = capsys.readouterr().out
    assert "active again" in shown and "mira@example.test\tadmin" in shown and f"…{kept[-4:]}\tagent:reporter" in shown
    with pytest.raises(CommandError, match="No suspended token"):
        call_command("restored", "reconfirm", "--token", "zzzz")
    call_command("restored", "reconfirm", "--token", kept[-4:])
    assert refused(restoring.clear, SET_UP).code == "tokens_suspended"
    for token in restoring.suspended_tokens():
        access.revoke_token(SET_UP, token)
        restoring.reconfirm(SET_UP, token)
    restoring.clear(SET_UP)
    assert authenticate(kept, "api") and not authenticate(leaked, "api")
