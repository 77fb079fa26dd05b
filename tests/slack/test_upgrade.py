"""What release 0.1.0 stored or posted still works."""

import json

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from approvals.config import config
from approvals.models import LoginLink
from approvals.policies.rules import PolicyResult, thaw
from approvals.slack.models import SlackAccount
from tests.helpers import mail

RULES = """
[[policies]]
name = "Large"
slack_channel = "C0002"
quorum = 2
remind_after = 60
[[policies]]
reviewers = "finance"
"""
TERMS = '{"rules_digest":"39b0d8f6ff69d499","rules":["Large"],"needs":[{"quorum":2}],"slack_channel":"C0002"}'


@pytest.mark.database
def test_people_keep_their_slack_users_and_their_links(transactional_db):
    executor = MigrationExecutor(connection)
    latest = executor.loader.graph.leaf_nodes()
    try:
        state = executor.migrate([("slack", "0002_refused_cards"), ("signin", "0002_submissions_and_mail_results")])
        people = state.apps.get_model("approvals", "Person").objects
        ana = people.create(email="ana@example.test", slack_team="T0001", slack_id="UANA")
        people.create(email="joon@example.test", slack_id="UJOON")
        people.create(email="mira@example.test")
        state.apps.get_model("signin", "Link").objects.create(purpose="reset", person=ana, expires_at=timezone.now())
    finally:
        MigrationExecutor(connection).migrate(latest)
    assert set(SlackAccount.objects.values_list("person__email", "team_id", "member_id")) == {
        ("ana@example.test", "T0001", "UANA"),
        ("joon@example.test", "", "UJOON"),
    }
    assert LoginLink.objects.get().person.email == "ana@example.test"


def test_an_unchanged_file_has_the_same_rules_digest(world):
    world.configure(RULES)
    assert config().policies[0].surface_options == {"slack_channel": "C0002"}
    assert config().rules_digest == "39b0d8f6ff69d499"


def test_terms_are_stored_as_before():
    assert thaw(TERMS).freeze() == TERMS


def test_stored_terms_still_choose_the_channel(office, monkeypatch):
    stored = TERMS.replace("39b0d8f6ff69d499", config().rules_digest)
    monkeypatch.setattr(PolicyResult, "freeze", lambda _: stored)
    office.world.submit("mail", mail("Old"))
    office.sync()
    assert office.slack.messages[-1].channel == "C0002"


def press_old_button(office, operation, action, **other):
    value = {"id": str(operation.id), "version": 1, "ballot": 1, "attempts": 0, "digest": operation.digest[:24]}
    label = {"type": "plain_text", "text": "Old"}
    button = {"type": "button", "text": label, "action_id": action, "value": json.dumps(value | other)}
    card = office.slack.add_message("C0001", {"text": "Old", "blocks": [{"type": "actions", "elements": [button]}]})
    office.mira.press(card, "Old")


def test_a_posted_button_still_approves(office):
    operation = office.world.submit("mail", mail())
    press_old_button(office, operation, "approve")
    assert office.state(operation) == "approved"


def test_a_posted_button_still_rejects(office):
    operation = office.world.submit("mail", mail())
    press_old_button(office, operation, "reject")
    office.mira.submit({})
    assert office.state(operation) == "rejected"


@pytest.mark.parametrize("other", [{"ballot": 0}, {"digest": "0" * 24}])
def test_a_posted_button_approves_nothing_else(office, other):
    operation = office.world.submit("mail", mail())
    press_old_button(office, operation, "approve", **other)
    assert office.state(operation) == "pending"


def test_a_posted_button_approves_nothing_that_has_a_warning(office):
    operation = office.world.submit("mail", mail())
    office.world.tamper(operation, warnings=["One source was down."])
    press_old_button(office, operation, "approve")
    assert office.state(operation) == "pending"
