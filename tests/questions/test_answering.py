"""An answer is recorded like a decision, and approves nothing."""

import json
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync

from approvals import actions, audit, retention
from approvals.actions import people, perform
from approvals.models import Decision
from ledger.models import Event
from ledger.transitions import restoring, transact
from sendoff.api.endpoints import present
from sendoff.mcp.tools import TOOLS
from tests.helpers import mail, smtp_channel
from tests.questions.samples import ASK, CARRIER, RETURN, TWO_PEOPLE
from tests.world import SET_UP, refused
from workflows.language import parsing, validation

pytestmark = pytest.mark.database


@pytest.fixture
def question(world, mailbox):
    world.configure(ASK, smtp_channel(mailbox))
    return world.submit("ask", CARRIER)


@pytest.fixture
def answered(world, question):
    return world.decide(question, "answer", answer="courier", comment="It is urgent.")


def view(world, operation):
    return present([world.get(operation)], masked=False)[0]


def faults():
    return " ".join(map(str, audit.verify()))


def test_the_agent_gets_the_answer(world, answered):
    expected = {"state": "answered", "final": True, "answer": "courier", "answered_by": ["mira@example.test"]}
    assert expected.items() <= view(world, answered).items()


def test_an_answer_is_no_approval(world, answered):
    world.settle()
    assert {"approvals": [], "attempts": 0, "claimable": False}.items() <= view(world, answered).items()


def test_numbers_keep_their_spelling_through_the_api(world, question, client):
    asked = world.submit("ask", RETURN)
    body = '{"version": 1, "decision": "answer", "answer": {"order": "A-1042", "amount": 19.90, "opened": false}}'
    headers = {"Authorization": f"Bearer {world.token(world.admin)}"}
    reply = client.post(f"/api/v1/operations/{asked.id}/decision", body, "application/json", headers=headers)
    assert '"answer":{"order":"A-1042","amount":19.90,"opened":false}' in reply.text


def test_no_is_an_answer(world, question):
    asked = world.submit("ask", {"text": "Is it fragile?", "schema": {"type": "boolean"}})
    assert view(world, world.decide(asked, "answer", answer=False))["answer"] is False


@pytest.mark.parametrize(
    ("decision", "fields"),
    [
        ("answer", {"answer": "banana"}),
        ("answer", {}),
        ("approve", {}),
        ("approve", {"answer": "post"}),
        ("reject", {"answer": "post"}),
        ("edit", {"payload": CARRIER | {"text": "Which one?"}}),
    ],
)
def test_what_does_not_fit_changes_nothing(world, question, decision, fields):
    assert refused(world.decide, question, decision, **fields).status == 422
    assert world.kinds(question) == ["operation.submitted"]


def test_only_a_question_is_answered(world, question):
    assert refused(world.decide, world.submit("mail", mail()), "answer", answer="yes").status == 422


def test_the_first_answer_stands(world, answered):
    late = refused(world.decide, answered, "answer", world.add_person("joon"), answer="post")
    assert "already been answered by mira@example.test" in late.message


def test_an_answer_is_for_the_version_that_was_seen(world, question):
    world.revise(question, CARRIER | {"text": "Which carrier must we avoid?"})
    assert refused(world.decide, question, "answer", answer="post").code == "stale"


def test_an_expired_question_takes_no_answer(world, question):
    world.overdue(question, "expires_at")
    assert refused(world.decide, question, "answer", answer="post").code == "too_late"


def test_only_those_whom_the_policy_names_answer(world):
    world.configure(ASK, '[[policies]]\nreviewers = "shipping"')
    asked = world.submit("ask", CARRIER)
    for caller in (world.agent, world.admin, world.add_person("joon")):
        assert refused(world.decide, asked, "answer", caller, answer="post").status == 403


def test_a_quorum_must_give_the_same_answer(world):
    world.configure(ASK, TWO_PEOPLE)
    asked, joon = world.submit("ask", CARRIER), world.add_person("joon")
    for caller, answer in ((world.admin, "post"), (world.admin, "post"), (joon, "courier")):
        assert view(world, world.decide(asked, "answer", caller, answer=answer))["answer"] is None
    done = view(world, world.decide(asked, "answer", answer="courier"))
    assert (done["answer"], done["answered_by"]) == ("courier", ["joon@example.test", "mira@example.test"])
    assert faults() == ""


