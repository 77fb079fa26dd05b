from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import actions, retention
from approvals.explanations import what_happened
from approvals.slack import publishing, tracking, workspace
from approvals.slack.models import Card
from approvals.slack.publishing import LIMITS
from ledger import jobs
from ledger.models import Operation
from tests.fakes.http import DROP
from tests.fakes.slack import Channel, error, rate_limited
from tests.helpers import mail, post, smtp_channel, until

pytestmark = pytest.mark.database
POST = "chat.postMessage"


def submit(office, *numbers, by=None):
    bodies = [{"channel": "mail", "payload": mail(f"Mail {n}.")} for n in numbers]
    return [answer.operation for answer in actions.submit_many(by or office.world.agent, bodies)]


def test_a_post_whose_reply_is_lost_is_found_and_kept_true(office):
    office.slack.script(POST, DROP, None)
    operation, card = office.propose()
    office.world.decide(operation, "reject")
    office.later(3600)
    assert office.slack.messages == [card] and card.labels == []


def test_a_job_that_dies_after_posting_does_not_post_again(office, monkeypatch):
    call = workspace.call

    def die(method, **arguments):
        call(method, **arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workspace, "call", die)
        office.propose()
    jobs.enqueue(tracking.PUBLISH)  # as django-q2 does for a task that never finished
    office.later(3600)
    assert [message.ts for message in office.slack.messages] == [Card.objects.get().ts]


def test_a_doubtful_post_is_repeated_only_after_a_wait_and_a_late_twin_is_removed(office):
    office.slack.script(POST, error("internal_error"), None)
    submit(office, 1)
    office.later()
    assert office.slack.messages == []
    office.later(30)
    [card] = office.slack.messages
    office.slack.add_message("C0001", office.slack.to(POST)[0].json)
    office.later(3600)
    assert office.slack.messages == [card]


def test_a_doubtful_post_that_cannot_be_looked_up_is_still_made(office):
    office.slack.scopes.remove("channels:history")
    office.slack.script(POST, 500, None)
    submit(office, 1)
    office.later(30)
    assert len(office.slack.messages) == 1


def test_an_outage_blocks_no_approval_and_cards_catch_up(office):
    shown, card = office.propose()
    office.slack.script("", 503)
    unseen, *_ = submit(office, 1, 2, 3, 4)
    office.later(30)
    for operation in (shown, unseen):
        office.world.reaches(office.world.decide(operation), "sent")
    office.later(30)
    assert len(office.slack.to(POST)) == 2  # one found the outage; the others waited
    office.slack.script("")
    office.later(30)
    assert "Sent." in card.words and [len(office.slack.about(f"Mail {n}.")) for n in (1, 2, 3, 4)] == [0, 1, 1, 1]


def test_one_card_that_always_fails_holds_up_no_other(office):
    answer = office.slack.answer
    office.slack.answer = lambda request: error("internal_error") if b"Mail 1." in request.body else answer(request)
    submit(office, 1, 2)
    office.sync()
    assert len(office.slack.about("Mail 2.")) == 1


def test_retry_after_is_obeyed(office):
    office.slack.script(POST, rate_limited(600), None)
    submit(office, 1, 2)
    office.sync()
    office.world.run_jobs(early=True)
    assert len(office.slack.to(POST)) == 1
    office.later()
    assert len(office.slack.messages) == 2 and office.slack.to("conversations.history") == []


def test_paced_posts_stay_within_slacks_limit(office, monkeypatch):
    monkeypatch.setattr(publishing, "LIMITS", LIMITS)
    office.slack.rate_limits = True
    submit(office, *range(12))
    until(lambda: office.sync() or len(office.slack.messages) >= 4)
    assert office.slack.errors == []


def test_a_burst_becomes_a_summary_that_can_be_worked_through(office):
    burst = [operation for start in range(0, 500, 100) for operation in submit(office, *range(start, start + 100))]
    submit(office, 9000, by=office.world.add_agent("quiet"))
    office.later()
    [summary] = office.slack.about("500 requests wait")
    assert len(office.slack.messages) == 2 and office.slack.about("Mail 9000.")
    office.mira.press(summary, "Review next")
    office.mira.press(office.mira.modal, "Skip")
    office.mira.submit()
    office.later()
    assert [office.state(operation) for operation in burst[:2]] == ["pending", "approved"]
    assert "499 from reporter" in summary.words
    actions.decide_many(office.world.admin, [{"id": op.id, "version": 1, "decision": "reject"} for op in burst])
    office.later()
    assert summary.labels == [] and len(office.slack.messages) == 2


