import json
import threading
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from django.utils import timezone
from django_q.models import Schedule

from approvals.actions import Refusal, controls
from approvals.explanations import POSSIBLY_SENT
from tests.workflows.graphs import flow, send
from tests.world import SET_UP
from workflows import catalog
from workflows.engine import runs
from workflows.language import format
from workflows.models import Workflow, WorkflowRun

pytestmark = pytest.mark.database

BERLIN = "Europe/Berlin"


def daily(text="{{trigger.time}}"):
    return flow(send("m", text), cron="0 9 * * *", timezone="Asia/Seoul")


def miss_ticks(days):
    workflow = Workflow.objects.get()
    Workflow.objects.update(next_tick=workflow.next_tick - timedelta(days=days))
    return workflow.next_tick - timedelta(days=1)


def ticks(schedule, start, count):
    found = [start.replace(tzinfo=ZoneInfo(BERLIN)).astimezone(UTC)]
    for _ in range(count):
        found.append(format.next_tick(schedule, BERLIN, found[-1]))
    return found[1:]


def local(moments):
    return [f"{moment.astimezone(ZoneInfo(BERLIN)):%d %H:%M%z}" for moment in moments]


def test_daylight_saving_neither_skips_nor_doubles_a_daily_run():
    spring = ticks("30 2 * * *", datetime.fromisoformat("2027-03-27"), 3)
    assert local(spring) == ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]
    assert format.latest_tick("30 2 * * *", BERLIN, spring[0], spring[1] + timedelta(minutes=5)) == spring[1]
    autumn = ticks("30 2 * * *", datetime.fromisoformat("2027-10-30"), 3)
    assert local(autumn) == ["30 02:30+0200", "31 02:30+0200", "01 02:30+0100"]
    in_the_repeated_hour = autumn[1] + timedelta(minutes=40)
    assert format.next_tick("30 2 * * *", BERLIN, in_the_repeated_hour) == autumn[2]


def test_activation_sets_the_clock_and_starts_nothing_yet(desk):
    workflow = desk.activate(daily())
    desk.world.run_jobs()
    assert abs(Schedule.objects.get(name=catalog.CLOCK).next_run - workflow.next_tick) < timedelta(minutes=1)
    assert not WorkflowRun.objects.exists()


def test_a_month_of_missed_ticks_is_one_run_for_the_latest(desk):
    desk.activate(daily())
    latest = miss_ticks(30)
    desk.activate(daily("At {{trigger.time}}"))  # a new version does not lose the tick that is due
    desk.world.run_jobs()
    desk.world.run_jobs(early=True)
    run = WorkflowRun.objects.get()
    assert desk.payload(run, "m")["text"] == f"At {latest.astimezone(ZoneInfo('Asia/Seoul')).isoformat()}"
    assert Workflow.objects.get().next_tick > timezone.now()


def test_many_workers_start_one_run_for_a_tick(busy_desk):
    busy_desk.activate(daily())
    miss_ticks(1)
    together, outcomes = threading.Barrier(4), []

    def work():
        together.wait()
        outcomes.append(runs.tick())
        connection.close()

    for thread in (threads := [threading.Thread(target=work) for _ in range(4)]):
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(outcomes), WorkflowRun.objects.count()) == (4, 1)


def test_a_deactivated_workflow_does_not_tick(desk):
    catalog.deactivate(SET_UP, desk.activate(daily()))
    assert runs.tick(timezone.now() + timedelta(days=2)) is None and not WorkflowRun.objects.exists()


def test_ticks_past_the_limit_of_open_runs_are_handed_over_once(desk, monkeypatch):
    monkeypatch.setattr(runs, "MAX_OPEN_RUNS", 1)
    desk.activate(daily())
    for days in (1, 2, 3):
        runs.tick(timezone.now() + timedelta(days=days))
    [facts] = desk.hand_overs()
    assert WorkflowRun.objects.count() == 1 and "missed its schedule" in facts["subject"]


def test_a_tick_that_the_lost_database_may_have_run_is_marked(desk):
    desk.activate(daily())
    miss_ticks(1)
    desk.restore()
    desk.world.run_jobs()
    assert not WorkflowRun.objects.exists()
    controls.set_paused(SET_UP, None, False)
    runs.tick()
    runs.tick(timezone.now() + timedelta(days=1))
    desk.world.run_jobs()
    assert [desk.operation(run, "m").warnings for run in WorkflowRun.objects.order_by("id")] == [[POSSIBLY_SENT], []]


@pytest.mark.parametrize("reference", ["trigger.output.company", "start.output.company", "prev.output.company"])
def test_a_schedule_that_needs_input_is_neither_saved_nor_activated(desk, reference):
    needy = daily("{{" + reference + "}}")
    with pytest.raises(Refusal, match="needs the input 'company'"):
        desk.save(needy)
    version = desk.save(daily())
    version.text = json.dumps(needy)  # as an earlier release could save it
    with pytest.raises(Refusal, match="needs the input 'company'"):
        catalog.activate(SET_UP, version)
