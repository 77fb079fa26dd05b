"""Unknown is not failed, and is never repeated on a guess."""

from datetime import timedelta

import pytest
from django.utils import timezone

from adapters.outcome import Report
from approvals import actions
from approvals.actions import controls
from approvals.actions.perform import take_report
from approvals.explanations import message_for, warnings_for
from ledger.models import Attempt
from tests.fakes.http import DROP, HANG
from tests.helpers import http_channel, post
from tests.world import refused

pytestmark = pytest.mark.database

QUICK = "retry = { attempts = 3, backoff = 0.01 }\nnot_applied = [503]\nbreaker.threshold = 50"
KEYED = "idempotency.retention = 86400"
LISTED = 'lookup.path = "/requests/{id}"'


def posts(receiver):
    return [request for request in receiver.requests if request.method == "POST"]


@pytest.fixture
def unknown(world, receiver):
    """Sends one operation whose reply is lost. Later attempts follow `then`."""

    def make(*lines, then=(200,)):
        world.configure(http_channel(receiver, QUICK, *lines))
        receiver.script("/call", DROP, *then)
        operation = world.approved("crm", post())
        receiver.script(operation.request_id, 404)
        world.worker.step()
        world.work_until(lambda: world.get(operation).in_doubt)
        return world.get(operation)

    return make


@pytest.fixture
def silent(world, receiver):
    """An operation whose worker has lost its lease while the request is still open."""

    def make(*lines):
        world.configure(http_channel(receiver, QUICK, *lines))
        receiver.script("/call", HANG, 200)
        operation = world.approved("crm", post())
        receiver.script(operation.request_id, 404)
        world.work_until(lambda: receiver.requests)
        world.work_until(lambda: world.overdue(operation) or world.worker.step() or world.get(operation).in_doubt)
        return world.get(operation)

    return make


class TestResolutions:
    @pytest.mark.parametrize(
        ("said", "state"), [("delivered", "sent"), ("not_delivered", "failed"), ("abandon", "abandoned")]
    )
    def test_three_of_them_send_nothing(self, world, receiver, unknown, said, state):
        assert world.resolve(unknown(), said).state == state
        world.settle()
        assert len(receiver.requests) == 1

    def test_a_resend_in_doubt_keeps_the_request_id_and_one_after_failure_renews_it(self, world, receiver, unknown):
        operation = unknown(then=(DROP, 200))
        world.reaches(world.resolve(operation, "resend"), "unknown")
        world.resolve(operation, "not_delivered")
        world.reaches(world.resolve(operation, "resend"), "sent")
        first, second, third = (request.headers["X-Request-Id"] for request in receiver.requests)
        assert first == second != third

    def test_only_an_admin_resolves_and_only_what_they_saw(self, world, unknown):
        operation = unknown()
        assert refused(world.resolve, operation, "resend", world.add_person("joon")).status == 403
        assert refused(world.resolve, operation, "resend", world.agent).status == 403
        body = {"resolution": "resend", "note": "Checked.", "attempts": 0}
        assert refused(actions.resolve, world.admin, operation.id, body).code == "stale"
        assert refused(actions.resolve, world.admin, operation.id, body | {"note": " "}).status == 422
        assert world.get(operation).state == "unknown"

    def test_a_second_click_on_resend_sends_nothing_more(self, world, receiver, unknown):
        operation, body = unknown(then=(DROP,)), {"resolution": "resend", "note": "Checked.", "attempts": 1}
        actions.resolve(world.admin, operation.id, body)
        assert refused(actions.resolve, world.admin, operation.id, body).status == 409
        world.reaches(operation, "unknown")
        assert refused(actions.resolve, world.admin, operation.id, body).status == 409
        assert len(receiver.requests) == 2

    def test_a_failure_that_the_agent_has_repeated_is_not_resent(self, world, unknown):
        failed = world.resolve(unknown(), "not_delivered")
        world.submit("crm", post(), repeat_of=str(failed.id))
        assert "repeats it" in refused(world.resolve, failed, "resend").message

    def test_an_expired_approval_is_not_resent(self, world, unknown):
        world.overdue(operation := unknown(), "expires_at")
        assert "expired" in refused(world.resolve, operation, "resend").message
        world.settle()
        assert world.get(operation).state == "unknown"

    def test_dismissing_a_failure_ends_the_hand_over(self, world, unknown):
        operation = unknown()
        assert refused(actions.dismiss, world.admin, operation.id).status == 409
        world.resolve(operation, "not_delivered")
        dismissed = actions.dismiss(world.admin, operation.id)
        assert (dismissed.state, dismissed.needs_attention_since) == ("cancelled", None)


