"""Keys, twins and revisions."""

from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from approvals import actions
from ledger.models import Operation
from tests.helpers import http_channel, mail, post, smtp_channel
from tests.world import refused

pytestmark = pytest.mark.database


@pytest.fixture(autouse=True)
def channels(world, mailbox, receiver):
    world.configure(smtp_channel(mailbox), http_channel(receiver), http_channel(receiver, name="other"))


class TestKeys:
    def test_the_same_key_and_content_is_a_replay_however_it_is_spelled(self, world):
        first = world.submit("crm", post(json={"a": Decimal("10.50"), "b": 1}), key="k")
        again = {"channel": "crm", "key": "k", "payload": '{"json": {"b": 1.0, "a": 10.5}, "path": "/call"}'}
        replay = actions.submit(world.agent, again)
        assert (replay.created, replay.operation.id) == (False, first.id)

    def test_numbers_that_floats_confuse_are_different_content(self, world):
        world.submit("crm", post(json={"id": 2**53}), key="k")
        assert refused(world.submit, "crm", post(json={"id": 2**53 + 1}), key="k").code == "key_conflict"

    def test_another_channel_is_a_conflict(self, world):
        world.submit("crm", post(), key="k")
        assert refused(world.submit, "other", post(), key="k").code == "key_conflict"

    def test_any_version_that_the_agent_submitted_replays_but_a_reviewers_edit_does_not(self, world):
        operation = world.revise(world.submit("mail", mail("one"), key="k"), mail("two"))
        world.decide(operation, payload=mail("three"))
        for subject in ("one", "two"):
            now = world.submit("mail", mail(subject), key="k")
            assert (now.version, now.edited, now.state) == (3, True, "approved")
        assert refused(world.submit, "mail", mail("three"), key="k").code == "key_conflict"

    def test_a_key_belongs_to_one_agent(self, world):
        mine = world.submit("mail", mail(), key="k")
        assert world.submit("mail", mail(), world.add_agent("other"), key="k").id != mine.id

    def test_one_batch_sees_its_own_items(self, world):
        item = {"channel": "mail", "payload": mail(), "key": "k"}
        first, replay, twin, bad = actions.submit_many(world.agent, [item, item, item | {"key": "new"}, {}])
        assert (first.created, replay.created, twin.code, bad.status) == (True, False, "twin", 422)
        assert Operation.objects.count() == 1


class TestTwins:
    @pytest.mark.parametrize("fields", [{}, {"key": "new"}, {"run": "another"}])
    def test_an_open_twin_is_attached_to_the_refusal(self, world, fields):
        first = world.submit("mail", mail(), key="k")
        assert refused(world.submit, "mail", mail(), **fields).operation.id == first.id

    def test_an_earlier_version_counts(self, world):
        world.decide(world.submit("mail", mail()), payload=mail("edited"))
        assert refused(world.submit, "mail", mail()).code == "twin"
        assert refused(world.submit, "mail", mail("edited")).code == "twin"

    def test_a_rejection_comes_back_in_its_run_however_old(self, world):
        rejected = world.decide(world.submit("mail", mail(), run="r"), "reject", comment="Wrong quarter")
        world.tamper(rejected, updated_at=timezone.now() - timedelta(days=3))
        refusal = refused(world.submit, "mail", mail(), run="r", key="new")
        assert "Wrong quarter" in refusal.message and "final" in refusal.message
        assert world.submit("mail", mail(), run="next").state == "pending"

    def test_without_a_run_a_sent_twin_counts_for_an_hour(self, world):
        sent = world.reaches(world.approved("mail", mail()), "sent")
        assert refused(world.submit, "mail", mail()).code == "twin"
        world.tamper(sent, updated_at=timezone.now() - timedelta(minutes=61))
        assert world.submit("mail", mail()).state == "pending"

    def test_a_cancelled_one_and_one_on_another_channel_are_no_twins(self, world):
        actions.cancel(world.agent, world.submit("crm", post()).id)
        assert {world.submit(channel, post()).state for channel in ("crm", "other")} == {"pending"}

    def test_a_deliberate_repeat_that_is_retried_repeats_once(self, world):
        first = world.submit("mail", mail())
        second = world.submit("mail", mail(), repeat_of=str(first.id))
        assert refused(world.submit, "mail", mail(), repeat_of=str(first.id)).operation.id == second.id

    def test_a_revision_cannot_bring_back_what_was_rejected(self, world):
        world.decide(world.submit("mail", mail("no")), "reject")
        assert refused(world.revise, world.submit("mail", mail("maybe")), mail("no")).code == "twin"

    @pytest.mark.parametrize("field", ["repeat_of", "after"])
    def test_references_stay_with_the_agent(self, world, field):
        theirs = world.submit("mail", mail(), world.add_agent("other"))
        assert refused(world.submit, "mail", mail(), **{field: str(theirs.id)}).faults[0].path == field


class TestRevising:
    def test_it_voids_the_approval(self, world, mailbox):
        approved = world.approved("mail", mail())
        revised = world.revise(approved, mail(to=["all@example.test"]))
        world.settle()
        assert (revised.state, revised.version, revised.approvals, mailbox.mails) == ("pending", 2, [], [])
        assert revised.request_id != approved.request_id
        assert refused(world.decide, approved).code == refused(world.revise, approved, mail("x")).code == "stale"

    def test_the_same_content_changes_nothing(self, world):
        assert world.revise(world.approved("mail", mail()), mail(to="hana@example.test")).state == "approved"

    def test_it_answers_a_request_for_changes(self, world):
        asked = world.decide(world.submit("mail", mail()), "request_changes", comment="Shorter")
        assert refused(world.decide, asked).code == "too_late"
        assert (world.revise(asked, mail("short")).state, world.get(asked).comment) == ("pending", "")

    def test_it_does_not_extend_the_expiry(self, world):
        operation = world.submit("mail", mail(), expires_in=60)
        assert world.revise(operation, mail("later")).expires_at == operation.expires_at

    def test_what_is_final_stays_so(self, world):
        sent = world.reaches(world.approved("mail", mail()), "sent")
        assert (
            refused(world.revise, sent, mail("x")).status == refused(actions.cancel, world.agent, sent.id).status == 409
        )

    def test_cancelling_twice_is_harmless(self, world):
        operation = world.submit("mail", mail())
        assert [actions.cancel(world.agent, operation.id).state for _ in range(2)] == ["cancelled"] * 2


def test_a_key_conflict_shows_a_limited_token_nothing_of_another_channel(world):
    world.submit("mail", mail(), key="k")
    conflict = refused(world.submit, "crm", post(), by=replace(world.agent, channels=("crm",)), key="k")
    assert (conflict.code, conflict.operation) == ("key_conflict", None)
