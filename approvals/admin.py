"""The Django admin: a read-only view of the ledger, and the unknown queue."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin import AdminSite
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import Truncator

from adapters import exact
from approvals import actions, explanations
from approvals.evidence import evidence_for
from approvals.models import Decision, UnknownSend
from approvals.pages.requests import READ_ONLY, admins_only, id_or_none, person_of
from approvals.permissions import Caller
from approvals.previews import title_of
from content import masking
from content.characters import mark
from ledger.models import Attempt, Event, Operation, Version
from ledger.states import OPEN, State

NEWEST = 2000
SHOWN = 20_000
_JSON_TEXT = ("payload", "own_sources", "precondition")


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


class NewestOnly(Paginator):
    """Counting a million rows would take longer than the rest of the page."""

    @cached_property
    def count(self) -> int:
        return self.object_list.order_by().values("pk")[:NEWEST].count()  # type: ignore[attr-defined]


def _masked_text(name: str, value: Any) -> str:
    if not value:
        return ""
    if name == "destination":  # a webhook's address is its credential
        value = masking.mask_destination(exact.loads(value))
    elif name in _JSON_TEXT:
        value = exact.loads(value)
    value = masking.mask_value(value)
    if isinstance(value, str):
        return value
    return exact.dumps(value).decode()


def masked(name: str) -> Callable[[Model], str]:
    @admin.display(description=name.replace("_", " "))
    def show(row: Model) -> str:
        text = _masked_text(name, getattr(row, name))
        if len(text) > SHOWN:
            return f"{mark(text[:SHOWN])}… and {len(text) - SHOWN:,} more characters"
        return mark(text)

    show.__name__ = name
    return show


@admin.display(description="operation")
def operation_link(row: Any) -> str:
    operation = getattr(row, "operation", row)
    if operation is None:
        return "-"
    return format_html('<a href="{}">{}</a>', reverse("operation", args=[operation.id]), operation.id)


@admin.display(description="title")
def title(row: Any) -> str:
    operation = getattr(row, "operation", row)
    if operation is None:
        return "-"
    return Truncator(mark(title_of(operation))).chars(120)


@admin.display(description="state")
def state(row: Any) -> str:
    operation = getattr(row, "operation", row)
    if operation is None:
        return "-"
    if row.state == State.SENT and operation.ran_with_error:
        return "Ran, with an error"
    if row.state == State.SENT and operation.failed_after_sending:
        return "Failed after the provider took it"
    label = str(State(row.state).label).capitalize()
    if row is operation and operation.possibly_sent:
        return f"{label}; may have left before the restore"
    return label


class ReadOnly(admin.ModelAdmin):
    ordering = ["-id"]
    sortable_by = ()
    paginator = NewestOnly
    list_per_page = 40
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    actions = None
    search_fields = ["operation_id"]
    search_help_text = f"The id of an operation. Without one, the newest {NEWEST:,} rows are listed."
    large: tuple[str, ...] = ()
    prefetched: tuple[str, ...] = ("operation",)

    def has_add_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).defer(*self.large).prefetch_related(*self.prefetched)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet, search_term: str) -> tuple[QuerySet, bool]:
        if search_term:
            queryset = queryset.filter(**{f"{self.search_fields[0]}__in": [id_or_none(search_term.strip())]})
        return queryset, False

    def get_fields(self, request: HttpRequest, obj: Model | None = None) -> Any:
        shown: list[Any] = [operation_link]
        for field in self.model._meta.concrete_fields:
            if field.name == "state":
                shown.append(state)
            elif field.get_internal_type() in ("TextField", "JSONField"):
                shown.append(masked(field.name))
            elif field.name != "operation":
                shown.append(field.name)
        return shown

    def get_form(self, request: HttpRequest, obj: Model | None = None, change: bool = False, **options: Any) -> Any:
        return super().get_form(request, obj, change, **options | {"fields": []})


class OpenStates(admin.SimpleListFilter):
    """Final states hold most of the rows; the app's inbox lists those."""

    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state.value, str(state.label)) for state in sorted(OPEN)]

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        if self.value() in OPEN:
            return queryset.filter(state=self.value())
        return queryset


@admin.register(Operation, site=site)
class OperationAdmin(ReadOnly):
    list_display = [title, "summary", state, "channel", "version", "attempts", "created_at"]
    list_filter = [OpenStates]
    search_fields = ["id"]
    prefetched = ()


@admin.register(Version, site=site)
class VersionAdmin(ReadOnly):
    list_display = ["__str__", title, "operation_id", "author", "created_at"]
    large = _JSON_TEXT


@admin.register(Decision, site=site)
class DecisionAdmin(ReadOnly):
    list_display = ["__str__", title, "operation_id", "person", "via", "created_at"]
    list_select_related = ()
    prefetched = ("operation", "person")


@admin.register(Attempt, site=site)
class AttemptAdmin(ReadOnly):
    list_display = ["__str__", title, "operation_id", "route", "verdict", "started_at"]


@admin.register(Event, site=site)
class EventAdmin(ReadOnly):
    list_display = ["kind", title, "operation_id", state, "actor", "at"]


@admin.display(description="before resending")
def hold(operation: Operation) -> str:
    return masking.mask(explanations.reasons_to_hold([operation]).get(operation.id, ""))


@admin.register(UnknownSend, site=site)
class UnknownSendAdmin(OperationAdmin):
    list_display = [title, "summary", "channel", masked("recipients"), hold, "attempts", "needs_attention_since"]
    list_filter = []

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).filter(state=State.UNKNOWN)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        caller = Caller(person_of(request), "admin")
        queue = "admin:approvals_unknownsend_changelist"
        try:
            operation = actions.find(caller, object_id)
        except actions.Refusal:
            raise Http404 from None
        if request.method == "POST":
            if not caller.is_admin:
                raise PermissionDenied(READ_ONLY)
            body = {name: request.POST.get(name) for name in ("resolution", "note", "attempts", "seen")}
            try:
                settled = actions.resolve(caller, operation.id, body)
            except actions.Refusal as refusal:
                messages.error(request, refusal.message)
            else:
                outcome = "Its resend waits for the quorum" if settled.resend_asked else state(settled)
                messages.success(request, f"“{title(settled)}”: {outcome}.")
                return redirect(queue)
        if operation.state != State.UNKNOWN:
            messages.info(request, f"“{title(operation)}” is no longer unknown: {state(operation)}.")
            return redirect(queue)
        context = {
            "seen": actions.review_mark(operation),  # first, so that the page lacks nothing of it
            "title": title(operation),
            "hold": hold(operation),
            "opts": self.opts,
            "operation": operation,
            "evidence": evidence_for(operation),
        }
        return render(request, "admin/unknown_send.html", site.each_context(request) | context)
