"""Who may decide, and that what was approved is what leaves."""

from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction

from approvals import actions, listing
from approvals.actions import people
from approvals.explanations import message_for, what_happened
from approvals.models import Decision
from approvals.permissions import Caller, authenticate
from content import masking
from ledger import seals
from ledger.models import Attempt, Event, Operation, Version
from ledger.models.base import RecordError
from ledger.transitions import transact
from tests.fakes.http import DROP
from tests.helpers import http_channel, mail, post, smtp_channel
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database

FINANCE = '[[policies]]\nchannel = "crm"\nreviewers = "finance"\nquorum = 2'


@pytest.fixture(autouse=True)
def configure(world, mailbox, receiver):
    def configure(*tables, **options):
        world.configure(smtp_channel(mailbox), http_channel(receiver), *tables, **options)

    configure()
    return configure


@pytest.fixture
def ana(world):
    return world.add_person("ana", groups=["Finance"])


@pytest.fixture
def ben(world):
    return world.add_person("ben", groups=["finance"])


def test_a_decision_goes_to_the_operation_that_it_names(world, mailbox):
    a, b, c = (world.submit("mail", mail(subject), run="r") for subject in "ABC")
    world.decide(c)
    world.decide(a, "reject")
    world.settle()
    assert ([sent.subject for sent in mailbox.mails], world.get(b).state) == (["C"], "pending")


def test_the_loser_of_a_race_learns_who_decided(world):
    operation = world.submit("mail", mail())
    world.decide(operation, "reject", world.add_person("joon"))
    assert "rejected by joon@example.test" in refused(world.decide, operation).message


def test_a_cancelled_operation_cannot_be_approved(world):
    actions.cancel(world.agent, (operation := world.submit("mail", mail())).id)
    assert "cancelled" in refused(world.decide, operation).message


def test_an_overdue_operation_cannot_be_approved_even_with_no_worker(world):
    world.overdue(operation := world.submit("mail", mail()), "expires_at")
    assert refused(world.decide, operation).operation.state == "expired"


def test_an_agent_and_a_deactivated_person_are_refused_and_recorded(world):
    operation, joon = world.submit("mail", mail()), world.add_person("joon")
    people.change_person(SET_UP, joon.who, is_active=False)
    assert [refused(world.decide, operation, by=caller).status for caller in (world.agent, joon)] == [403, 403]
    assert world.kinds(operation) == ["operation.submitted", "decision.refused", "decision.refused"]


def test_a_token_limited_to_a_channel_decides_nothing_elsewhere(world):
    limited, operation = authenticate(world.token(world.admin, "crm"), "api"), world.submit("mail", mail())
    assert refused(world.decide, operation, by=limited).status == 403
    assert listing.page(limited).operations == []


def test_revoking_makes_a_new_version_without_votes(world, mailbox):
    approved = world.approved("mail", mail())
    revoked = world.decide(approved, "revoke", comment="Wait for Q4")
    world.settle()
    assert (revoked.state, revoked.version, revoked.approvals, mailbox.mails) == ("pending", 2, [], [])
    assert "Wait for Q4" in message_for(revoked)


