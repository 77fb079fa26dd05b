from datetime import timedelta

import pytest
from django.core.checks import ERROR, INFO, WARNING
from hypothesis import given
from hypothesis import strategies as st

from approvals import actions
from approvals.actions import people
from approvals.config import absolute, operation_url
from approvals.notices import checks, digests
from tests.accounts.steps import links_in
from tests.helpers import mail, smtp_channel
from tests.notices.tables import notices
from tests.world import SET_UP

pytestmark = pytest.mark.database

HOUR, DAY = 3600, 86400
FINANCE = '[[policies]]\nreviewers = "finance"\n'


@pytest.fixture
def set_up(world, mailbox):
    return lambda policy="", **pace: world.configure(smtp_channel(mailbox), notices(mailbox, **pace), policy)


def test_the_workers_job_mails_what_waits_once(world, mailbox, set_up):
    set_up()
    operation = world.submit("mail", mail())

    world.run_jobs(starters=True)
    world.run_jobs(early=True)

    [notice] = mailbox.mails
    assert (notice.sender, notice.subject) == ("sendoff@example.test", "Sendoff: 1 operation to review")
    assert "Weekly report" in notice.text and operation_url(operation) in notice.text


def test_only_those_whose_vote_is_still_needed_are_asked(world, set_up, later):
    set_up(FINANCE + "quorum = 2\nexclude_requester = true")
    joon, _, _, gone = (world.add_person(name, groups=["finance"]) for name in ("joon", "hana", "doyun", "sora"))
    world.add_person("ari", groups=["legal"])
    people.change_person(SET_UP, gone.who, is_active=False)

    world.decide(world.submit("mail", mail(), requested_by="doyun@example.test"), by=joon)

    assert later().keys() == {"hana"}


def test_what_is_decided_before_the_digest_is_not_mentioned(world, set_up, later):
    set_up(gather=30)
    decided, _ = world.submit("mail", mail("First")), world.submit("mail", mail("Second"))
    assert not later()

    world.decide(decided, "reject")

    text = later(60)["mira"].text
    assert "Second" in text and "First" not in text


def test_a_revision_is_news_and_so_is_joining_the_group(world, set_up, later):
    set_up(FINANCE)
    world.add_person("joon", groups=["finance"])
    operation = world.submit("mail", mail())
    assert later().keys() == {"joon"}

    world.add_person("hana", groups=["finance"])
    assert later().keys() == {"hana"}
    world.revise(operation, mail("Corrected"))
    assert later().keys() == {"joon", "hana"}


@pytest.mark.slow
def test_a_burst_of_5000_is_one_short_mail_each(world, set_up, later):
    set_up(gather=300, spacing=900)
    world.add_person("joon")
    for batch in range(50):
        items = [{"channel": "mail", "payload": mail(f"Invoice {batch}-{n}")} for n in range(100)]
        actions.submit_many(world.agent, items)
        if batch % 20 == 0:
            assert not later()

    sent = later(300)

    assert sent.keys() == {"mira", "joon"}
    assert sent["joon"].subject == "Sendoff: 5,000 operations to review"
    assert "And 4,992 more." in sent["joon"].text and len(sent["joon"].text) < 2000
    assert not later(2000)


def test_mails_are_spaced_and_news_comes_first(world, set_up, later):
    set_up(gather=600, spacing=900)
    world.submit("mail", mail("First"))
    assert later(600)
    world.submit("mail", mail("Second"))
    assert not later(1200)

    text = later(1500)["mira"].text
    assert text.index("New: “Second”") < text.index("* “First”")


def test_news_that_never_pauses_still_goes(world, set_up, later):
    set_up(gather=600, spacing=900)
    first = world.submit("mail", mail("First"))
    world.submit("mail", mail("Second"))
    assert not later()
    world.tamper(world.get(first).current, created_at=first.created_at - timedelta(seconds=900))
    assert later()


