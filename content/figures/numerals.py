"""Finds the numbers, percentages, dates and times in a text, each with everything that it can mean."""

import re
import unicodedata
from collections.abc import Hashable, Iterator
from decimal import Decimal
from functools import cache
from typing import NamedTuple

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
LONGEST = 40  # characters; a longer run is a code, compared as it is spelled

_WORD_POWERS = {
    3: "thousand|tausend|tsd|тыс|тысяч|тысячи|हज़ार|हजार|ألف|آلاف",
    5: "lakh|lakhs|लाख",
    6: "million|millions|millionen|millones|mio|mn|mln|млн|مليون",
    7: "crore|crores|करोड़",
    9: "billion|billions|bn|milliard|milliards|milliarden|mrd|млрд|مليار",
    12: "trillion|trillions|tn",
}
_POWERS = {word: power for power, words in _WORD_POWERS.items() for word in words.split("|")}
_LETTER_POWERS = {"k": 3, "K": 3, "M": 6, "m": 6, "MM": 6, "B": 9, "b": 9, "T": 12}
_SMALL_UNITS = dict(zip("십백천十百千", [1, 2, 3] * 2, strict=True))
_LARGE_UNITS = dict(zip("만万萬억亿億조兆", [4, 4, 4, 8, 8, 8, 12, 12], strict=True))
_UNITS = "".join(_SMALL_UNITS | _LARGE_UNITS)
_CURRENCY = "$€£¥₩₹"

_RUN = re.compile(r"[0-9]++(?:[.,٫٬'’][0-9]++|[ \u00a0\u202f\u2009][0-9]{3}(?![0-9:/-]))*+")
_SUFFIX = re.compile(
    r"\s?(?P<percent>[%٪]|퍼센트|パーセント|(?i:percent(?:age points?)?|per cent|pct|pp|prozent|por ciento)\b)"
    rf"|\s?(?P<word>(?i:{'|'.join(sorted(_POWERS, key=len, reverse=True))}))(?![^\W\d])"
    r"|(?P<letter>MM|[kKMmBbT])(?![A-Za-z0-9])|[eE](?P<exponent>[+-]?[0-9]{1,2})(?![\w-])"
    r"|\s(?P<spaced>[kM])(?![A-Za-z0-9])"
)
_COUNTED = r"[0-9][0-9,]{0,12}(?:\.[0-9]{1,6})?"
_EASTERN = re.compile(
    rf"(?:{_COUNTED}(?: (?![가-힣]))?[{_UNITS}]{{1,2}} ?){{1,8}}(?:[0-9],?[0-9]{{0,3}}(?![0-9.,%년월일年月日]))?"
)
_EASTERN_PART = re.compile(rf"({_COUNTED})? ?([{_UNITS}])|({_COUNTED})")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:([., ])[0-9]{3})(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}")
_SEPARATORS = str.maketrans("٫٬'’\u00a0\u202f\u2009", ".      ")
_DECIMAL_COMMA = re.compile(r"[0-9](?:\.[0-9]{3}(?:,[0-9]|\.[0-9]{3}(?![.0-9]))|,[0-9]{1,2}\s?(?:[%€]|EUR|Mio|Mrd))")
_DECIMAL_POINT = re.compile(r"[0-9](?:,[0-9]{3}(?:\.[0-9]|,[0-9]{3})|\.[0-9]{1,2}(?![.0-9]))")
_PHONE = re.compile(r"[0-9](?:[ ()-]{0,2}[0-9]){9,14}(?![.,]?[0-9])")
_REST_OF_RANGE = re.compile(r"(?: ?[-–~] ?| to )[$€£]?[0-9][0-9.,]{0,12}")
# A number with no word after it may take its unit from a column, a key or the other end of a range.
_BARE = re.compile(r"""[ ]*(?:[}\]"|\t\r\n;~–-]|,(?! \w)|\Z|(?:to|and) [0-9])""")


def _moment_at(text: str, start: int) -> Moment | None:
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


class Numeral(NamedTuple):
    start: int
    end: int
    means: tuple[Hashable, ...]  # equal numerals have one of these in common
    implies: tuple[Hashable, ...] = ()  # what it vouches for besides: a date vouches for its year
    parts: tuple[Hashable, ...] = ()  # if it may as well be several numbers side by side
    value: Decimal | None = None  # to the precision that it was written with
    percent: bool = False


@cache
def _plain_signs() -> dict[int, str]:
    digits = {code: str(digit) for code in range(0x660, 0x20000) if (digit := unicodedata.decimal(chr(code), -1)) >= 0}
    return digits | {ord(wide): plain for wide, plain in zip("．％：／", ".%:/", strict=True)}


_ODD_DIGITS = re.compile(r"[^\D0-9](?:\d|[．％：／]|，(?=\d))*|％")


def plain(text: str) -> str:
    """The text with ASCII digits, and with every character where it was."""
    if not text.isascii():
        text = _ODD_DIGITS.sub(lambda found: found[0].translate(_plain_signs()).replace("，", ","), text)
    return text.replace("\\n", " \n").replace("\\t", " \t")


def scan(text: str, *, table: bool = False) -> Iterator[Numeral]:
    """`text` must be `plain`. In a `table`, any comma may part two cells."""
    sample, position = text[:100_000], 0
    comma_decimals = len(_DECIMAL_COMMA.findall(sample)) > len(_DECIMAL_POINT.findall(sample))
    eastern = any(unit in text for unit in _UNITS)
    while run := _RUN.search(text, position):
        start = run.start()
        if moment := _moment_at(text, start):
            found = [Numeral(*moment)]
        elif text[start - 1 : start] == "+" and (dialled := _PHONE.match(text, start)):
            found = [Numeral(start, dialled.end(), (Decimal(re.sub("[^0-9]", "", dialled[0])),))]
        elif eastern and (counted := _eastern(text, start)):
            found = [counted]
        else:
            found = _numbers(text, start, run.end(), comma_decimals, table)
        yield from found
        position = found[-1].end


