from django.urls import include, path

from approvals.admin import site
from approvals.console import urls as console_urls
from sendoff import notice_targets, views
from sendoff.api.root import api
from sendoff.setup import urls as setup_urls

handler500 = "sendoff.views.server_error"

urlpatterns = [
    path("api/v1/", api.urls),
    path("healthz", views.alive),
    path("readyz", views.ready),
    path("metrics", views.prometheus),
    path("reports/<str:channel>/<slug:request_id>", views.receive_report),
    path("admin/", site.urls),
    path("", include("approvals.web.urls")),
    path("", include("approvals.accounts.urls")),
    path("", include(([*console_urls.urlpatterns, *setup_urls.urlpatterns], "console"))),
    path("console/notices/", notice_targets.notices, name="notice_targets"),
    path("", include("sendoff.callbacks.urls")),
    path("", include("sendoff.oauth.urls")),
    path("workflows/", include("workflows.urls")),
    path("slack/", include("approvals.slack.urls")),
]
