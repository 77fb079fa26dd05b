import pytest

from approvals.actions import controls
from ledger import jobs
from ledger.jobs import consumers, registry, running
from ledger.models import Event, Job

pytestmark = pytest.mark.database


@pytest.fixture(autouse=True)
def only_these_jobs(monkeypatch):
    declared = {}
    monkeypatch.setattr(registry, "_definitions", declared)
    monkeypatch.setattr(running, "definitions", lambda: declared)


def test_many_wishes_are_one_run_and_a_wish_during_it_is_not_lost(world):
    runs = []

    @jobs.job("test")
    def handler(key):
        runs.append(key)
        if len(runs) == 1:
            jobs.enqueue("test", key)

    for delay in (600, 0, 600):
        jobs.enqueue("test", "a", delay=delay)
    world.run_jobs()
    assert (runs, Job.objects.count()) == (["a", "a"], 0)


def test_a_job_that_raises_runs_again_later(world):
    runs = []
    jobs.job("test")(lambda key: runs.append(key) or (1 / (len(runs) - 1) and None))
    jobs.enqueue("test")
    world.run_jobs()
    assert (len(runs), Job.objects.get().failures) == (1, 1)
    world.run_jobs(early=True)
    assert (len(runs), Job.objects.count()) == (2, 0)


def test_a_lost_task_is_queued_again_and_a_doubled_one_runs_once(world):
    runs = []
    jobs.job("test")(lambda key: runs.append(key) or 600)
    jobs.enqueue("test")
    assert [len(running.take_due(jobs.Lane.QUICK)) for _ in range(2)] == [1, 0]
    world.run_jobs(early=True)
    running.run("test", "")
    assert len(runs) == 1


def test_a_follower_gets_an_event_that_commits_out_of_order(world):
    seen = []
    jobs.event_consumer("test", kinds=["test.made"])(lambda events: seen.extend(event.facts["n"] for event in events))
    for n in range(3):
        controls.note("system", "test.made", n=n)
    late = Event.objects.filter(kind="test.made").order_by("id")[1].id
    world.sql("UPDATE ledger_event SET id = -id WHERE id = %s", late)
    world.run_jobs()
    world.sql("UPDATE ledger_event SET id = -id WHERE id < 0")
    for _ in range(2):
        world.run_jobs(early=True)
    assert seen == [0, 2, 1]


@pytest.mark.parametrize(("turn", "in_one_run"), [(0, 2), (600, 8)])
def test_a_follower_that_is_far_behind_takes_sets_until_its_turn_ends(world, monkeypatch, turn, in_one_run):
    monkeypatch.setattr(consumers, "BATCH", 2)
    monkeypatch.setattr(consumers, "TURN", turn)
    seen = []
    jobs.event_consumer("test", kinds=["test.made"])(lambda events: seen.extend(event.facts["n"] for event in events))
    world.run_jobs()
    for n in range(10):
        controls.note("system", "test.made", n=n)
    running.definitions()["test"].handler("")
    assert seen == list(range(in_one_run))
    world.run_jobs(early=True)
    assert seen == list(range(10))
