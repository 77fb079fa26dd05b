import multiprocessing
import time
from contextlib import contextmanager

import pytest
from django.db import connection, transaction
from django_q.models import OrmQ, Schedule
from django_q.scheduler import scheduler as queue_due_tasks

from approvals.actions import controls
from ledger import jobs
from ledger.config import config
from ledger.jobs import consumers, queue, scheduler, tasks
from ledger.models import Event
from ledger.sql.database import try_lock
from tests.helpers import until

pytestmark = pytest.mark.database


@pytest.fixture(autouse=True)
def only_these_jobs(monkeypatch):
    queue.all_jobs()
    monkeypatch.setattr(queue, "_jobs", {})


@pytest.fixture
def runs():
    """The keys with which the job `test` has run."""
    keys = []
    jobs.job("test")(keys.append)
    return keys


@contextmanager
def running_elsewhere(name):
    """Another process has the job's lock, and is killed at the end."""
    context = multiprocessing.get_context("fork")
    ready = context.Event()

    def hold():
        with try_lock(name):
            ready.set()
            time.sleep(60)

    connection.close()
    process = context.Process(target=hold)
    process.start()
    try:
        assert ready.wait(30)
        yield
    finally:
        process.kill()
        process.join()


def test_many_requests_are_one_run_and_a_request_during_it_is_not_lost(world):
    runs = []

    @jobs.job("test")
    def handler(key):
        runs.append(key)
        if len(runs) == 1:
            jobs.enqueue("test", key)

    for delay in (600, 0, 600):
        jobs.enqueue("test", "a", delay=delay)
    assert Schedule.objects.count() == 1
    world.run_jobs()
    assert runs == ["a", "a"]
    assert not Schedule.objects.exists()


def test_a_request_is_rolled_back_with_its_transaction(world, runs):
    with transaction.atomic():
        jobs.enqueue("test")
        transaction.set_rollback(True)
    world.run_jobs()
    assert runs == []


def test_a_request_whose_task_found_the_job_running_is_due_afterwards(world):
    @jobs.job("test")
    def handler(key):
        jobs.enqueue("test")
        Schedule.objects.update(repeats=queue.QUEUED)

    jobs.enqueue("test")
    tasks.run("test")
    assert queue.due().count() == 1


def test_a_job_that_raises_runs_again_later(world):
    runs = []

    @jobs.job("test")
    def handler(key):
        runs.append(key)
        if len(runs) == 1:
            raise RuntimeError

    jobs.enqueue("test")
    world.run_jobs()
    assert len(runs) == 1
    world.run_jobs(early=True)
    assert len(runs) == 2
    assert not Schedule.objects.exists()


def test_a_doubled_task_runs_once(world, runs):
    jobs.enqueue("test")
    tasks.task("test", "")
    tasks.task("test", "")
    assert runs == [""]


def test_a_job_runs_under_the_newest_configuration(world, runs):
    jobs.enqueue("test")
    world.configure("lease = 7", take_up=False)
    tasks.task("test", "")
    assert (len(runs), config().lease) == (1, 7)


def test_a_job_is_queued_again_only_when_it_is_neither_in_the_queue_nor_running(transactional_db, world, runs):
    jobs.enqueue("test", delay=-600)
    queue_due_tasks()
    scheduler.requeue_lost_jobs()
    assert not queue.due().exists()
    OrmQ.objects.all().delete()
    with running_elsewhere("test"):
        assert not tasks.run("test")
        scheduler.requeue_lost_jobs()
        assert not queue.due().exists()
    until(lambda: scheduler.requeue_lost_jobs() or queue.due().exists())
    world.run_jobs()
    assert runs == [""]


def test_a_consumer_gets_an_event_that_commits_out_of_order(world):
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
def test_a_consumer_that_is_far_behind_takes_batches_until_its_turn_ends(world, monkeypatch, turn, in_one_run):
    monkeypatch.setattr(consumers, "BATCH", 2)
    monkeypatch.setattr(consumers, "TURN", turn)
    seen = []
    jobs.event_consumer("test", kinds=["test.made"])(lambda events: seen.extend(event.facts["n"] for event in events))
    world.run_jobs()
    for n in range(10):
        controls.note("system", "test.made", n=n)
    queue.all_jobs()["test"].handler("")
    assert seen == list(range(in_one_run))
    world.run_jobs(early=True)
    assert seen == list(range(10))
