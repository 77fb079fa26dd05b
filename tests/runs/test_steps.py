from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from django.db import connection

from approvals import runs
from approvals.actions.runs import record_step
from ledger.models import Run, Step
from tests.runs.conftest import TOOLS

pytestmark = pytest.mark.database

RUN = "weekly/2027-W01 ?&# 주간"


@pytest.fixture
def record(api):
    return lambda name, **fields: api("/runs/steps", {"run": RUN, "name": name} | fields)


@pytest.fixture
def start(api):
    return lambda name, **fields: api("/runs/steps/start", {"run": RUN, "name": name} | fields)


@pytest.fixture
def summary(api):
    return lambda **options: api("/runs/summary", run=RUN, **options).json()


def propose(world, name="refund", **fields):
    return world.submit("tools", {"tool": name}, **{"run": RUN} | fields)


def test_the_first_record_of_a_finished_step_wins(start, record):
    assert start("save").json() == {"step": None}
    record("save", output={"file": "a"})
    assert record("save", output={"file": "b"}).json()["output"] == {"file": "a"}
    assert record("save", outcome="failed").json()["outcome"] == "done"
    assert start("save").json()["step"]["output"] == {"file": "a"}


def test_an_output_keeps_its_numbers_its_order_and_its_strings(api, start):
    output = '{"z":9007199254740993,"a":0.10000000000000000001,"text":"[1]"}'
    api("/runs/steps", f'{{"run":"{RUN}","name":"read","output":{output}}}')
    assert output.encode() in start("read").content


@pytest.mark.parametrize("outcome", ["unavailable", "failed"])
def test_an_unfinished_step_runs_again_and_its_warning_goes(outcome, start, record, summary):
    record("read", outcome=outcome)
    assert start("read").json() == {"step": None}
    assert summary()["degraded"]
    record("read", output=[1])
    assert (summary()["degraded"], summary()["warnings"]) == (False, [])


def test_what_was_proposed_without_a_source_keeps_a_warning_when_the_source_returns(world, api, record):
    record("crm", outcome="unavailable", warning="Timed out.")
    operation = propose(world)
    [warning] = api(f"/operations/{operation.id}").json()["warnings"]
    assert '"crm" could not reach its source' in warning and "Timed out." in warning
    record("crm", outcome="unavailable")
    record("crm", output=[1])
    [warning] = api(f"/operations/{operation.id}").json()["warnings"]
    assert "may lack its result" in warning


def test_a_purged_step_neither_runs_again_nor_passes_for_null(start, record):
    record("save", output="file-1")
    Step.objects.update(output="")
    assert start("save").json()["code"] == record("save").json()["code"] == "purged"
    assert start("save").status_code == 410


def test_nothing_found_and_source_unavailable_never_read_alike(record, summary):
    record("tickets", outcome="empty", output=[])
    empty = summary()
    assert not empty["degraded"] and 'found nothing (the source answered): "tickets"' in empty["sentence"]
    record("orders", outcome="unavailable")
    both = summary()
    assert both["degraded"] and 'source unavailable (what it holds is not known): "orders"' in both["sentence"]
    assert [(step["name"], step["outcome"]) for step in both["steps"]] == [
        ("tickets", "empty"),
        ("orders", "unavailable"),
    ]


def test_a_rejection_does_not_degrade_a_run_but_an_unknown_send_does(world, api, summary):
    world.decide(propose(world, "first"), "reject")
    assert not summary()["degraded"] and "1 rejected" in summary()["sentence"]
    second, nonce = world.decide(propose(world, "second")), {"nonce": "n" * 8}
    api(f"/operations/{second.id}/claim", nonce | {"version": 1})
    api(f"/operations/{second.id}/outcome", nonce | {"outcome": "unknown"})
    assert summary()["degraded"] and "1 may or may not have been delivered" in summary()["sentence"]
    assert [line["state"] for line in summary()["operations"]] == ["rejected", "unknown"]


def test_every_try_is_paid_for_once(record, summary):
    for nonce in ("first", "first", "second"):
        record("ask", outcome="failed", cost=0.25, nonce=nonce)
    record("tiny", cost=1e-9)
    assert summary()["cost"] == 0.500001


def test_at_the_cap_no_step_starts_and_nothing_is_sent_but_finished_steps_replay(world, api, start, record, summary):
    world.configure("[runs]\nmax_cost = 1", TOOLS)
    record("draft", output="text", cost=0.6)
    assert start("cheap", cost=0.4).status_code == 200
    assert start("dear", cost=0.5).json()["code"] == "cap_reached"
    record("cheap", cost=0.4)
    assert start("free").status_code == 409
    assert start("draft").json()["step"]["output"] == "text"
    assert summary()["degraded"] and "spent 1 of its cap of 1 USD" in summary()["sentence"]
    claim = api(f"/operations/{world.decide(propose(world)).id}/claim", {"nonce": "n" * 8, "version": 1})
    assert claim.json()["operation"]["state"] == "failed"


def test_costs_beyond_the_column_do_not_break_the_run(record, summary):
    assert [record(name, cost=999_999_999.9999999).status_code for name in "ab"] == [200, 200]
    assert summary()["cost"] == 999_999_999


@pytest.mark.parametrize(
    ("fields", "path"),
    [({"cost": -1}, "cost"), ({"outcome": "ok"}, "outcome"), ({"output": "\0"}, "output"), ({"run": ""}, "run")],
)
def test_a_bad_record_names_its_fault_and_stores_nothing(record, fields, path):
    assert [fault["path"] for fault in record("read", **fields).json()["errors"]] == [path]
    assert not Step.objects.exists()


def test_a_run_is_its_agents_and_admins_read_it_masked(world, api, record, summary):
    record("read", outcome="failed", warning="Refused Authorization: Bearer abcdef0123456789abcdef0123456789")
    other = world.add_agent("other")
    assert summary(token=world.token(other))["status"] == 404
    assert summary(token=world.token(other), agent="reporter")["status"] == 404
    assert api("/runs/steps/start", {"run": RUN, "name": "read"}, world.token(world.admin)).status_code == 403
    assert summary(token=world.token(world.add_person("joon")), agent="reporter")["status"] == 403
    assert summary(token=world.token(world.admin))["status"] == 422
    seen = summary(token=world.token(world.admin), agent="reporter")
    assert seen["degraded"] and "abcdef0123456789abcdef" not in str(seen)
    propose(world, by=other)
    assert summary()["operations"] == []


def test_a_token_sees_only_the_operations_of_its_channels(world, summary):
    world.configure(TOOLS, TOOLS.replace("tools", "more"))
    propose(world)
    assert summary(token=world.token(world.agent, "more"))["operation_counts"] == {}


def test_the_summary_of_a_huge_run_is_bounded_and_keeps_the_trouble(world, record, django_assert_max_num_queries):
    record("first")
    run = Run.objects.get()
    Step.objects.bulk_create(Step(run=run, name=f"row {n}", outcome="empty") for n in range(3000))
    record("last", outcome="unavailable", warning="x" * 2000)
    with django_assert_max_num_queries(6):
        found = runs.summary(run)
    assert (len(found.steps), found.steps[-1].name, found.truncated) == (runs.LISTED, "last", True)
    assert found.step_counts == {"done": 1, "empty": 3000, "unavailable": 1}
    assert len(found.sentence) < 1000


def test_records_that_race_agree_on_one_output(transactional_db, world):
    def race(number):
        try:
            return record_step(world.agent, {"run": RUN, "name": "save", "output": number, "cost": 1}).output
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(8)))) == 1
    assert Run.objects.get().cost == Decimal(8)
