from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from approvals.pages.access import admins_only


class LedgerSite(AdminSite):
    """Signing in and passwords go through the app's own pages, so that throttling and second factors apply."""

    site_header = site_title = "Sendoff ledger"
    index_title = "Records"
    enable_nav_sidebar = False

    def get_urls(self) -> list[Any]:
        """No record uses "view on site", whose view fails on a malformed id."""
        return [url for url in super().get_urls() if getattr(url, "name", None) != "view_on_site"]

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        target = request.GET.get("next", "")
        if not (target.startswith("/") and url_has_allowed_host_and_scheme(target, None)):
            target = f"{self.name}:index"
        return admins_only(lambda _: redirect(target))(request)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")


site = LedgerSite()