def test_the_answer_of_somebody_who_has_left_does_not_count(world):
    world.configure(ASK, TWO_PEOPLE)
    asked, joon = world.submit("ask", CARRIER), world.add_person("joon")
    world.decide(asked, "answer", joon, answer="post")
    people.change_person(SET_UP, joon.who, is_active=False)
    assert world.decide(asked, "answer", answer="post").state == "pending"


def test_an_answer_does_not_count_once_the_channel_sends(world, receiver):
    world.configure(ASK, TWO_PEOPLE)
    asked = world.decide(world.submit("ask", CARRIER), "answer", answer="post")
    world.configure('[channels.ask]\nadapter = "agent"')
    assert refused(world.decide, asked, "approve").status == 422
    assert refused(world.decide, asked, "answer", answer="post").code == "stale"


def test_approving_many_leaves_a_question_out(world, question):
    bodies = [{"id": each.id, "version": 1, "decision": "approve"} for each in (question, world.submit("mail", mail()))]
    assert [type(answer) for answer in actions.decide_many(world.admin, bodies)] == [actions.Refusal, actions.Done]


def test_nothing_goes_after_a_question(world, answered):
    assert "after: is a question" in refused(world.submit, "mail", mail(), after=answered.id).message


def test_a_question_waits_for_nothing(world, question):
    earlier = world.submit("mail", mail())
    for fields in ({"after": earlier.id}, {"send_at": earlier.expires_at.isoformat()}):
        assert "does not apply to a question" in refused(world.submit, "ask", RETURN, **fields).message


def test_an_answer_cannot_be_claimed_or_resent(world, answered):
    assert refused(perform.claim, world.agent, answered.id, {"nonce": "12345678", "version": 1}).status == 409
    for resolution in ("resend", "delivered"):
        assert refused(world.resolve, answered, resolution).status == 409


def test_after_a_restore_it_cannot_be_settled_as_sent(world, question):
    transact(lambda change: restoring.cast_doubt(change, change.operation(question.id), SET_UP))
    assert refused(world.resolve, question, "delivered").status == 409
    assert world.decide(question, "answer", answer="post").state == "answered"


def test_a_workflow_cannot_send_on_it(question):
    nodes = [
        {"id": "go", "type": "trigger"},
        {"id": "q", "type": "send", "config": {"channel": "ask", "payload": CARRIER}},
    ]
    graph = parsing.read({"nodes": nodes, "edges": [{"source": "go", "target": "q"}]})
    assert "on which Sendoff delivers" in str(validation.errors_in(graph))


def test_its_channel_takes_no_setting_of_delivery(world):
    with pytest.raises(Exception, match="no fallback, undo or rate"):
        world.configure(ASK + "undo = 30")


def test_the_trail_seals_the_answer_without_holding_it(world, answered):
    event = Event.objects.get(operation=answered, kind="operation.answered")
    assert event.facts["said"] == "answer"
    assert "courier" not in event.data
    assert faults() == ""


def test_an_altered_answer_is_found(world, answered):
    world.tamper(Decision.objects.get(), answer='"post"')
    assert "its answer was altered" in faults()
    world.tamper(answered, answer='"post"')
    assert "its row was altered" in faults()


def test_an_altered_question_takes_no_answer(world, question):
    world.tamper(question.versions.get(), payload=json.dumps(CARRIER | {"text": "Which to avoid?"}))
    assert refused(world.decide, question, "answer", answer="post").code == "altered"


def test_a_purge_removes_the_answer(world, question):
    answered = world.decide(question, "answer", answer="courier")
    assert retention.purge_some_operations(answered.updated_at, SET_UP) == 1
    assert view(world, answered)["answer"] is None
    assert (world.get(answered).answer, Decision.objects.get().answer) == ("", None)
    assert faults() == ""


def call(world, tool, arguments):
    return async_to_sync(TOOLS[tool].call)(world.agent, arguments)


def test_a_model_asks_through_mcp(world, question):
    asked = call(
        world, "ask_question", {"text": "How much?", "choices": [], "schema": '{"type": "number"}', "key": "k"}
    )
    actions.decide(world.admin, asked["id"], {"version": 1, "decision": "answer", "answer": Decimal("19.90")})
    assert call(world, "get_operation", {"id": str(asked["id"]), "wait": 5})["answer"] == Decimal("19.90")
    assert call(world, "ask_question", {"text": "How much?", "schema": {"type": "number"}, "key": "k"})["final"]


def test_the_mcp_tool_asks_on_no_other_kind_of_channel(world, mailbox):
    world.configure(smtp_channel(mailbox))
    assert refused(call, world, "ask_question", CARRIER | {"channel": "mail"}).code == "no_channel"
