from django.urls import include, path

from approvals.admin import site
from sendoff.api.root import api
from sendoff.views import health, reports

handler500 = "sendoff.views.errors.server_error"

urlpatterns = [
    path("api/v1/", api.urls),
    path("healthz", health.alive),
    path("readyz", health.ready),
    path("metrics", health.prometheus),
    path("reports/<str:channel>/<slug:request_id>", reports.receive),
    path("admin/", site.urls),
    path("", include("approvals.web.urls")),
    path("", include("approvals.accounts.urls")),
    path("", include("approvals.console.urls")),
    path("", include("sendoff.callbacks.urls")),
    path("workflows/", include("workflows.urls")),
    path("slack/", include("approvals.slack.urls")),
]
