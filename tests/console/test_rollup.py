from collections import Counter
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from approvals.console import charts, rollup
from approvals.console.models import Counted, Hour
from ledger.models import Cursor, Event
from tests.console.conftest import file

pytestmark = pytest.mark.database


def totals():
    return sum((Counter(hour.counts) for hour in Hour.objects.all()), Counter())


def wanted():
    return list(Event.objects.filter(kind__in=rollup.KINDS).order_by("id"))


def test_events_that_come_again_after_a_crash_count_once(office):
    office.reaches(office.approved("files", file()), "sent")
    rollup.count(wanted())  # and the process dies before the cursor moves
    office.decide(office.submit("files", file("b")), "reject")
    office.run_jobs(early=True)
    rollup.count(wanted())  # a runner that had stalled
    assert {key: totals()[key] for key in ("submitted", "sent", "rejected")} == {
        "submitted": 2,
        "sent": 1,
        "rejected": 1,
    }
    assert Counted.objects.get().events == []


def test_an_event_that_commits_late_counts_once(office):
    for name in "ab":
        office.submit("files", file(name))
    late, early = wanted()
    rollup.count([early])
    Cursor.objects.create(name=rollup.CONSUMER, position=early.id, gaps={str(late.id): 0})
    for _ in range(2):
        rollup.count([late])
    assert totals()["submitted"] == 2


def test_a_rebuild_gives_the_same_counts(office):
    office.reaches(office.approved("files", file()), "sent")
    office.run_jobs(early=True)
    before = totals()
    rollup.rebuild()
    assert not totals() and rollup.is_behind()
    office.run_jobs(early=True)
    assert totals() == before != {} and not rollup.is_behind()


def test_a_reviewers_edit_does_not_stop_the_clock_and_a_denial_is_no_decision(office):
    operation = office.submit("files", file())
    office.decide(operation, payload=file("edited"))
    office.configure('[channels.files]\nadapter = "file"\nroot = "files"\n[[policies]]\ndeny = true')
    assert office.submit("files", file("denied")).state == "rejected"
    office.tamper(operation.versions.get(number=1), created_at=timezone.now() - timedelta(hours=5))
    rollup.count(wanted())
    assert {key: n for key, n in totals().items() if key.startswith("wait")} == {"wait:14400": 1}


def test_days_are_the_readers_own(db):
    seoul = ZoneInfo("Asia/Seoul")
    midnight = timezone.now().astimezone(seoul).replace(hour=0, minute=0, second=0, microsecond=0)
    Hour.objects.bulk_create([Hour(midnight, {"submitted": 5}), Hour(midnight - timedelta(hours=1), {"submitted": 2})])
    assert [column.values for column in charts.charts(7, seoul)[0].columns[-2:]] == [[2], [5]]
    assert [7] in [column.values for column in charts.charts(7, UTC)[0].columns]


def test_the_median_is_not_pulled_by_a_few_long_waits(db):
    Hour.objects.create(start=timezone.now() - timedelta(hours=1), counts={"wait:120": 95, "wait:604800": 5})
    assert charts.charts(7, UTC)[1].headline == "3 minutes"
