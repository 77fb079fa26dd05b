"""Quantities in words, for any interface."""

from adapters.fields import count

_UNITS = (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1))


def duration(seconds: float) -> str:
    """In its largest whole unit: "3 hours". Days start at two."""
    for unit, size, least in _UNITS:
        if seconds >= least * size:
            return count(round(seconds / size), unit)
    return count(round(seconds), "second")
