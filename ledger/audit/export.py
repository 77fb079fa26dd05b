"""The audit trail as JSONL or CSV, a few events at a time. Events hold digests, never an operation's content."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from adapters import exact
from content import masking
from ledger.jobs.consumers import newest_event
from ledger.models import Event

MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
COLUMNS = ("id", "at", "operation", "channel", "seq", "kind", "state", "version", "actor", "facts", "hash")
AT_ONCE = 1000

_SOURCES = {"channel": "operation__channel", "facts": "data"}
_DIGESTS = frozenset(
    {"digest", "terms", "sources", "decision", "comment", "answer", "claim", "result", "kept", "request_id"}
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def select(
    *, since: datetime | None = None, until: datetime | None = None, operation: UUID | None = None
) -> QuerySet[Event]:
    wanted = {"at__gte": since, "at__lt": until, "operation": operation}
    return Event.objects.filter(**{name: value for name, value in wanted.items() if value is not None})


def stream(form: str, events: QuerySet[Event] | None = None) -> Iterator[bytes]:
    """`events` (default: all), oldest first, in a form of `MEDIA_TYPES`. Fit for a StreamingHttpResponse."""
    encode = {"jsonl": _as_jsonl, "csv": _as_csv}[form]
    if form == "csv":
        yield "\ufeff".encode() + _csv_lines([COLUMNS])  # the mark makes spreadsheets read it as UTF-8
    chosen = (select() if events is None else events).filter(id__lte=newest_event()).order_by("id")
    after = 0
    while found := entries(chosen.filter(id__gt=after)[:AT_ONCE]):
        yield encode(found)
        after = found[-1]["id"]


def entries(events: QuerySet[Event]) -> list[dict[str, Any]]:
    """A few events, each as a line of the export has it."""
    rows = events.values_list(*(_SOURCES.get(name, name) for name in COLUMNS))
    return [_masked(dict(zip(COLUMNS, row, strict=True))) for row in rows]


def _masked(entry: dict[str, Any]) -> dict[str, Any]:
    facts = exact.loads(entry["facts"])
    # `token` is a token's last four characters, which pages show too. Its name alone would get it masked.
    shown = {name for name, value in facts.items() if name == "token" and len(str(value)) <= 4}
    if entry["operation"]:
        shown |= _DIGESTS
    written = {name: value for name, value in facts.items() if name not in shown}
    return entry | {"actor": masking.mask(entry["actor"]), "facts": facts | masking.mask_value(written)}


def _as_jsonl(entries: list[dict[str, Any]]) -> bytes:
    return b"".join(exact.dumps(entry) + b"\n" for entry in entries)


def _as_csv(entries: list[dict[str, Any]]) -> bytes:
    flat = (entry | {"at": entry["at"].isoformat(), "facts": exact.canonical(entry["facts"])} for entry in entries)
    return _csv_lines(map(_inert, entry.values()) for entry in flat)


def _inert(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula, quoted or not."""
    if isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))):
        return f"'{value}"
    return value


def _csv_lines(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(lines)
    return text.getvalue().encode()
