"""What a supervisor, a load balancer and Prometheus ask."""

import hmac
import threading
from uuid import uuid4

from django.core.cache import caches
from django.db import Error, connection, transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from approvals.accounts.models import CacheEntry
from approvals.callers import authenticate
from ledger.models import Control
from sendoff.config import config
from sendoff.views import errors

NO_DATABASE = "The database cannot be reached."

TRIAL_WRITE_EVERY = 3  # seconds. /readyz needs no token, and on SQLite a write makes every other writer wait

_checking = threading.Lock()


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
        if Control.objects.get().is_outdated:
            return _text("This process runs an outdated sendoff.toml. Restart it.", 503)
        caches["local"].get_or_set("writable", _try_a_write, TRIAL_WRITE_EVERY)
    except Error as error:
        connection.close()
        if errors.is_refused_write(error):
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
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    token = token.strip()
    if scheme.lower() != "bearer" or not token:
        return False
    own = config().metrics_token
    if own and hmac.compare_digest(token.encode(), own.get_secret_value().encode()):
        return True
    caller = authenticate(token, "api")
    return caller is not None and caller.is_admin and not caller.channels
