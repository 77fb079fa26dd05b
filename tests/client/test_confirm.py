from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.client.conftest import TOOLS
from tests.helpers import until


def test_one_approval_answers_one_question(sendoff, mira, tag):
    mira.will(comment="Go")
    answer = sendoff.confirm(f"Publish\n{tag}?", {"rate": 0.1})
    assert answer and (answer.decision, answer.notes, answer.operation.state) == ("approve", "Go", "sent")
    again = sendoff.confirm(f"Publish\n{tag}?", {"rate": 0.1}, timeout=0)
    assert not again and again.decision == "pending"
    mira.decides("reject", comment="Once is enough")
    again = sendoff.confirm(f"Publish\n{tag}?", {"rate": 0.1})
    assert not again and (again.decision, again.notes) == ("reject", "Once is enough")


@pytest.mark.parametrize("keys", [(None, None), ("first", "second")])
def test_two_askers_do_not_share_an_approval(sendoff, mira, tag, keys):
    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(sendoff.confirm, tag, key=key and tag + key) for key in keys]
        mira.decides()
        until(lambda: any(asker.done() for asker in askers))
        mira.decides("reject")
        assert sorted(asker.result().decision for asker in askers) == ["approve", "reject"]


def test_with_a_key_a_draft_is_revised_in_place_and_a_rerun_gets_the_same_answer(sendoff, mira, tag):
    mira.will("request_changes", comment="Add Busan")
    answer = sendoff.confirm("Send?", "Seoul", key=tag)
    assert not answer and (answer.decision, answer.notes) == ("revise", "Add Busan")
    assert sendoff.confirm("Send?", "Seoul, Busan", key=tag, timeout=0).decision == "pending"
    mira.decides()
    assert sendoff.confirm("Send?", "Seoul, Busan", key=tag) and sendoff.confirm("Send?", "Seoul, Busan", key=tag)
    assert not sendoff.confirm("Send?", "Seoul", key=tag)
    assert [operation["version"] for operation in mira.operations()] == [2]


def test_without_a_key_a_request_for_changes_does_not_answer_the_next_question(sendoff, mira, tag):
    mira.will("request_changes", comment="Later")
    assert sendoff.confirm(tag).notes == "Later"
    assert sendoff.confirm(tag, timeout=0).decision == "pending"


def test_an_edit_does_not_approve_the_unedited_draft(sendoff, mira, tag):
    mira.will(arguments={"details": "Edited"})
    answer = sendoff.confirm("Send?", "Draft", key=tag)
    assert (answer.decision, answer.details) == ("revise", "Edited")
    assert sendoff.confirm("Send?", answer.details, key=tag, timeout=0)
    mira.will(arguments={"details": "Edited"})
    answer = sendoff.confirm(tag, "Draft", accept_edits=True)
    assert answer and answer.details == "Edited"


def test_its_page_asks_the_question_and_then_says_who_confirmed(world, client):
    world.configure(TOOLS)
    arguments = {"question": "Publish the list?", "details": {"valid_from": "2027-02-01"}}
    operation = world.submit("tools", {"tool": "confirm", "arguments": arguments})
    client.force_login(world.admin.who)
    page = client.get(f"/operations/{operation.id}/").text
    assert "Valid from" in page
    assert "Let the agent run" not in page
    world.decide(operation)
    assert "Confirmed by mira@example.test" in client.get(f"/operations/{operation.id}/").text
