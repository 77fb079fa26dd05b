"""Ana is away. Bo is in finance with her, and Cy is not."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from approvals import actions, audit
from approvals.actions import cover, people
from approvals.models import Cover, Decision, Person
from approvals.permissions import Caller
from ledger.models import Event
from tests.helpers import mail, smtp_channel
from tests.notices.conftest import later
from tests.notices.tables import notices
from tests.slack.conftest import office, slack
from tests.web.conftest import listed, press, signed_in, url, words_of
from tests.world import SET_UP, refused

__all__ = ["later", "office", "slack"]
pytestmark = pytest.mark.database
FINANCE = '[[policies]]\nreviewers = "finance"\nexclude_requester = true\n'
TWO = FINANCE + "quorum = 2\n"


def in_days(days):
    return timezone.now() + timedelta(days=days)


def fresh(caller):
    return Caller(Person.objects.get(pk=caller.who.pk), "api")


@pytest.fixture
def team(world, mailbox):
    groups = {"ana": ["finance"], "bo": ["finance"], "cy": [], "dee": ["finance"], "eli": []}
    team = SimpleNamespace(**{name: world.add_person(name, groups=held) for name, held in groups.items()})

    def name(colleague, *, absent=team.ana, consent=True, **dates):
        made = cover.arrange(absent, {"colleague": colleague.who.email, "ends_at": in_days(7)} | dates)
        return cover.consent(world.admin, made.id) if consent else made

    team.name, team.rule = name, lambda *policies: world.configure(smtp_channel(mailbox), *policies)
    team.rule(FINANCE)
    return team


def test_one_who_could_decide_anyway_needs_no_consent(world, team):
    team.name(team.bo, consent=False)
    sent = world.reaches(world.decide(world.submit("mail", mail()), by=team.bo), "sent")
    assert sent.decided_for == {"bo@example.test": "ana@example.test"}


def test_anyone_else_sees_and_decides_only_with_an_admins_consent(world, team):
    operation, asked = world.submit("mail", mail()), team.name(team.cy, consent=False)
    assert refused(actions.find, fresh(team.cy), operation.id).status == 404
    assert refused(world.decide, operation, by=team.cy).status == 403
    cover.consent(world.admin, asked.id)
    assert listed(signed_in(team.cy)) == [operation]
    world.reaches(world.decide(operation, by=team.cy), "sent")


def test_neither_of_the_two_consents_unless_the_absent_one_is_an_admin(world, team):
    asked = team.name(world.admin, consent=False)
    assert [refused(cover.consent, who, asked.id).status for who in (team.ana, world.admin)] == [403, 403]
    people.change_person(SET_UP, world.admin.who, groups=["legal"])
    assert team.name(team.cy, absent=fresh(world.admin), consent=False).awaiting_consent == []


def test_consent_does_not_reach_a_group_that_is_joined_later(world, team):
    team.rule('[[policies]]\nreviewers = "legal"')
    team.name(team.cy)
    people.change_person(SET_UP, team.ana.who, groups=["finance", "legal"])
    assert refused(world.decide, world.submit("mail", mail()), by=team.cy).status == 403


@pytest.mark.parametrize("colleague", ["bo", "cy"])
@pytest.mark.parametrize("absent_first", [True, False])
def test_the_pair_holds_one_vote(world, team, colleague, absent_first):
    team.rule(TWO)
    team.name(getattr(team, colleague))
    first, second = [team.ana, getattr(team, colleague)][:: 1 if absent_first else -1]
    operation = world.decide(world.submit("mail", mail()), by=first)
    assert refused(world.decide, operation, by=second).code == "one_vote"
    assert listed(signed_in(second)) == []
    world.reaches(world.decide(operation, by=team.dee), "sent")


def test_a_vote_from_before_the_cover_takes_nobodys_own_away(world, team):
    team.rule(TWO)
    operation = world.decide(world.submit("mail", mail()), by=team.ana)
    team.name(team.bo)
    approved = world.decide(operation, by=team.bo)
    assert (approved.state, approved.decided_for) == ("approved", None)


def test_one_who_covers_for_two_counts_once(world, team):
    team.rule(TWO)
    team.name(team.cy)
    team.name(team.cy, absent=team.bo)
    operation = world.submit("mail", mail())
    assert [world.decide(operation, by=team.cy).state for _ in range(2)] == ["pending", "pending"]


def test_nobody_meets_one_rule_for_themselves_and_another_for_the_absent_one(world, team):
    unsure = 'when = { field = "missing", over = 1 }\n'
    team.rule(FINANCE + unsure, '[[policies]]\nreviewers = "legal"')
    people.change_person(SET_UP, team.cy.who, groups=["legal"])
    team.name(team.cy)
    operation = world.submit("mail", mail())
    assert [world.decide(operation, by=team.cy).state for _ in range(2)] == ["pending", "pending"]


@pytest.mark.parametrize("requester", ["ana", "cy"])
def test_the_requester_stays_excluded(world, team, requester):
    team.name(team.cy)
    operation = world.submit("mail", mail(), requested_by=f"{requester}@example.test")
    assert refused(world.decide, operation, by=team.cy).status == 403


def test_cover_is_not_passed_on(world, team):
    team.name(team.cy)
    team.name(team.eli, absent=fresh(team.cy))
    operation = world.submit("mail", mail())
    assert refused(world.decide, operation, by=team.eli).status == 403
    assert signed_in(team.eli).get(url(operation)).status_code == 404


def test_an_owner_can_be_covered(world, team):
    team.rule("[[policies]]\nowner_decides = true")
    people.set_owner(SET_UP, world.agent.who, team.ana.who)
    asked = team.name(team.bo, consent=False)
    assert asked.awaiting_consent_in_words == "the agent reporter"
    cover.consent(world.admin, asked.id)
    world.reaches(world.decide(world.submit("mail", mail()), by=team.bo), "sent")


def test_it_starts_and_ends_by_itself_and_its_votes_stand(world, team):
    made = team.name(team.cy, starts_at=in_days(1))
    first, second = (world.submit("mail", mail(subject)) for subject in "ab")
    assert refused(world.decide, first, by=team.cy).status == 403
    world.tamper(made, starts_at=in_days(-1))
    world.decide(first, by=team.cy)
    world.tamper(made, ends_at=timezone.now())
    assert refused(world.decide, second, by=team.cy).status == 403
    world.reaches(first, "sent")


def test_the_absent_one_does_not_count_again_on_their_return(world, team):
    team.rule(TWO)
    made = team.name(team.cy)
    operation = world.decide(world.submit("mail", mail()), by=team.cy)
    cover.end(team.ana, made.id)
    assert refused(world.decide, operation, by=team.ana).code == "one_vote"
    assert "cy@example.test for ana@example.test has voted" in words_of(signed_in(team.ana).get(url(operation)))


@pytest.mark.parametrize(
    ("who", "change"), [("ana", {"groups": []}), ("ana", {"is_active": False}), ("cy", {"role": "auditor"})]
)
def test_a_vote_is_withdrawn_with_the_right_behind_it(world, team, who, change):
    team.name(team.cy)
    operation = world.decide(world.submit("mail", mail()), by=team.cy)
    people.change_person(SET_UP, getattr(team, who).who, **change)
    assert (world.get(operation).state, world.get(operation).approvals) == ("pending", [])


def test_the_gate_checks_the_absent_one_too(world, team, mailbox):
    team.name(team.cy)
    operation = world.decide(world.submit("mail", mail()), by=team.cy)
    world.tamper(team.ana.who, groups=[])
    world.reaches(operation, "pending")
    assert mailbox.mails == []


@pytest.mark.parametrize(("decision", "said"), [("approve", "approved version 1"), ("reject", "rejected it")])
def test_the_record_says_who_decided_for_whom(world, team, decision, said):
    team.name(team.cy)
    operation, browser = world.submit("mail", mail()), signed_in(team.cy)
    assert "You decide for ana@example.test" in words_of(browser.get(url(operation)))
    press(browser, operation, decision)
    assert f"cy@example.test {said} for ana@example.test" in words_of(browser.get(url(operation)))
    assert operation.events.latest("seq").facts["on_behalf_of"] == "ana@example.test"
    assert list(audit.verify()) == []
    world.tamper(Decision.objects.get(), cover=None)
    assert list(audit.verify()) != []


def test_a_cover_edits_and_approves_what_was_proposed_before_it_began(world, team):
    operation = world.submit("mail", mail())
    team.name(team.cy)
    assert signed_in(team.cy).get(url(operation, "edit/")).context["review"].edit_sends
    assert world.decide(operation, by=fresh(team.cy), payload=mail("Better")).state == "approved"


def test_a_quorum_that_the_pair_cannot_meet_is_pointed_out(world, team):
    team.rule(FINANCE + "quorum = 3")
    team.name(team.bo)
    page = signed_in(team.dee).get(url(world.submit("mail", mail())))
    assert "only 2 can approve. One who is away and their cover hold one vote" in words_of(page)


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"colleague": "ana@example.test"}, "colleague"),
        ({"colleague": "nobody@example.test"}, "colleague"),
        ({"ends_at": "2020-01-01T00:00Z"}, "ends_at"),
        ({"ends_at": "9999-12-31T23:59-12:00"}, "ends_at"),
        ({"ends_at": "2031-01-01T00:00"}, "ends_at"),
        ({"starts_at": "9999-12-31T23:59-12:00"}, "ends_at"),
    ],
)
def test_a_fault_is_named(team, fields, path):
    refusal = refused(cover.arrange, team.ana, {"colleague": "bo@example.test", "ends_at": in_days(7)} | fields)
    assert [fault.path for fault in refusal.faults] == [path]


def test_one_colleague_at_a_time_and_only_for_oneself(team):
    team.name(team.bo)
    assert refused(team.name, team.cy).code == "overlap"
    body = {"absent": "dee@example.test", "colleague": "cy@example.test", "ends_at": in_days(7)}
    assert refused(cover.arrange, team.cy, body).status == 403


def test_the_page_takes_days_in_the_browsers_zone_and_an_admin_consents_there(world, team):
    first, last = (in_days(days).date() for days in (3, 5))
    form = {"do": "arrange", "colleague": "cy@example.test", "first_day": first, "last_day": last, "zone": "Asia/Seoul"}
    for _ in range(2):
        page = signed_in(team.ana).post("/cover/", form, follow=True)
    made = Cover.objects.get()
    assert f"{made.ends_at:%F %R}" == f"{last} 15:00"
    assert "waits for an admin's consent" in words_of(page)
    admin = signed_in(world.admin)
    assert "would decide for finance" in words_of(admin.get("/console/"))
    admin.post("/cover/", {"do": "consent", "cover": made.id})
    assert Event.objects.get(kind="cover.consented").facts["groups"] == ["finance"]


def test_through_the_api(world, team, client):
    def call(caller, path, body):
        headers = {"Authorization": f"Bearer {world.token(caller)}"}
        return client.post(f"/api/v1{path}", body, "application/json", headers=headers).json()

    made = call(team.ana, "/covers", {"colleague": "cy@example.test", "ends_at": in_days(7).isoformat()})
    assert made["awaiting_consent"] == ["finance"]
    call(world.admin, f"/covers/{made['id']}/consent", {})
    path = f"/operations/{world.submit('mail', mail()).id}/decision"
    decided = call(team.cy, path, {"version": 1, "decision": "approve"})
    assert decided["decided_for"] == {"cy@example.test": "ana@example.test"}
    call(team.cy, f"/covers/{made['id']}/end", {})
    assert not Cover.objects.unended().exists()


def test_notices_ask_for_consent_and_then_go_to_the_colleague_instead(world, team, mailbox, later):
    team.rule(FINANCE, notices(mailbox))
    made = team.name(team.cy, consent=False)
    told = later(60)
    assert told.keys() == {"ana", "cy", "mira"}
    assert "To decide for finance, they need an admin's consent" in told["mira"].text
    cover.consent(world.admin, made.id)
    later(3600)
    world.submit("mail", mail())
    told = later(7200)
    assert told.keys() == {"bo", "cy", "dee"}
    assert "WAITING FOR YOUR REVIEW" in told["cy"].text


def test_in_slack(office):
    office.configure(TWO)
    ana, dee = (office.colleague(name, groups=["finance"]) for name in ("ana", "dee"))
    cy = office.colleague("cy")
    body = {"absent": "ana@example.test", "colleague": "cy@example.test", "ends_at": in_days(7)}
    cover.arrange(office.world.admin, body)
    operation, card = office.propose()
    cy.press(card, "Approve")
    office.sync()
    assert "Approved by cy@example.test for ana@example.test" in card.words
    ana.press(card, "Approve")
    assert "hold one vote" in ana.whispers[-1].words
    dee.press(card, "Approve")
    office.world.reaches(operation, "sent")
    office.sync()
    assert "Approved by cy@example.test for ana@example.test, dee@example.test" in card.words