class TestEditing:
    def test_the_edit_is_what_leaves(self, world, mailbox):
        edited = world.decide(world.submit("mail", mail()), payload=mail(text="Better."))
        assert "do not send yours" in message_for(world.reaches(edited, "sent")).lower()
        assert (edited.version, mailbox.mails[0].text.strip()) == (2, "Better.")

    def test_an_untouched_payload_makes_no_version(self, world):
        approved = world.decide(world.submit("mail", mail()), payload=mail())
        assert (approved.state, approved.version, approved.edited) == ("approved", 1, False)

    def test_saving_does_not_approve(self, world):
        assert world.decide(world.submit("mail", mail()), "edit", payload=mail("saved")).state == "pending"

    def test_a_bad_edit_stores_nothing(self, world):
        operation = world.submit("mail", mail())
        assert refused(world.decide, operation, payload=mail(to=["nobody"])).faults[0].path == "payload.to[0]"
        assert refused(world.decide, operation, "reject", payload=mail("x")).status == 422
        assert world.kinds(operation) == ["operation.submitted"]

    def test_a_mask_never_leaves(self, world, receiver):
        payload = post(headers={"X-Api-Key": "k7Qw9Lm2Zx4Vb8Nc"}, json={"note": "old"})
        seen = masking.mask_value(payload)
        assert "k7Qw9Lm2Zx4Vb8Nc" not in str(seen)
        world.reaches(world.decide(world.submit("crm", payload), payload=seen | {"json": {"note": "new"}}), "sent")
        [request] = receiver.requests
        assert (request.headers["X-Api-Key"], request.json) == ("k7Qw9Lm2Zx4Vb8Nc", {"note": "new"})

    def test_an_edit_that_would_replace_an_unseen_file_is_not_approved_with_it(self, world):
        world.configure('[channels.files]\nadapter = "file"\nroot = "out"')
        (world.home / "out").mkdir()
        (world.home / "out/b.txt").write_text("keep me")
        operation = world.submit("files", {"path": "a.txt", "content": "x"})
        assert world.decide(operation, payload={"path": "b.txt", "content": "x", "overwrite": True}).state == "pending"

    @pytest.mark.parametrize("edit", [{"content": "edited"}, {"path": "new.txt", "content": "edited"}])
    def test_a_file_can_be_edited_and_approved_at_once(self, world, edit):
        world.configure('[channels.files]\nadapter = "file"\nroot = "out"')
        (world.home / "out").mkdir()
        (world.home / "out/a.txt").write_text("old")
        payload = {"path": "a.txt", "content": "new", "overwrite": True}
        world.reaches(world.decide(world.submit("files", payload), payload=payload | edit), "sent")
        assert (world.home / "out" / (payload | edit)["path"]).read_text() == "edited"


class TestQuorum:
    def test_it_counts_distinct_members_and_binds_admins(self, world, configure, ana, ben):
        configure(FINANCE)
        operation = world.submit("crm", post())
        assert refused(world.decide, operation).status == 403
        assert [world.decide(operation, by=ana).state for _ in range(2)] == ["pending"] * 2
        assert world.decide(operation, by=ben).approvals == ["ana@example.test", "ben@example.test"]
        world.reaches(operation, "sent")

    def test_an_edit_voids_earlier_votes_and_counts_as_the_editors(self, world, configure, ana, ben):
        configure(FINANCE)
        operation = world.decide(world.submit("crm", post()), by=ana)
        edited = world.decide(operation, by=ben, payload=post(json={"amount": 9000}))
        assert (edited.state, edited.approvals) == ("pending", ["ben@example.test"])

    def test_the_requester_can_be_excluded(self, world, configure, ana):
        configure("[[policies]]\nexclude_requester = true")
        operation = world.submit("crm", post(), requested_by="Ana <ANA@example.test>")
        assert refused(world.decide, operation, by=ana).status == 403
        assert world.decide(operation).state == "approved"

    @pytest.mark.parametrize("change", [{"is_active": False}, {"groups": []}])
    def test_losing_eligibility_withdraws_votes_for_good(self, world, configure, receiver, ana, ben, change):
        configure(FINANCE)
        half, whole = (world.decide(world.submit("crm", post(name)), by=ana) for name in ("half", "whole"))
        world.decide(whole, by=ben)
        people.change_person(SET_UP, ana.who, **change)
        people.change_person(SET_UP, ana.who, is_active=True, groups=["finance"])
        assert world.decide(half, by=ben).state == world.get(whole).state == "pending"
        world.settle()
        assert not receiver.requests

    def test_the_gate_counts_again(self, world, receiver, ana):
        operation = world.decide(world.submit("crm", post()), by=ana)
        world.tamper(ana.who, is_active=False)
        assert world.reaches(operation, "pending").version == 2
        assert not receiver.requests

    def test_escalation_lets_another_group_decide_later(self, world, configure, ana):
        configure('[[policies]]\nreviewers = "legal"\nescalate = { after = 600, to = "finance" }')
        operation = world.get(world.submit("crm", post()))
        assert refused(world.decide, operation, by=ana).status == 403
        world.tamper(operation.current, created_at=operation.created_at - timedelta(seconds=601))
        assert world.decide(operation, by=ana).state == "approved"

    def test_a_resend_that_may_duplicate_needs_it_again(self, world, configure, receiver, ana, ben):
        configure(FINANCE)
        receiver.script("/call", DROP, 200)
        operation = world.reaches(world.decide(world.decide(world.submit("crm", post()), by=ana), by=ben), "unknown")
        assert refused(world.decide, operation, by=ana).status == 409
        assert world.resolve(operation, "resend").resend_asked
        assert "waits for approval" in message_for(world.get(operation))
        assert world.decide(operation, by=ana, attempts=1).state == "unknown"
        assert not world.decide(operation, "reject", by=ben, attempts=1).resend_asked
        world.resolve(operation, "resend")
        assert world.decide(operation, by=ben, attempts=1).state == "unknown"
        world.settle()
        assert len(receiver.requests) == 1
        world.reaches(world.decide(operation, by=ana, attempts=1), "sent")

    def test_a_late_decision_on_the_first_send_is_none_on_its_resend(self, world, configure, receiver, ana, ben):
        configure(FINANCE)
        receiver.script("/call", DROP, 200)
        operation = world.reaches(world.decide(world.decide(world.submit("crm", post()), by=ana), by=ben), "unknown")
        world.resolve(operation, "resend")
        for decision, seen in [("approve", {}), ("approve", {"attempts": 0}), ("reject", {})]:
            refusal = refused(world.decide, operation, decision, ana, **seen)
            assert refusal.status == 409 and "give `attempts`, which is now 1" in refusal.message
        assert world.get(operation).resend_asked and not world.get(operation).approvals

    def test_a_resend_after_a_certain_failure_does_not(self, world, configure, receiver, ana, ben):
        configure(FINANCE)
        receiver.script("/call", 401, 200)
        operation = world.reaches(world.decide(world.decide(world.submit("crm", post()), by=ana), by=ben), "failed")
        world.reaches(world.resolve(operation, "resend"), "sent")

    def test_reviewers_see_only_what_their_groups_may_review(self, world, configure, ana):
        configure(FINANCE)
        secret, common, olli = world.submit("crm", post()), world.submit("mail", mail()), world.add_person("olli")
        assert listing.page(olli).operations == [common]
        assert listing.page(ana).operations == listing.page(world.admin).operations == [common, secret]
        assert refused(actions.find, olli, secret.id).status == 404
        assert refused(world.decide, secret, "reject", olli).operation is None


