"""Which changes need a second admin, and which approvals a change voids."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.actions import configure, invitations, people
from approvals.config import config
from approvals.configuration import voiding
from approvals.configuration.models import Proposal, TypedSecret
from approvals.models import Person
from approvals.policies import changes
from approvals.policies.rules import PoliciesConfig
from tests.helpers import http_channel, post
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database

TOOLS = {"adapter": "mcp", "url": "https://tools.example.test", "reads": ["get"], "tools": ["get", "put"]}
API = {"adapter": "http", "base_url": "https://api.example.test", "idempotency": {"retention": 60}, "undo": 5}
SLACK = {"bot_token": "xoxb-8c41e07b", "signing_secret": "signs-90ab33cd", "team_id": "T1", "channel": "C0123456789"}
BIG = {"channel": "x", "when": {"field": "json.amount", "over": 100}, "reviewers": "finance", "quorum": 2}


@pytest.fixture
def second(world):
    return world.add_person("joon", "admin")


@pytest.mark.parametrize(
    ("part", "table", "edit", "loosens"),
    [
        ("channels.x", TOOLS, {"reads": ["get", "put"]}, True),
        ("channels.x", TOOLS, {"reads": []}, False),
        ("channels.x", TOOLS, {"tools": None}, True),
        ("channels.x", TOOLS, {"tools": ["get"]}, False),
        ("channels.x", TOOLS, {"not_applied": ["put"]}, True),
        ("channels.x", TOOLS, {"url": "https://other.example.test"}, True),
        ("channels.x", API, {"idempotency": {"retention": 600}}, True),
        ("channels.x", API, {"idempotency": None}, False),
        ("channels.x", API, {"lookup": {"path": "/requests/{id}", "absent_after": 0}}, True),
        ("channels.x", API, {"not_applied": [429, 500]}, True),
        ("channels.x", API, {"summary": "Nothing much"}, True),
        ("channels.x", API, {"proxy": "http://proxy.example.test:3128"}, True),
        ("channels.x", API, {"headers": {"X-Account": "another-one"}}, True),
        ("channels.x", API, {"undo": None}, True),
        ("channels.x", API, {"undo": 60, "retry": {"timeout": 5}, "concurrency": 1}, False),
        ("channels.x", API, {"rate": {"count": 1, "per": 60}}, False),
        ("channels.x", API | {"rate": {"count": 1, "per": 60}}, {"rate": {"count": 1, "per": 6}}, True),
        ("slack", SLACK, {"bot_token": "xoxb-77aa99bb11"}, False),
        ("slack", SLACK, {"signing_secret": "signs-77aa99bb11"}, True),
        ("slack", SLACK, {"channel": "C9876543210"}, True),
    ],
)
def test_a_setting_needs_review_unless_it_is_known_to_be_safe(world, change, part, table, edit, loosens):
    change({part: table})
    edited = {key: value for key, value in (configure.current().layers.get(part) | edit).items() if value is not None}
    planned = configure.plan(world.admin, {part: edited})
    assert (planned.faults, bool(planned.loosens)) == ([], loosens)


@pytest.mark.parametrize(
    ("rules", "loosens"),
    [
        ([], True),
        ([BIG | {"quorum": 1}], True),
        ([BIG | {"reviewers": "sales"}], True),
        ([BIG | {"escalate": {"after": 60, "to": "managers"}}], True),
        ([BIG | {"when": {"field": "json.amount", "over": 500}}], True),
        ([BIG | {"expires_in": 10**7}], True),
        ([BIG | {"slack_channel": "C0123456789"}], True),
        ([{"channel": "x"}, BIG], True),
        ([BIG | {"quorum": 3, "name": "Big", "exclude_requester": True}], False),
        ([BIG | {"when": {"field": "json.amount", "over": Decimal("50.5")}}], False),
        ([{"agent": "rogue", "deny": True}, BIG], False),
        ([{"channel": "y", "quorum": 2}, BIG], False),
        ([BIG, {"quorum": 2}], False),
    ],
)
def test_rules_need_review_unless_they_are_no_looser(world, change, rules, loosens):
    change({"channels.x": API, "channels.y": API, "policies": [BIG]})
    assert bool(configure.plan(world.admin, {"policies": rules}).loosens) == loosens


RULES = st.lists(
    st.fixed_dictionaries(
        {"quorum": st.integers(1, 2)},
        optional={
            "agent": st.sampled_from([["a"], ["b"], ["a", "b"]]),
            "when": st.sampled_from([{"field": "arguments.n", "over": 1}, {"field": "arguments.n", "over": 5}]),
            "reviewers": st.sampled_from(["finance", "sales"]),
            "deny": st.booleans(),
        },
    ),
    max_size=3,
)


@settings(max_examples=300)
@given(RULES, RULES, st.integers(0, 3), st.integers(0, 3))
def test_rules_that_are_no_looser_never_ask_for_less(old, inserted, start, end):
    before, after = (PoliciesConfig(policies=rules) for rules in (old, [*old[:start], *inserted, *old[end:]]))
    if changes.first_loosened(before.policies, after.policies):
        return
    tools = type(config()).model_validate({"channels": {"tools": {"adapter": "agent"}}})
    tools._home = config().home
    channel = tools.routes["tools"]
    for agent in "abc":
        for amount in (0, 3, 9, "unreadable"):
            payload = channel.adapter.accept({"tool": "pay", "arguments": {"n": amount}})
            was, now = (rules.policy_for(channel, agent, "", payload) for rules in (before, after))
            is_implied = all(any(changes.implies(need, other) for need in now.needs) for other in was.needs)
            assert now.denial or (is_implied and not was.denial)


class TestASecondAdmin:
    def test_a_new_channel_waits_for_them(self, change, second, crm):
        proposal = change({"channels.crm": crm})
        assert not config().channels
        configure.approve(second, proposal.id)
        assert (list(config().channels), configure.current().approved_by) == (["crm"], second.actor)

    def test_its_secret_outlasts_other_changes(self, change, second, crm):
        proposal = change({"channels.crm": crm})
        change({"policies": [{"quorum": 2}]})
        configure.approve(second, proposal.id)
        assert (list(config().channels), config().unusable) == (["crm"], {})

    def test_nobody_approves_their_own(self, world, change, second, crm):
        assert refused(configure.approve, world.admin, change({"channels.crm": crm}).id).status == 403

    def test_a_refusal_is_final_and_forgets_the_secret(self, change, second, crm):
        proposal = change({"channels.crm": crm})
        configure.refuse(second, proposal.id, "Not ours.")
        assert (refused(configure.approve, second, proposal.id).code, TypedSecret.objects.count()) == ("too_late", 0)

    def test_a_proposal_does_not_undo_a_later_change(self, change, second):
        change({"policies": [{"quorum": 2}]})
        proposal = change({"policies": None})
        change({"policies": [{"quorum": 3}]})
        assert refused(configure.approve, second, proposal.id).code == "stale"

    def test_a_looser_rollback_waits(self, world, change, second):
        before = configure.current()
        change({"policies": [{"quorum": 2}]})
        assert isinstance(configure.save(world.admin, configure.plan_return(world.admin, before.number)), Proposal)

    @pytest.mark.parametrize("fields", [{"role": "reviewer"}, {"is_active": False}])
    def test_removing_them_waits(self, world, second, fields):
        assert people.change_person(world.admin.actor, second.who, **fields).is_admin
        configure.approve(second, configure.open_proposals().get().id)
        assert not Person.objects.get(pk=second.who.pk).is_admin

    def test_the_command_line_removes_them_at_once(self, second):
        assert not people.change_person(SET_UP, second.who, is_active=False).is_admin

    def test_a_third_is_not_made_alone(self, world, second):
        assert not people.add_person(world.admin.actor, "hana@example.test", role="admin").is_admin

    @pytest.mark.parametrize("action", [invitations.recover, invitations.invite_again])
    def test_their_account_is_not_taken_over(self, world, second, client, action):
        client.force_login(second.who)
        assert refused(action, world.admin.actor, Person.objects.get(pk=second.who.pk)).code == "other_admin"


class TestOpenApprovals:
    RULE = '[[policies]]\nreviewers = "finance"\n'

    @pytest.fixture
    def finance(self, world):
        return [world.add_person(name, groups=["finance"]) for name in ("joon", "hana")]

    @pytest.fixture
    def rule(self, world, receiver):
        def rule(text):
            world.configure(http_channel(receiver), text)
            world.run_jobs(starters=True)

        return rule

    @pytest.fixture
    def half_approved(self, world, rule, finance):
        rule(self.RULE + "quorum = 2")
        return world.decide(world.submit("crm", post()), by=finance[0])

    @pytest.mark.parametrize(
        "text",
        [
            RULE + 'quorum = 2\nescalate = { after = 60, to = "managers" }',
            RULE + "quorum = 1",
            RULE + "quorum = 2\nexpires_in = 86400",
            "",
        ],
    )
    def test_a_change_that_asks_no_more_neither_voids_nor_completes(self, world, rule, half_approved, finance, text):
        rule(text)
        world.settle()
        now = world.get(half_approved)
        assert (now.state, now.version, now.approvals) == ("pending", 1, ["joon@example.test"])
        world.reaches(world.decide(now, by=finance[1]), "sent")

    @pytest.mark.parametrize("text", [RULE + "quorum = 3", RULE.replace("finance", "sales"), RULE + "deny = true"])
    def test_a_stricter_one_voids(self, world, rule, half_approved, text):
        rule(text)
        assert world.get(half_approved).approvals == []

    def test_an_approval_that_meets_the_stricter_rule_stays(self, world, rule, finance):
        rule("")
        operation = world.decide(world.submit("crm", post()), by=finance[0])
        rule(self.RULE)
        assert world.reaches(operation, "sent").version == 1

    @pytest.mark.parametrize(("quorum", "count"), [(2, 0), (3, 1)])
    def test_it_is_known_beforehand(self, world, half_approved, quorum, count):
        world.submit("crm", post("without votes"))
        planned = configure.plan(world.admin, {"policies": [{"quorum": quorum}]})
        assert voiding.voided_by(planned.config).examples == [half_approved] * count