class TestDoubtSticks:
    @pytest.mark.parametrize("step", [503, 404, 401])
    def test_a_later_certain_failure_does_not_clear_it(self, world, unknown, step):
        operation = world.resolve(unknown(then=(step,)), "resend")
        assert world.reaches(operation, "unknown").in_doubt

    def test_there_is_no_new_version(self, world, unknown):
        operation = unknown()
        assert refused(world.revise, operation, post("new")).status == 409
        world.resolve(operation, "resend")
        assert refused(world.revise, operation, post("new")).status == 409
        assert refused(world.decide, operation, payload=post("new")).status == 409

    @pytest.mark.parametrize("way", ["cancel", "revoke", "expiry", "destination"])
    def test_what_would_end_or_reopen_it_returns_it_to_unknown(self, world, receiver, unknown, way):
        operation = world.resolve(unknown(), "resend")
        if way == "cancel":
            assert refused(actions.cancel, world.agent, operation.id).status == 409
        elif way == "revoke":
            assert refused(world.decide, operation, "revoke").status == 409
        elif way == "expiry":
            world.overdue(operation, "expires_at")
        else:
            world.configure(http_channel(receiver, 'account = "other"'))
        assert world.reaches(operation, "unknown").version == 1
        world.settle()
        assert len(receiver.requests) == 1

    def test_a_cancel_that_comes_too_late_still_bars_the_retry(self, world, receiver):
        world.configure(http_channel(receiver, QUICK))
        receiver.answer = lambda request: receiver.released.wait() and 503
        operation = world.reaches(world.approved("crm", post()), "sending")
        assert refused(actions.cancel, world.agent, operation.id).status == 409
        receiver.release()
        assert world.reaches(operation, "failed").attempts == 1

    def test_a_revoked_approval_is_not_resent_without_a_new_one(self, world, receiver):
        world.configure(http_channel(receiver, QUICK))
        receiver.answer = lambda request: receiver.released.wait() and 503
        operation = world.reaches(world.approved("crm", post()), "sending")
        assert refused(world.decide, operation, "revoke").status == 409
        receiver.release()
        refused(world.resolve, world.reaches(operation, "failed"), "resend")
        assert world.get(operation).state == "pending"


class TestKeys:
    def test_a_repeat_carries_the_same_key_and_bytes(self, world, receiver, unknown):
        world.reaches(unknown(KEYED), "sent")
        first, second = receiver.requests
        assert (first.headers["Idempotency-Key"], first.body) == (second.headers["Idempotency-Key"], second.body)

    def test_repeats_keep_to_the_limit_on_attempts(self, world, receiver, unknown):
        operation = unknown(KEYED, then=(DROP,))
        world.work_until(lambda: (now := world.get(operation)).state == "unknown" and now.look_up_at is None)
        assert len(receiver.requests) == 3

    @pytest.mark.parametrize("change", ["retention", "credentials", "key added later", "cancel"])
    @pytest.mark.parametrize("stage", ["unknown", "approved"])
    def test_no_repeat_once_the_key_may_not_protect(self, world, receiver, change, stage):
        slow = "retry.backoff = 600"
        world.configure(http_channel(receiver, slow, "" if change == "key added later" else KEYED))
        receiver.script("/call", DROP, 200)
        operation = world.reaches(world.approved("crm", post()), "unknown")
        controls.set_paused(world.admin.actor, "crm", True)
        if stage == "approved":
            world.overdue(operation, "look_up_at")
            world.settle()
        if change == "retention":
            world.tamper(Attempt.objects.get(), started_at=timezone.now() - timedelta(hours=23))
        elif change == "cancel":
            refused(actions.cancel, world.agent, operation.id)
        else:
            world.configure(http_channel(receiver, slow, KEYED, 'headers.Authorization = "Bearer rotated-9f8e7d"'))
        controls.set_paused(world.admin.actor, "crm", False)
        world.skip(120)
        world.settle()
        assert (world.get(operation).state, len(receiver.requests)) == ("unknown", 1)


class TestLookups:
    def test_a_find_settles_it(self, world, receiver, unknown):
        operation = unknown(LISTED)
        receiver.script(operation.request_id, 200)
        world.reaches(operation, "sent")
        assert len(posts(receiver)) == 1

    def test_finding_nothing_proves_nothing(self, world, receiver, unknown):
        operation = unknown(LISTED)
        world.work_until(lambda: world.get(operation).lookups)
        assert actions.look_up_again(world.admin, [operation.id]) == 1
        world.settle()
        assert (world.get(operation).state, len(posts(receiver))) == ("unknown", 1)
        assert len(receiver.to(operation.request_id)) >= 2
        assert world.kinds(operation).count("lookup.made") == 1

    def test_absence_counts_once_the_attempt_has_long_ended(self, world, receiver, unknown):
        operation = unknown(LISTED, "lookup.absent_after = 600")
        world.work_until(lambda: world.get(operation).lookups)
        assert len(posts(receiver)) == 1
        world.tamper(Attempt.objects.get(), ended_at=timezone.now() - timedelta(seconds=601))
        world.reaches(operation, "sent")
        assert len(posts(receiver)) == 2

    def test_absence_never_counts_if_nobody_saw_the_attempt_end(self, world, receiver, silent):
        operation = silent(LISTED, "lookup.absent_after = 0")
        world.work_until(lambda: world.get(operation).lookups >= 2)
        assert (world.get(operation).state, len(posts(receiver))) == ("unknown", 1)

    def test_another_destination_is_not_asked(self, world, receiver, unknown):
        operation = unknown()
        world.configure(http_channel(receiver, LISTED, 'account = "other"'))
        assert actions.look_up_again(world.admin, [operation.id]) == 0


