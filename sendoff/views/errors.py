"""What a browser gets while the database is full or out of reach."""

import logging
import sqlite3
import sys

from django.contrib.sessions.exceptions import SessionInterrupted
from django.contrib.sessions.middleware import SessionMiddleware
from django.db import Error, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults

logger = logging.getLogger(__name__)

_SQLITE_CANNOT_WRITE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_POSTGRESQL_CANNOT_WRITE = ("53100", "58030", "25006")  # disk_full, io_error, read_only_sql_transaction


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
