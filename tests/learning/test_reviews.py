"""GET /api/v1/reviews, and the exports."""

import json
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.utils import timezone

from approvals import retention
from approvals.learning import examples
from sendoff.api import reviews as api
from sendoff.mcp import tools
from tests.helpers import mail, post
from tests.web.conftest import TOKEN, signed_in
from tests.world import SET_UP

pytestmark = pytest.mark.database


@pytest.fixture
def get(world, channels, client):
    def get(path="/api/v1/reviews", token=None, **query):
        return client.get(path, query, headers={"Authorization": f"Bearer {token or world.token(world.agent)}"})

    return get


def outcomes(response):
    return [item["outcome"] for item in response.json()["items"]]


def test_each_has_the_pair_and_the_comments(history, get):
    items = get().json()["items"]
    assert [(item["outcome"], item["id"]) for item in items] == [(k, str(op.id)) for k, op in reversed(history.items())]
    assert {item["proposed"]["text"] for item in items} == {"Pay now."}
    approved = [item["approved"] and item["approved"]["text"] for item in items]
    assert approved == [None, "Pay by Friday.", "Pay soon.", "Pay now."]
    comments = [[each["comment"] for each in item["comments"]] for item in items]
    assert comments == [["Wrong customer."], ["Add the date."], ["Too blunt."], []]


def test_the_agents_own_revision_and_a_new_time_are_no_edit(world, get):
    revised = world.revise(world.submit("mail", mail("Draft")), mail("Final"))
    world.decide(world.decide(revised, "edit", send_at=(timezone.now() + timedelta(days=1)).isoformat()))
    [item] = get().json()["items"]
    assert (item["outcome"], item["proposed"]["subject"]) == ("approved", "Final")


def test_a_denial_a_revoked_approval_and_a_question_are_no_review(world, channels, get):
    world.configure(*channels, '[channels.ask]\nadapter = "question"', '[[policies]]\nchannel = "crm"\ndeny = true')
    world.submit("crm", post())
    world.decide(world.approved("mail", mail()), "revoke")
    world.decide(world.submit("ask", {"text": "Which?", "choices": ["a", "b"]}), "reject")
    assert outcomes(get()) == []


def test_an_agent_gets_only_its_own_on_its_tokens_channels(world, history, get):
    other = world.token(world.add_agent("other"))
    limited = world.token(world.agent, "crm")
    assert [outcomes(get(token=token)) for token in (other, limited)] == [[], []]
    assert [get(token=other, agent="reporter").status_code, get(token=limited, channel="mail").status_code] == [403] * 2


def test_secrets_are_masked_whoever_typed_them(world, get):
    operation = world.submit("crm", post(json={"password": "hunter2-of-the-agent"}), title=TOKEN)
    edited = world.decide(operation, "edit", payload=post(json={"note": TOKEN}))
    world.decide(edited, comment=f"Use {TOKEN}")
    response = get()
    assert outcomes(response) == ["edited"]
    assert TOKEN not in response.text and "hunter2" not in response.text


def test_purged_content_stays_purged(world, history, get):
    world.run_jobs()
    retention.purge([history["edited"].id, history["rejected"].id], SET_UP)
    assert outcomes(get()) == ["sent_back", "approved"]
    page = signed_in(world.admin).get("/console/learning/reporter/mail/")
    assert [words for words in ("soon", "Too blunt", "Wrong customer", "Add the date") if words in page.text] == [
        "Add the date"
    ]


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("wanted", ["", "edited,sent_back", "approved"])
def test_paging_loses_and_repeats_nothing(world, history, get, monkeypatch, indexed, wanted):
    monkeypatch.setattr(examples, "BATCH", 2)
    monkeypatch.setattr(examples, "FROM_LEDGER", 0)
    if indexed:
        world.run_jobs()
    token, found, cursor = world.token(world.agent), [], ""
    monkeypatch.setattr(examples.jobs, "is_behind", lambda: not indexed)
    while cursor is not None:
        response = get(token=token, limit=1, outcome=wanted, cursor=cursor)
        found, cursor = found + outcomes(response), response.json()["next"]
    assert found == [outcome for outcome in reversed(history) if not wanted or outcome in wanted]


@pytest.mark.parametrize("query", [{"limit": 0}, {"outcome": "fine"}, {"cursor": "x"}, {"channel": "a\0"}])
def test_a_faulty_query_is_named(get, query):
    response = get(**query)
    assert (response.status_code, [error["path"] for error in response.json()["errors"]]) == (422, list(query))


def test_the_exports_hold_the_same_items(world, history, get, monkeypatch):
    monkeypatch.setattr(api, "EXPORTED_AT_ONCE", 3)
    first = get("/api/v1/reviews.jsonl")
    by_api = first.text + get(first["Link"].partition(">")[0].lstrip("<")).text
    by_page = signed_in(world.admin).get("/console/learning/reporter/mail/?format=jsonl").getvalue().decode()
    call_command("reviews", "reporter", stdout=(by_command := StringIO()))
    for text in (by_api, by_page, by_command.getvalue()):
        assert [json.loads(line) for line in text.splitlines()] == get().json()["items"]


def test_the_tool_takes_outcomes_as_a_model_gives_them_and_leaves_large_payloads_out(world, history):
    world.decide(world.submit("mail", mail(text="word " * 5000)), "reject")
    found = tools.list_reviews(world.agent, {"outcome": ["Edited", "rejected"], "limit": "3"})["items"]
    assert [(item["outcome"], "proposed" in item) for item in found] == [
        ("rejected", False),
        ("rejected", True),
        ("edited", True),
    ]
