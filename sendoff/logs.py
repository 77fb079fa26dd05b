"""Log lines, as text or JSON, with secrets masked. `extra={"facts": {...}}` gives a JSON line more fields."""

import logging
import re
from datetime import UTC, datetime

from adapters import exact
from content import masking
from content.intake import printable

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Only a record's first line starts at the margin, so quoted text cannot pass for another record."""
        text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], masking.mask(super().format(record)))
        return text.replace("\n", "\n    ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": _clean(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = _clean(self.formatException(record.exc_info))
        for name, value in getattr(record, "facts", {}).items():
            if not isinstance(value, int | float | None):
                value = _clean(str(value))
            line.setdefault(name, value)
        return exact.dumps(line).decode()


def _clean(text: str) -> str:
    return printable(masking.mask(text))


def formatter(style_name: str) -> logging.Formatter:
    return _Json() if style_name == "json" else _Text("%(asctime)s %(levelname)s %(name)s: %(message)s")
