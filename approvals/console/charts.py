"""The overview's charts, laid out in percentages so that the SVG fits any width and its text keeps its size."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import count

from django.utils import timezone

from approvals.console.models import Hour
from approvals.console.rollup import WAITS
from approvals.waits import duration

TOP = 10.0
FLOOR = 87.0
_OUTCOMES = {
    "Sent": ("sent",),
    "Rejected": ("rejected",),
    "Expired or cancelled": ("expired", "cancelled"),
    "Unknown": ("unknown",),
    "Failed": ("failed",),
}
_AXES = {1: ("Hour", 6), 7: ("Day", 2), 30: ("Day", 7)}  # by days shown: the unit, and the columns to a tick
_BANDS = {"<1m": 60, "<5m": 300, "<15m": 900, "<1h": 3600, "<4h": 14400, "<1d": 86400, "longer": float("inf")}


@dataclass(frozen=True)
class Column:
    label: str
    tick: str  # under the axis, if there is room
    values: Sequence[int]


@dataclass(frozen=True)
class Chart:
    name: str
    headline: str
    caption: str
    axis: str
    series: Sequence[str]
    columns: Sequence[Column]

    @property
    def legend(self) -> list[tuple[str, int]]:
        return [(name, sum(column.values[n] for column in self.columns)) for n, name in enumerate(self.series)]

    @property
    def is_empty(self) -> bool:
        return not any(any(column.values) for column in self.columns)

    @property
    def ceiling(self) -> int:
        """Round, and even, so that the middle line is a whole number too."""
        highest = max(sum(column.values) for column in self.columns)
        steps = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
        return next(step for step in steps if step >= highest)

    @property
    def lines(self) -> list[tuple[str, str]]:
        return [(f"{FLOOR - (FLOOR - TOP) * part:.2f}%", _short(self.ceiling * part)) for part in (1, 0.5, 0)]

    @property
    def ticks(self) -> list[tuple[str, str]]:
        return [(f"{self._middle(n):.2f}%", column.tick) for n, column in enumerate(self.columns) if column.tick]

    @property
    def bars(self) -> list[dict[str, str]]:
        scale = (FLOOR - TOP) / self.ceiling
        width = 72 / len(self.columns)
        found = []
        for n, column in enumerate(self.columns):
            y = FLOOR
            for name, value in zip(self.series, column.values, strict=True):
                if value:
                    height = max(value * scale, 1)  # one failure among thousands still shows
                    y -= height
                    place = {"x": self._middle(n) - width / 2, "y": y, "width": width, "height": height}
                    words = {"series": name, "title": f"{column.label}: {value:,} {name.lower()}"}
                    found.append({key: f"{number:.2f}%" for key, number in place.items()} | words)
        return found

    def _middle(self, n: int) -> float:
        return 100 * (n + 0.5) / len(self.columns)


def _short(number: float) -> str:
    if number >= 1e6:
        return f"{number / 1e6:g}M"
    if number >= 1e3:
        return f"{number / 1e3:g}k"
    return f"{number:g}"


def charts(days: int, zone: tzinfo) -> list[Chart]:
    axis, tick_every = _AXES[days]
    periods = _hours(zone) if axis == "Hour" else _days(days, zone)
    total = sum((counts for _, _, counts in periods), Counter[str]())

    def over_time(name: str, counted: str, series: Mapping[str, Sequence[str]]) -> Chart:
        columns = []
        for n, (label, tick, counts) in enumerate(periods):
            values = [sum(counts[key] for key in keys) for keys in series.values()]
            columns.append(Column(label, tick if n % tick_every == tick_every // 2 else "", values))
        return Chart(name, f"{total[counted]:,}", counted, axis, list(series), columns)

    return [
        over_time("Volume", "submitted", {"Submitted": ("submitted",)}),
        _decisions({wait: total[f"wait:{wait}"] for wait in WAITS}),
        over_time("Outcomes", "sent", _OUTCOMES),
    ]


def _hours(zone: tzinfo) -> list[tuple[str, str, Counter[str]]]:
    now = timezone.now().replace(minute=0, second=0, microsecond=0)
    starts = [now - timedelta(hours=ago) for ago in reversed(range(24))]
    stored = dict(Hour.objects.filter(start__gte=starts[0]).values_list("start", "counts"))
    return [(f"{s.astimezone(zone):%a %H:%M}", f"{s.astimezone(zone):%H:%M}", Counter(stored.get(s))) for s in starts]


def _days(days: int, zone: tzinfo) -> list[tuple[str, str, Counter[str]]]:
    today = timezone.now().astimezone(zone).date()
    tallies: dict[date, Counter[str]] = {today - timedelta(days=ago): Counter() for ago in reversed(range(days))}
    since = datetime.combine(min(tallies), time(), zone).astimezone(UTC)
    for start, counts in Hour.objects.filter(start__gte=since).values_list("start", "counts"):
        tallies.get(start.astimezone(zone).date(), Counter()).update(counts)
    return [(f"{day:%a} {day.day} {day:%b}", f"{day.day} {day:%b}", counts) for day, counts in tallies.items()]


def _decisions(waits: Mapping[int, int]) -> Chart:
    columns = []
    low = 0.0
    for tick, high in _BANDS.items():
        label = f"Over {duration(low)}" if tick == "longer" else f"{duration(low)} to {duration(high)}"
        columns.append(Column(label, tick, [sum(n for wait, n in waits.items() if low <= wait < high)]))
        low = high
    if not any(waits.values()):
        return Chart("Time to decision", "–", "median", "Time", ["Decisions"], columns)
    caption = f"median, roughly; nine in ten within {duration(_quantile(waits, 0.9))}"
    return Chart("Time to decision", duration(_quantile(waits, 0.5)), caption, "Time", ["Decisions"], columns)


def _quantile(waits: Mapping[int, int], share: float) -> float:
    left = share * sum(waits.values())
    for low, high in zip(WAITS, (*WAITS[1:], WAITS[-1]), strict=True):
        if waits[low] >= left:
            return max(low + (high - low) * left / waits[low], 1)
        left -= waits[low]
    return WAITS[-1]
