from django.http import HttpRequest, HttpResponse

from approvals.config import config
from approvals.console import health
from approvals.console.pages import admin_page, page
from ledger.models import Job


@admin_page
def workers(request: HttpRequest) -> HttpResponse:
    failing = Job.objects.filter(failures__gt=0).order_by("-failures")[:20]
    context = {"processes": health.of_processes(), "failing": failing, "lease": config().lease}
    return page(request, "console/workers.html", "workers", **context)