class TestChangedConfiguration:
    def test_a_new_sender_returns_it_for_review(self, world, mailbox):
        operation = world.approved("mail", mail())
        world.configure(smtp_channel(mailbox).replace("reports@", "ceo@"))
        reopened = world.reaches(operation, "pending")
        assert (reopened.version, mailbox.mails) == (2, [])
        assert reopened.digest != operation.digest and "destination changed" in message_for(reopened)

    def test_a_sender_that_was_taken_off_the_list_is_not_offered_again(self, world, mailbox):
        world.configure(smtp_channel(mailbox, 'senders = ["ceo@example.test"]'))
        approved, pending = (
            make("mail", mail(make.__name__, **{"from": "ceo@example.test"})) for make in (world.approved, world.submit)
        )
        world.configure(smtp_channel(mailbox))
        assert "no longer takes this payload" in message_for(world.reaches(approved, "failed"))
        assert refused(world.decide, pending).status == 409
        assert (world.get(pending).version, mailbox.mails) == (1, [])

    def test_a_rotated_secret_voids_nothing(self, world, receiver):
        operation = world.approved("crm", post())
        world.configure(http_channel(receiver, 'headers.Authorization = "Bearer rotated-9f8e7d"'))
        assert world.reaches(operation, "sent").version == 1

    @pytest.mark.parametrize(
        ("rule", "state"), [("quorum = 2", "pending"), ("deny = true", "rejected"), ("remind_after = 5", "sent")]
    )
    def test_policy_is_evaluated_again(self, world, configure, rule, state):
        operation = world.approved("crm", post())
        configure(f"[[policies]]\n{rule}")
        world.reaches(operation, state)

    def test_a_page_from_before_the_change_cannot_approve(self, world, configure):
        operation = world.submit("crm", post())
        configure("[[policies]]\nquorum = 2")
        assert refused(world.decide, operation).operation.version == 2

    def test_the_inbox_catches_up_when_a_worker_starts(self, world, configure):
        changed, same = world.submit("crm", post()), world.submit("mail", mail())
        configure(FINANCE)
        world.run_jobs(starters=True)
        assert [(now.version, now.audience) for now in map(world.get, (changed, same))] == [(2, "finance"), (1, "")]

    def test_a_removed_channel_fails_what_was_approved(self, world):
        operation = world.approved("crm", post())
        world.configure("")
        world.run_jobs(starters=True)
        assert "removed" in what_happened(world.reaches(operation, "failed"))

    def test_tightened_channel_limits_hold_for_what_was_approved_before(self, world, receiver):
        operation = world.approved("crm", post())
        world.configure(http_channel(receiver, 'paths = ["/other"]'))
        world.reaches(operation, "failed")
        assert not receiver.requests

    def test_a_process_that_is_behind_catches_up_before_it_decides(self, world, configure):
        pending = world.submit("crm", post("a"))
        configure("[[policies]]\nquorum = 2", take_up=False)
        assert refused(world.decide, pending).code == "stale"

    def test_a_process_that_is_behind_catches_up_before_it_sends(self, world, configure, receiver):
        approved = world.approved("crm", post("b"))
        configure("[[policies]]\nquorum = 2", take_up=False)
        world.settle()
        assert (world.get(approved).state, receiver.requests) == ("pending", [])


