"""Log lines, as text or JSON, with secrets masked."""

import logging
from datetime import UTC, datetime

from adapters import exact, masking
from adapters.intake import printable


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return masking.mask(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": printable(masking.mask(super().format(record))),
        }
        return exact.dumps(line).decode()


def formatter(style_name: str) -> logging.Formatter:
    return _Json() if style_name == "json" else _Text("%(asctime)s %(levelname)s %(name)s: %(message)s")
