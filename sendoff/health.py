"""What a supervisor, a load balancer and Prometheus ask."""

import hmac

from django.db import Error, connection
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from approvals.callers import authenticate
from ledger import reading
from sendoff.config import config

NO_DATABASE = "The database cannot be reached."


def _say(words: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{words}\n", "text/plain", status)


@require_safe
def alive(request: HttpRequest) -> HttpResponse:
    """It leaves the database alone: restarting this process would not bring that back."""
    return _say("ok")


@require_safe
@never_cache
def ready(request: HttpRequest) -> HttpResponse:
    """A pause or a missing worker does not count, since submitting and reviewing go on."""
    try:
        outdated = reading.is_outdated(reading.control())
    except Error:
        connection.close()
        return _say(NO_DATABASE, 503)
    return _say("This process runs an outdated sendoff.toml. Restart it.", 503) if outdated else _say("ok")


@require_safe
@never_cache
def measures(request: HttpRequest) -> HttpResponse:
    try:
        if not _may_measure(request):
            refusal = _say("Send `Authorization: Bearer TOKEN`, with metrics_token or an admin's token.", 401)
            refusal["WWW-Authenticate"] = "Bearer"
            return refusal
        from sendoff import metrics

        return HttpResponse(metrics.render(), metrics.MEDIA_TYPE)
    except Error:
        connection.close()
        return _say(NO_DATABASE, 503)


def _may_measure(request: HttpRequest) -> bool:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (token := token.strip()):
        return False
    if (own := config().metrics_token) and hmac.compare_digest(token.encode(), own.get_secret_value().encode()):
        return True
    caller = authenticate(token, "api")
    return caller is not None and caller.is_admin and not caller.channels


urlpatterns = [path("healthz", alive), path("readyz", ready), path("metrics", measures)]
