"""A send that its provider took, and later failed, is no success."""

from datetime import UTC

import pytest
from django.urls import reverse

from adapters.outcome import Report
from approvals.actions.perform import take_report
from approvals.console import charts, rollup
from tests.console.conftest import file

pytestmark = pytest.mark.database


@pytest.fixture
def failed(office):
    operation = office.reaches(office.approved("files", file()), "sent")
    office.run_jobs(early=True)
    report = Report("undelivered", failed=True)
    for _ in range(2):
        take_report("files", operation.request_id, report)
    return operation


@pytest.mark.parametrize("counted_again", [False, True])
def test_the_chart_moves_it_from_sent_to_failed(office, failed, counted_again):
    if counted_again:
        rollup.rebuild()
    office.run_jobs(early=True)
    outcomes = dict(charts.charts(7, UTC)[-1].legend)
    assert (outcomes["Sent"], outcomes["Failed"]) == (0, 1)


def test_the_django_admin_never_calls_it_sent(failed, admin):
    for path in (
        reverse("admin:ledger_operation_changelist"),
        reverse("admin:ledger_operation_change", args=[failed.id]),
        reverse("admin:ledger_event_changelist"),
        reverse("admin:approvals_unknownsend_change", args=[failed.id]),
    ):
        page = admin.get(path, follow=True).text
        assert "Failed after the provider took it" in page
        assert ">sent<" not in page.lower()
