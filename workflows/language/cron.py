"""Schedules. A fixed time that daylight saving skips runs just after the gap; one that it repeats runs once."""

from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def expression(text: str) -> str:
    fields = _SHORTHANDS.get(text.strip().lower(), text).split()
    if not fields:
        return ""
    advice = "give minute, hour, day, month and weekday, such as 0 9 * * MON"
    if len(fields) != 5 or len(text) > 200:
        raise ValueError(f"{text[:80]!r} is not five fields; {advice}")
    try:
        next(CronSim(" ".join(fields), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"{text!r} has a {str(error).lower()}; {advice}") from None
    except StopIteration:
        raise ValueError(f"{text!r} never comes") from None
    return " ".join(fields)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}} | {"": ""}


def zone_name(text: str) -> str:
    try:
        return _zones()[text.strip().lower()]
    except KeyError:
        raise ValueError(f"there is no time zone {text[:80]!r}; give a name such as Asia/Seoul, or UTC") from None


def next_tick(schedule: str, zone: str, after: datetime) -> datetime:
    # In the repeated hour the library can offer a time that has passed.
    ticks = (tick.astimezone(UTC) for tick in CronSim(schedule, after.astimezone(ZoneInfo(zone))))
    return next(tick for tick in ticks if tick > after)


def latest_tick(schedule: str, zone: str, missed: datetime, now: datetime) -> datetime:
    """The last tick up to `now`, given one that is known to have passed."""
    ticks = (tick.astimezone(UTC) for tick in CronSim(schedule, now.astimezone(ZoneInfo(zone)), reverse=True))
    latest = max(missed, next((tick for tick in ticks if tick <= now), missed))
    while (following := next_tick(schedule, zone, latest)) <= now:  # going back misses the ticks that a gap moved
        latest = following
    return latest


def in_words(schedule: str, zone: str) -> str:
    return f"{CronSim(schedule, datetime.now(UTC)).explain()} ({zone})"