def _numbers(text: str, start: int, end: int, comma_decimals: bool, table: bool) -> list[Numeral]:
    run = text[start:end]
    if text[start - 1 : start] == "." and run.isdigit() and text[max(start - 2, 0) : start - 1] in f" (\n{_CURRENCY}":
        return [_with_suffix(text, start - 1, end, f"0.{run}"[:LONGEST])]
    if len(run) <= LONGEST and run.isdigit():
        return [_with_suffix(text, start, end, run)]
    in_euros = text.startswith(("€", " €", "\u00a0€"), end)
    if len(run) <= LONGEST and (digits := _digits(run.translate(_SEPARATORS), comma_decimals or in_euros)):
        number = _with_suffix(text, start, end, digits)
        in_list = table or text[start - 1 : start] in (",", "[") or re.match(r",\S", text[end : end + 2])
        pieces = run.split("," if in_list and " " not in run else " ")
        parts = [_digits(piece.translate(_SEPARATORS), comma_decimals) for piece in pieces if len(pieces) > 1]
        spelled = ((run, text[end : number.end]),)  # whichever way it is read, it equals itself
        return [number._replace(means=number.means + spelled, parts=tuple(Decimal(part) for part in parts if part))]
    for separator in " ,":
        if separator in run:  # numbers side by side
            spans = [(start + piece.start(), start + piece.end()) for piece in re.finditer(f"[^{separator}]+", run)]
            return [number for span in spans for number in _numbers(text, *span, comma_decimals, table)]
    return [Numeral(start, end, (run,))]  # such as a version


def _digits(run: str, comma_decimals: bool) -> str | None:
    """Digits and at most one point. None unless the separators are those of one number."""
    if run.isdigit():
        return run
    last = max(run.rfind("."), run.rfind(","))
    whole, mark, fraction = run[:last], run[last], run[last + 1 :]
    if _GROUPED.fullmatch(run) and not (run.count(mark) == 1 and mark == ".,"[comma_decimals]):
        return re.sub("[., ]", "", run)
    two_cells = mark == "," and len(fraction) > 2 and whole != "0" and not comma_decimals
    is_whole = whole.isdigit() or _GROUPED.fullmatch(whole)
    if last < 0 or not fraction.isdigit() or mark in whole or two_cells or not is_whole:
        return None
    return f"{re.sub('[., ]', '', whole)}.{fraction}"


def _with_suffix(text: str, start: int, end: int, digits: str) -> Numeral:
    value = Decimal(digits)
    priced = start > 0 and text[start - 1] in _CURRENCY
    suffix = _SUFFIX.match(text, end)
    if suffix is None:
        means: tuple[Hashable, ...] = (value,)
        if not priced and _BARE.match(text, end):
            means += (("%", value),)
        if (rest := _REST_OF_RANGE.match(text, end)) and (shared := _SUFFIX.match(text, rest.end())):
            means += (Decimal(f"{digits}e{_power(shared)}"),)  # 1-2 million
        return Numeral(start, end, means, value=value)
    scaled = Decimal(f"{digits}e{_power(suffix)}")
    if suffix["percent"]:
        return Numeral(start, suffix.end(), (("%", value), scaled), value=value, percent=True)
    if suffix["letter"] in ("m", "b", "B", "T") and not priced:  # it may as well be metres, bytes or tonnes
        return Numeral(start, suffix.end(), (scaled, value), value=scaled)
    return Numeral(start, suffix.end(), (scaled,), value=scaled)


def _power(suffix: re.Match[str]) -> int:
    if suffix["word"]:
        return _POWERS.get(suffix["word"].lower(), 0)
    return _LETTER_POWERS.get(suffix["letter"] or suffix["spaced"]) or int(suffix["exponent"] or -2)


def _eastern(text: str, start: int) -> Numeral | None:
    """Counting in ten thousands: 1억 2,500만, 3万5千."""
    found = _EASTERN.match(text, start)
    if not found or text[start - 1 : start] in ("제", "第"):  # 제3조 is an article
        return None
    total = group = Decimal(0)
    end, precision = start, 0
    small_limit, large_limit = 4, 13
    for part in _EASTERN_PART.finditer(text, start, found.end()):
        count, unit = Decimal((part[1] or part[3] or "0").replace(",", "")), part[2]
        power = _LARGE_UNITS.get(unit) or _SMALL_UNITS.get(unit, 0)
        if power >= (large_limit if unit in _LARGE_UNITS else small_limit):  # the next number has begun
            if unit not in _SMALL_UNITS:
                group = Decimal(0)
            break
        if not unit and text[part.start() - 1] == " " and not text.startswith(("원", "명", "円", "元"), part.end()):
            break
        if unit in _LARGE_UNITS:
            total += (group + count).scaleb(power)
            group, small_limit, large_limit = Decimal(0), 4, power
        else:
            group += count.scaleb(power)
            small_limit = power
        if part[1] or not unit:  # a unit alone scales the precision of what it follows
            precision = 0
        precision += power + int(count.as_tuple().exponent)
        end = part.end()
    value = total + group
    return Numeral(start, end, (value,), value=value.quantize(Decimal(1).scaleb(precision)) if precision > 0 else value)