class TestLateResults:
    @pytest.mark.parametrize("meanwhile", [None, "not_delivered", "abandon"])
    def test_a_late_success_makes_it_sent_whatever_was_decided(self, world, receiver, silent, meanwhile):
        operation = silent()
        if meanwhile:
            world.resolve(operation, meanwhile)
        receiver.release()
        assert world.reaches(operation, "sent").receipt["remote_id"]
        assert len(receiver.requests) == 1

    def test_it_holds_a_newer_version_for_a_person(self, world, receiver, silent):
        operation = world.resolve(silent(), "not_delivered")
        controls.set_paused(world.admin.actor, None, True)
        world.decide(world.revise(operation, post("newer")))
        receiver.release()
        held = world.reaches(operation, "pending")
        assert (held.version, held.approvals) == (3, [])
        assert "Version 1 was delivered" in warnings_for([held])[held.id][0]

    @pytest.mark.parametrize("end", ["reject", "expire", "send"])
    def test_the_agent_hears_of_it_however_the_newer_version_ends(self, world, receiver, silent, end):
        operation = world.revise(world.resolve(silent(), "not_delivered"), post("newer"))
        if end == "expire":
            world.overdue(operation, "expires_at")
        else:
            world.decide(operation, "reject" if end == "reject" else "approve")
        world.work_until(lambda: world.get(operation).final)
        receiver.release()
        world.settle()
        message = message_for(world.get(operation))
        assert message.count("Version 1 was delivered") == 1
        assert "Submit it again" not in message and "reported a failure" not in message

    def test_a_find_that_comes_late_holds_a_newer_version_too(self, world, receiver, unknown):
        operation = unknown()
        world.configure(http_channel(receiver, LISTED))
        receiver.script(operation.request_id, HANG)
        actions.look_up_again(world.admin, [operation.id])
        world.work_until(lambda: receiver.to(operation.request_id))
        world.revise(world.resolve(operation, "not_delivered"), post("newer"))
        receiver.release()
        world.settle()
        assert "Version 1 was delivered" in message_for(world.get(operation))

    def test_a_worker_that_had_to_wait_does_not_end_its_own_leases(self, world, receiver):
        world.configure(http_channel(receiver))
        receiver.script("/call", HANG)
        operation = world.reaches(world.approved("crm", post()), "sending")

        def wait_long_for_a_lock():
            world.overdue(operation)
            world.worker._renewed = 0

        world.worker._exchange = wait_long_for_a_lock
        for _ in range(2):
            world.worker._timed = 0
            world.worker.step()
        assert world.get(operation).state == "sending"

    def test_a_late_refusal_does_not_stop_a_keyed_repeat(self, world, receiver):
        world.configure(http_channel(receiver, QUICK, KEYED))
        receiver.answer = lambda request: 503 if len(receiver.requests) == 1 and receiver.released.wait() else 200
        operation = world.approved("crm", post())
        world.work_until(lambda: receiver.requests)
        controls.set_paused(world.admin.actor, "crm", True)
        world.work_until(lambda: world.overdue(operation) or world.worker.step() or world.get(operation).in_doubt)
        receiver.release()
        world.settle()
        controls.set_paused(world.admin.actor, "crm", False)
        world.skip(1)
        world.settle()
        assert (world.get(operation).state, len(receiver.requests)) == ("sent", 2)

    def test_a_stale_failure_does_not_settle_a_newer_attempt(self, world, receiver):
        world.configure(http_channel(receiver, QUICK))
        receiver.answer = lambda request: (len(receiver.requests) == 1 and receiver.released.wait() and 404) or DROP
        operation = world.approved("crm", post())
        world.work_until(lambda: receiver.requests)
        world.work_until(lambda: world.overdue(operation) or world.worker.step() or world.get(operation).in_doubt)
        world.reaches(world.resolve(operation, "resend"), "unknown")
        receiver.release()
        world.settle()
        assert (world.get(operation).state, world.kinds(operation)[-1]) == ("unknown", "attempt.ended_late")


class TestProviderReports:
    def test_any_report_settles_doubt(self, world, unknown):
        operation = unknown()
        assert take_report("crm", operation.request_id, Report("queued", remote_id="SM1"))
        assert world.get(operation).receipt["remote_id"] == "SM1"
        assert not take_report("crm", "no-such-request", Report("queued"))

    def test_a_later_failure_is_shown_handed_over_and_not_overwritten(self, world, receiver):
        world.configure(http_channel(receiver))
        operation = world.reaches(world.approved("crm", post()), "sent")
        for report in (Report("undelivered", failed=True, detail="The handset is off."), Report("sent")):
            take_report("crm", operation.request_id, report)
        now = world.get(operation)
        assert (now.state, now.receipt["status"], bool(now.needs_attention_since)) == ("sent", "undelivered", True)
        assert "The handset is off." in message_for(now)