def rewrite(operation, **fields):
    """Under a fresh seal, as a fault in Sendoff itself would, so that only the gate's own count can stop it."""

    def apply(change):
        for name, value in fields.items():
            setattr(change.operations([operation.id])[operation.id], name, value)

    transact(apply)


class TestTheRecord:
    def test_altered_bytes_do_not_leave(self, world, mailbox):
        operation = world.get(world.approved("mail", mail()))
        world.tamper(operation.current, payload=operation.current.payload.replace("hana", "eve"))
        assert "digest" in what_happened(world.reaches(operation, "failed"))
        assert not mailbox.mails

    def test_altered_bytes_with_a_fresh_digest_do_not_leave(self, world, mailbox):
        operation = world.get(world.approved("mail", mail()))
        operation.current.payload = operation.current.payload.replace("hana", "eve")
        digest = seals.content_digest(operation.current)
        world.tamper(operation.current, payload=operation.current.payload, digest=digest)
        rewrite(operation, digest=digest)
        world.reaches(operation, "pending")
        assert not mailbox.mails

    def test_a_state_without_a_decision_does_not_leave(self, world, mailbox):
        operation = world.submit("mail", mail())
        rewrite(operation, state="approved", approved_version=1, next_attempt_at=operation.created_at)
        world.work_until(lambda: world.get(operation).version == 2)
        assert not mailbox.mails

    @pytest.mark.parametrize("approved_version", [None, 2])
    def test_the_database_refuses_an_approval_of_another_version(self, world, approved_version):
        operation = world.submit("mail", mail())
        with pytest.raises(IntegrityError), transaction.atomic():
            world.tamper(operation, state="sending", approved_version=approved_version)

    @pytest.mark.parametrize("model", [Operation, Version, Decision, Attempt, Event])
    def test_the_orm_cannot_change_it(self, world, model):
        world.reaches(world.approved("mail", mail()), "sent")
        row, rows = model.objects.first(), model.objects.all()
        for attempt in (row.save, row.delete, rows.delete, lambda: rows.update(id=row.id)):
            with pytest.raises(RecordError):
                attempt()


def test_the_last_admin_stays(world):
    assert refused(people.change_person, SET_UP, world.admin.who, role="reviewer").code == "last_admin"
    other = world.add_person("joon", "admin")
    assert not Caller(people.change_person(SET_UP, other.who, is_active=False), "api").is_admin


def test_the_comment_on_an_edit_that_is_only_saved_reaches_the_agent(world):
    edited = world.decide(world.submit("mail", mail()), "edit", payload=mail("Shorter"), comment="Too long.")
    assert edited.state == "pending" and "Too long." in message_for(edited)
