"""The figures of a text that appear in none of its sources. No model is involved."""

import re
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from content.figures import numerals
from content.figures.numerals import Numeral
from content.secrets.secret_shapes import MASK

LISTED = 50
CONTEXT = 50  # characters on each side

# What holds digits without stating a figure: links, addresses, ids, masks, and the numbering of a list.
_NO_FIGURES = re.compile(
    rf"{MASK.pattern}|(?:https?://|www\.)[!#-;=?-~]+|(?<![\w.+-])[A-Za-z0-9_.+-]{{1,64}}+@[A-Za-z0-9.-]+"
    r"|\b[0-9a-fA-F]{8}-(?:[0-9a-fA-F]{4}-){3}[0-9a-fA-F]{12}|^[ \t#]{0,12}[0-9]{1,2}[.)](?= )",
    re.MULTILINE,
)
_IN_A_NAME = re.compile(
    r"(?<=[A-Za-z_])(?<!USD|EUR|GBP|JPY|KRW|CHF|INR|CNY)(?<![0-9]T)(?![0-9]{4,}+\b)|[0-9]+[A-Za-z]+[0-9]"
)
_SMALL_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905


@dataclass(frozen=True)
class Figure:
    where: str  # "Subject", "Text"
    before: str
    spelled: str
    after: str
    rounds: str = ""  # the source's figure that it is a rounding of


@dataclass(frozen=True)
class Check:
    checked: int  # distinct figures
    missing: int
    listed: list[Figure]  # the first of those missing


def check(texts: Iterable[tuple[str, str]], sources: Iterable[tuple[str, str]]) -> Check:
    """Both are pairs of a name and a text."""
    claims: dict[Hashable, tuple[str, str, Numeral]] = {}
    for where, text in texts:
        for numeral in _claims(text):
            claims.setdefault(numeral.means[0], (where, text, numeral))
    evidence = _Evidence(sources if claims else ())
    missing = [claim for claim in claims.values() if not evidence.has(claim[2])]
    return Check(len(claims), len(missing), [_in_context(*claim, evidence) for claim in missing[:LISTED]])


def _claims(text: str) -> Iterator[Numeral]:
    text = _NO_FIGURES.sub(lambda found: "\0" * len(found[0]), numerals.plain(text))
    return (numeral for numeral in numerals.scan(text) if not _IN_A_NAME.match(text, numeral.start))


def _in_context(where: str, text: str, numeral: Numeral, evidence: "_Evidence") -> Figure:
    start, end = numeral.start, numeral.end
    before, after = text[max(start - CONTEXT, 0) : start], text[end : end + CONTEXT]
    if "\n" not in before and start > CONTEXT:
        before = "…" + (before.partition(" ")[2] or before)
    if "\n" not in after and end + CONTEXT < len(text):
        after = (after.rpartition(" ")[0] or after) + "…"
    before, after = before.rpartition("\n")[2].lstrip(), after.partition("\n")[0].rstrip()
    return Figure(where, before, text[start:end][:60], after, evidence.rounded_to(numeral))


class _Evidence:
    def __init__(self, sources: Iterable[tuple[str, str]]) -> None:
        self.known: set[Hashable] = set()
        self.spellings: dict[bool, dict[Decimal, str]] = {False: {}, True: {}}  # of amounts, and of percentages
        self.ordered: dict[bool, list[Decimal]] = {}
        for name, text in sources:
            self._add(text, table=name.lower().endswith(".csv"))
            self._add(name, table=False)

    def _add(self, text: str, table: bool) -> None:
        for numeral in numerals.scan(numerals.plain(MASK.sub(lambda mask: "\0" * len(mask[0]), text)), table=table):
            self.known.update(numeral.means, numeral.implies, numeral.parts)
            if numeral.value is not None:
                self.spellings[numeral.percent][numeral.value] = text[numeral.start : numeral.end]
        words = set(re.findall("[a-z]{3,}", text.lower()))
        self.known.update(Decimal(number) for number, word in enumerate(_SMALL_WORDS) if word in words)

    def has(self, numeral: Numeral) -> bool:
        return not self.known.isdisjoint(numeral.means) or bool(numeral.parts and self.known.issuperset(numeral.parts))

    def rounded_to(self, numeral: Numeral) -> str:
        """The source's spelling of a figure that rounds to this one, if this one has at least two digits."""
        if numeral.value is None or len(numeral.value.as_tuple().digits) < 2:
            return ""
        spellings = self.spellings[numeral.percent]
        half = Decimal(5).scaleb(int(numeral.value.as_tuple().exponent) - 1)
        if numeral.percent not in self.ordered:
            self.ordered[numeral.percent] = sorted(spellings)
        values = self.ordered[numeral.percent]
        nearest = bisect_left(values, numeral.value - half)
        return spellings[values[nearest]] if nearest < len(values) and values[nearest] < numeral.value + half else ""