@pytest.mark.parametrize(("policy", "wait"), [("", DAY), ("[[policies]]\nremind_after = 3600", HOUR)])
def test_reminders_repeat_until_the_decision(world, set_up, later, policy, wait):
    set_up(policy)
    operation = world.submit("mail", mail())
    later()

    assert not later(wait - 300)
    assert later(wait)["mira"].subject.startswith("Reminder")
    assert not later(wait + 300)
    assert later(2 * wait)
    world.decide(operation, "reject")
    assert not later(3 * wait)


def test_the_escalation_group_is_told_when_its_time_comes(world, set_up, later):
    set_up(FINANCE + 'escalate = { to = "leads", after = 3600 }')
    world.add_person("joon", groups=["finance", "leads"])
    world.add_person("hana", groups=["leads"])
    world.submit("mail", mail())

    assert later().keys() == {"joon"}
    assert not later(HOUR - 300)
    escalated = later(HOUR)
    assert escalated.keys() == {"hana"} and "ESCALATED TO YOU" in escalated["hana"].text


def test_admins_hear_of_a_policy_that_nobody_can_satisfy(world, set_up, later):
    set_up(FINANCE + "quorum = 2")
    world.add_person("joon", groups=["finance"])
    assert "policy 1: It needs 2 of finance, but only 1 can approve" in later()["mira"].text
    assert not later(DAY)

    stuck = world.submit("mail", mail())
    assert operation_url(stuck) in later(DAY)["mira"].text
    assert "mira" in later(2 * DAY)
    world.add_person("hana", groups=["finance"])
    assert "mira" not in later(3 * DAY)


def test_an_agents_text_stays_masked_text(world, set_up, later):
    set_up()
    secret = world.token(world.admin)
    operation = world.submit("mail", mail(f"<b>R&D</b> \u202e https://elsewhere.example.test/ {secret}"))

    notice = later()["mira"]

    assert notice.message.get_content_type() == "text/plain"
    assert "<b>R&D</b>" in notice.text and "\u202e" not in notice.text and secret[-20:] not in notice.text
    assert links_in(notice.text) == [operation_url(operation), absolute("/")]


@given(st.text())
def test_any_text_becomes_one_short_line(text):
    line = digests._line(text, 40)
    assert len(line) <= 40 and len(line.splitlines()) <= 1


@pytest.mark.parametrize(("step", "answer"), [("CONNECT", "421 4.3.2 down"), ("DOT", "451 4.3.0 later")])
def test_a_mailer_that_is_down_loses_nothing(world, mailbox, set_up, later, step, answer):
    set_up(spacing=300)
    world.add_person("joon")
    world.submit("mail", mail())
    mailbox.script(step, answer)
    assert not later() and not later(HOUR)
    assert any("was not sent" in result.msg for result in checks.notices())

    mailbox.script(step, None)

    assert {name: "New: " in notice.text for name, notice in later(2 * HOUR).items()} == {"mira": True, "joon": True}


def test_a_refused_address_holds_up_nobody(world, set_up, later):
    set_up()
    world.add_person("gone")
    world.add_person("joon")
    world.submit("mail", mail())
    assert later().keys() == {"mira", "joon"}


def test_the_doctor_checks_the_mailer_without_sending(world, mailbox, set_up):
    assert [result.level for result in checks.notices()] == [WARNING]
    set_up()
    mailbox.script("CONNECT", None, "421 4.3.2 down")
    assert [next(checks.notices()).level for _ in range(2)] == [INFO, ERROR]
    assert not mailbox.mails


def test_a_command_is_named_as_it_is_typed(world, set_up, later):
    set_up('[channels.tools]\nadapter = "agent"')
    world.submit("tools", {"tool": "Bash", "arguments": {"command": 'git push "origin"'}, "directory": "/srv/app"})
    assert '$ git push "origin" (in /srv/app)' in later()["mira"].text
