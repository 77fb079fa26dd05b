"""The views that are not for people to browse: errors, health checks, metrics and providers' reports."""

import hmac
import logging
import sqlite3
import sys
import threading
from collections.abc import Callable
from uuid import uuid4

from django.contrib.sessions.exceptions import SessionInterrupted
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.cache import caches
from django.db import Error, InterfaceError, OperationalError, connection, transaction
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.views import defaults
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from approvals.accounts.models import CacheEntry
from approvals.actions.perform import take_report
from approvals.permissions import authenticate
from ledger.config import one_configuration
from ledger.models import Control
from sendoff.api.endpoints import bearer_token
from sendoff.config import config

logger = logging.getLogger(__name__)

_SQLITE_CANNOT_WRITE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_POSTGRESQL_CANNOT_WRITE = ("53100", "58030", "25006")  # disk_full, io_error, read_only_sql_transaction
NO_DATABASE = "The database cannot be reached."

TRIAL_WRITE_EVERY = 3  # seconds. /readyz needs no token, and on SQLite a write makes every other writer wait

_checking = threading.Lock()


def is_refused_write(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is the database saying that it cannot store anything."""
    while error is not None:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code in _SQLITE_CANNOT_WRITE or getattr(error, "sqlstate", None) in _POSTGRESQL_CANNOT_WRITE:
            return True
        error = error.__cause__ or error.__context__
    return False


def server_error(request: HttpRequest) -> HttpResponse:
    """The project's `handler500`. Its page is rendered without the request, so that it needs no database."""
    error = sys.exception()
    is_full = is_refused_write(error)
    if not is_full and not isinstance(error, OperationalError | InterfaceError):
        return defaults.server_error(request)
    page = render_to_string("503.html", {"is_full": is_full})
    return HttpResponse(page, status=503, headers={"Retry-After": "5", "Cache-Control": "no-store"})


def one_configuration_middleware(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[..., HttpResponse]:
    """A page is drawn, and its form is taken, under one revision."""
    return one_configuration()(get_response)


class TolerantSessionMiddleware(SessionMiddleware):
    """Sends the page even if the session cannot be stored: by then, the view has done what the page says."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        try:
            return super().process_response(request, response)
        except (SessionInterrupted, Error) as error:
            if not is_refused_write(error):
                raise
            logger.error("A session was not saved, because the database cannot be written.")
            return response


def _text(words: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{words}\n", "text/plain", status)


@require_safe
def alive(request: HttpRequest) -> HttpResponse:
    """It leaves the database alone: restarting this process would not bring that back."""
    return _text("ok")


@require_safe
@never_cache
def ready(request: HttpRequest) -> HttpResponse:
    """A pause or a missing worker does not count, since submitting and reviewing go on."""
    # One at a time, so that checks that wait for a locked database do not take all the threads from the pages.
    if not _checking.acquire(timeout=2):
        return _text(NO_DATABASE, 503)
    try:
        Control.objects.get()
        caches["local"].get_or_set("writable", _try_a_write, TRIAL_WRITE_EVERY)
    except Error as error:
        connection.close()
        if is_refused_write(error):
            return _text("The database cannot be written. Its disk may be full.", 503)
        return _text(NO_DATABASE, 503)
    finally:
        _checking.release()
    return _text("ok")


@transaction.atomic
def _try_a_write() -> None:
    """Commits a write that leaves nothing behind."""
    # On a full disk, SQLite's journal can have room for a page or two, but not for a decision.
    size = 64 * 1024 if connection.vendor == "sqlite" else 1
    CacheEntry.objects.create(cache_key=f"ready:{uuid4()}", value="x" * size, expires=timezone.now()).delete()


@require_safe
@never_cache
def prometheus(request: HttpRequest) -> HttpResponse:
    try:
        if _may_read_metrics(request):
            from sendoff import metrics  # heavy, and many installations are never scraped

            return HttpResponse(metrics.render(), metrics.MEDIA_TYPE)
    except Error:
        connection.close()
        return _text(NO_DATABASE, 503)
    refusal = _text("Send `Authorization: Bearer TOKEN`, with metrics_token or an admin's token.", 401)
    refusal["WWW-Authenticate"] = "Bearer"
    return refusal


def _may_read_metrics(request: HttpRequest) -> bool:
    token = bearer_token(request.headers.get("Authorization", ""))
    if not token:
        return False
    own = config().metrics_token
    if own and hmac.compare_digest(token.encode(), own.get_secret_value().encode()):
        return True
    caller = authenticate(token, "api")
    return caller is not None and caller.reads_all and not caller.channels


@csrf_exempt
@require_POST
def receive_report(request: HttpRequest, channel: str, request_id: str) -> HttpResponse:
    route = config().routes.get(channel)
    headers = {name.lower(): value for name, value in request.headers.items()}
    report = None
    if route:
        report = route.adapter.read_report(request_id, headers, request.body)
    if report is None:
        return HttpResponse("This is not a report that the channel's provider signed.", "text/plain", 403)
    return HttpResponse(status=204 if take_report(channel, request_id, report) else 404)
