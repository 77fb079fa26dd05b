"""Dates and times as figures: 2027-03-04, 4 March 2027 and 2027년 3월 4일 are one."""

import re
from collections.abc import Hashable
from decimal import Decimal

Moment = tuple[int, int, tuple[Hashable, ...], tuple[Hashable, ...]]  # its span, what it means and what it implies

_MONTH_NAMES = (
    "january jan januar janvier enero",
    "february feb februar février febrero",
    "march mar märz mars marzo",
    "april apr avril abril",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet julio",
    "august aug août agosto",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre diciembre",
)
_MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
# In lower case, "may", "mar" and "march" are verbs.
_MONTH = rf"(?P<name>May|Mar|March|MAY|MAR|MARCH|(?i:{'|'.join(sorted(_MONTHS.keys() - {'may', 'mar', 'march'}))}))\b"
_DAY, _YEAR = r"(?P<day>3[01]|[12]\d|0?[1-9])", r"(?P<year>(?:19|20)\d\d)"
_NUMBERED_MONTH, _ORDINAL, _DONE = r"(?P<month>1[0-2]|0?[1-9])", "(?:st|nd|rd|th|er)?", r"(?![\d%]|[.,]\d)"

_FORMS = [
    re.compile(form)
    for form in (
        rf"{_YEAR}([-/]|\. ?){_NUMBERED_MONTH}\2{_DAY}(?!\d)",
        rf"(?:{_YEAR} ?[년年] ?)?{_NUMBERED_MONTH} ?[월月](?: ?{_DAY} ?[일日号])?",
        rf"{_YEAR}-(?P<month>1[0-2]|0[1-9])(?![\d-])",
        rf"{_DAY}{_ORDINAL}\.?[ -](?:of |de )?{_MONTH}(?:[.,]?[ -](?:de )?{_YEAR}{_DONE})?",
    )
]
_EITHER_ORDER = re.compile(r"(\d\d?)([-/.])(\d\d?)\2((?:19|20)\d\d|(?<=/)\d\d)(?![\d/]|\.\d)")
_MONTH_BEFORE = re.compile(rf"\b{_MONTH}\.? \Z")
_AFTER_MONTH = re.compile(rf"{_DAY}{_ORDINAL}\b(?!:)(?:,? {_YEAR})?{_DONE}|(?P<year_alone>(?:19|20)\d\d){_DONE}")
_TIME = re.compile(
    r"(?P<hour>2[0-3]|[01]?\d)(?::(?P<minute>[0-5]\d)(?::[0-5]\d(?:\.\d{1,9})?(?:[+-]\d\d:\d\d)?)?(?!\d))?"
    r"(?:\s?(?P<half>(?i:[ap]m\b|[ap]\.m\.)))?"
)
_COULD_START = re.compile(r"(?:\d\d?|(?:19|20)\d\d)(?!\d)")


def at(text: str, start: int) -> Moment | None:
    """The date or time whose first digit is at `start`."""
    if not _COULD_START.match(text, start):
        return None
    for form in _FORMS:
        if found := form.match(text, start):
            parts = found.groupdict()
            month = _MONTHS.get(parts["name"].lower(), 0) if "name" in parts else int(parts["month"])
            return _date(start, found.end(), parts["year"], [(month, int(parts.get("day") or 0))])
    if found := _EITHER_ORDER.match(text, start):
        first, second = int(found[1]), int(found[3])
        orders = [(second, first)]
        if found[2] != ".":  # with dots, the day always comes first
            orders.append((first, second))
        if days := [(month, day) for month, day in orders if 1 <= month <= 12 and 1 <= day <= 31]:
            return _date(start, found.end(), ("20" + found[4])[-4:], days)
    named = text[start - 1 : start] == " " and _MONTH_BEFORE.search(text, max(start - 13, 0), start)
    if named and (found := _AFTER_MONTH.match(text, start)):
        day = _MONTHS.get(named["name"].lower(), 0), int(found["day"] or 0)
        return _date(named.start(), found.end(), found["year"] or found["year_alone"], [day])
    return _time(text, start)


def _date(start: int, end: int, year: str | None, days: list[tuple[int, int]]) -> Moment:
    """A date vouches for its vaguer forms: the day without the year, the month, the year."""
    months = [(month, 0) for month, _ in days]
    if year is None:
        return start, end, tuple(("day", *day) for day in days), tuple(("day", *month) for month in months)
    implied = [*(("date", year, *month) for month in months), *(("day", *day) for day in days + months), Decimal(year)]
    return start, end, tuple(("date", year, *day) for day in days), tuple(implied)


def _time(text: str, start: int) -> Moment | None:
    found = _TIME.match(text, start)
    if not found or not (found["minute"] or found["half"]):
        return None
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    hours = [hour]
    if found["half"]:
        hours = [hour % 12 + 12 * (found["half"][0] in "pP")]
    elif len(found["hour"]) == 1:
        hours.append(hour + 12)
    return start, found.end(), tuple(("time", hour, minute) for hour in hours), ()