def test_a_burst_takes_its_stragglers_but_not_a_later_request(office):
    *_, last = submit(office, *range(30))
    office.later()
    office.world.tamper(submit(office, 30)[0], updated_at=last.updated_at + timedelta(seconds=1))
    office.later()
    assert len(office.slack.messages) == 1 and office.slack.about("31 requests")
    office.world.tamper(submit(office, 31)[0], updated_at=last.updated_at + timedelta(minutes=1))
    office.later()
    assert len(office.slack.about("Mail 31.")) == 1


def test_turning_slack_on_posts_only_what_still_waits(office):
    office.world.configure(smtp_channel(office.mailbox))
    done, _ = submit(office, 1, 2)
    office.world.decide(done, "reject")
    office.sync()
    office.configure()
    office.world.run_jobs(starters=True)
    assert office.slack.messages == office.slack.about("Mail 2.") != []


def test_a_deleted_card_comes_back_only_while_it_waits(office):
    office.configure("[[policies]]\nquorum = 2")
    operation, _ = office.propose()
    for decision, cards in (("approve", 1), ("reject", 0)):
        office.slack.messages.clear()
        office.world.decide(operation, decision)
        office.later()
        assert len(office.slack.messages) == cards


def test_a_card_that_can_no_longer_be_edited_is_left_alone(office):
    operation, _ = office.propose()
    office.slack.script("chat.update", error("edit_window_closed"))
    office.world.decide(operation, "reject")
    office.later()
    assert len(office.slack.to("chat.update")) == 1


def test_cards_wait_for_a_channel_that_the_bot_has_not_joined_and_that_is_said(office):
    office.configure('[[policies]]\nslack_channel = "C0002"')
    office.slack.channels["C0002"].joined = False
    submit(office, 1, 2)
    office.later()
    [notice] = office.slack.messages
    assert notice.channel == "C0001" and "/invite" in notice.words and "Mail" not in notice.words
    office.slack.channels["C0002"] = Channel()
    office.later()
    assert [message.channel for message in office.slack.messages] == ["C0001", "C0002", "C0002"]


def test_a_card_tells_nothing_of_a_later_version_that_belongs_in_another_channel(office):
    office.configure('[[policies]]\nwhen = { field = "json.amount", over = 1000 }\nslack_channel = "C0002"')
    office.receiver.script("/refunds", 400)
    operation = office.world.submit("crm", post("refunds", json={"amount": 5}))
    office.sync()
    revised = office.world.revise(operation, post("refunds", json={"amount": 5000}))
    failed = office.world.reaches(office.world.decide(revised), "failed")
    office.sync()
    [old] = [message for message in office.slack.messages if message.channel == "C0001"]
    assert "replaced by version 2" in old.words and what_happened(failed) not in old.words and "mira" not in old.words


def test_correcting_a_wrong_channel_posts_the_waiting_cards_there(office):
    office.configure(channel="C0404")
    submit(office, 1)
    office.sync()
    office.configure()
    office.world.run_jobs(starters=True, early=True)
    assert [message.channel for message in office.slack.about("Mail 1.")] == ["C0001"]


def test_a_purge_reaches_the_card(office):
    operation, card = office.propose("Salary review", about={"title": "For Hana"})
    office.world.decide(operation, "reject", comment="Too early")
    office.sync()
    retention.purge_some_operations(timezone.now(), "operator:tests")
    office.sync()
    assert Operation.objects.get().purged_at
    assert not any(words in card.words + card.text for words in ("Salary", "Hana", "hana@", "Too early"))


def test_reminders_and_escalation_mention_those_who_can_decide(office):
    office.configure('[[policies]]\nreviewers = "finance"\nremind_after = 60\nescalate = { after = 120, to = "leads" }')
    office.colleague("joon", groups=["finance"])
    sora = office.colleague("sora", groups=["leads"])
    _, card = office.propose()

    def at(seconds):
        ahead = timedelta(seconds=seconds)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(timezone, "now", lambda now=timezone.now: now() + ahead)
            office.later()
        return office.slack.messages[-1]

    assert at(30) is card
    reminder = at(70)
    assert (set(reminder.markup), reminder.fields["thread_ts"]) == ({"<@UJOON>"}, card.ts)
    Card.objects.update(created_at=timezone.now())
    escalation = at(130)
    assert set(escalation.markup) == {"<@UJOON>", f"<@{sora.id}>"} and "escalated to leads" in card.words
    assert at(4000) is escalation


def test_many_reminders_are_one_message(office):
    office.configure("[[policies]]\nremind_after = 600")
    submit(office, 1, 2, 3)
    office.sync()
    Card.objects.update(remind_at=timezone.now())
    office.later()
    assert [message.text for message in office.slack.messages[3:]] == ["<@UMIRA> 3 requests still wait for review."]
