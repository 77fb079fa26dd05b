from django.http import HttpRequest, HttpResponse

from approvals.config import config
from approvals.console import health
from approvals.console.pages import admin_page, page
from ledger.jobs import queue


@admin_page
def workers(request: HttpRequest) -> HttpResponse:
    context = {"processes": health.of_processes(), "failing": queue.failing()[:20], "lease": config().lease}
    return page(request, "console/workers.html", "workers", **context)
