"""Which values of a column are unlike the rest. These are heuristics: they order a table, and hide nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from decimal import Decimal

MIN_SENTENCE = 5  # words

_LEFT_OVER = re.compile(r"none|null|nil|nan|undefined|unknown|n/?a|tbd|todo|\[object \w+\]|-+|\?+", re.IGNORECASE)
_NUMBER = re.compile(r"[^\w\s]{0,2} ?[-−]?\d[\d.,' \xa0\u202f]{0,40}[^\w\s]?")
_HOST = re.compile(r"(?:://|\bwww\.)([^\s/\"'<>)]+)|(?<![@\w.-])((?:[a-z0-9-]+\.)+[a-z]{2,})(?![@\w.-]*[@\w])")
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|[\u0e00-\u0eff]{1,5}|[^\s\u3040-\u9fff\u0e00-\u0eff]+")
_SENTENCE = re.compile(r"(?:[^.!?。！？\n<>]|[.!?](?=\w))+")
_FULL_STOP = re.compile(r"(?:^|\s)[^\W\dA-Z]{2,}[.!?](?!\w)|[!。！]")
_PARTICLES = ("van", "von", "der", "den", "del", "dos", "das", "bin", "ben", "ter", "ten", "della")  # of names
_DIGITS = re.compile(r"\d+")
_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w-]{8,}")

Trait = tuple[str, Hashable]  # what to say of a value that has it, and which one of that kind it is


def few_of(total: int) -> int:
    """How many of so many can share something, and still be the exception."""
    if total < 3:
        return 0
    return max(1, min(total // 4, max(5, total // 20)))


def among_values(values: Mapping[int, str]) -> dict[int, str]:
    """For each odd one, by its key, the end of a sentence that says why."""
    counts = Counter(values.values())
    few = few_of(len(values))
    numbers = {value for value in counts if _NUMBER.fullmatch(value)}
    is_numeric = sum(counts[value] for value in numbers) >= len(values) - few
    unusual = _unusual_choices(counts, few)
    traits = {value: list(_traits(value, counts[value])) for value in counts}
    for value, found in traits.items():
        if is_numeric and value not in numbers:
            found.append(("is not a number", None))
        if value in unusual:
            found.append(("is not one of the usual values", value))
    odd = _much_longer(counts, few) | _with_rare_traits(traits, counts, few)
    return {key: odd[value] for key, value in values.items() if value in odd}


def _unusual_choices(counts: Counter[str], few: int) -> set[str]:
    """Where nearly all have one of a few values, those that are far rarer than any of these."""
    usual = [count for count in counts.values() if count > few]
    total = counts.total()
    if total - sum(usual) > few:
        return set()
    return {value for value, count in counts.items() if 4 * count <= min(usual) and count <= few}


def _traits(value: str, times: int) -> Iterator[Trait]:
    """The most telling first."""
    text = value.strip()
    if not text:
        yield "is empty", None
        return
    if _LEFT_OVER.fullmatch(text):
        yield "looks like a missing value", None
    if "." in text or "://" in text:
        for after_scheme, bare in _HOST.findall(text):
            yield "has a link that the others lack", after_scheme.lower() or bare
    if len(text) > 2 * MIN_SENTENCE:
        for sentence in _SENTENCE.findall(text):
            words = _WORD.findall(sentence)
            if len(words) >= MIN_SENTENCE and sum(map(str.istitle, words)) <= len(words) // 2:  # not a long name
                yield "has a sentence that the others lack", _DIGITS.sub("0", sentence.strip())
    if _FULL_STOP.search(text):
        yield "has words that the others lack", None
    if "<" in text or "](" in text or "{" in text:
        yield "has markup, unlike the others", None
    if any(len(word) > 2 and word.isalpha() and word.islower() and word not in _PARTICLES for word in text.split()):
        yield "has a word in lower case, unlike the others", None
    if _DIGITS.search(text):
        yield "has a figure, unlike the others", None
    if times > 1 and _IDENTIFIER.fullmatch(text):
        yield "is the same as in another row", None
    yield "is empty in the others", None


def _with_rare_traits(traits: Mapping[str, list[Trait]], counts: Counter[str], few: int) -> dict[str, str]:
    times = Counter[Trait]()
    for value, found in traits.items():
        for trait in set(found):
            times[trait] += counts[value]
    rare = {trait for trait, count in times.items() if count <= few}
    having: dict[str, set[str]] = defaultdict(set)
    for value, found in traits.items():
        for why, _ in rare.intersection(found):
            having[why].add(value)
    # Where most have a link or a sentence of their own, having one says nothing.
    most = max(few, min(2 * few, counts.total() // 8))
    telling = {why for why, values in having.items() if sum(counts[value] for value in values) <= most}
    odd: dict[str, str] = {}
    for value in set().union(*(having[why] for why in telling)):
        odd[value] = next(trait[0] for trait in traits[value] if trait in rare and trait[0] in telling)
    return odd


def _much_longer(counts: Counter[str], few: int) -> dict[str, str]:
    lengths = {value: len(_WORD.findall(value)) + len(value) // 40 for value in counts}
    ranked = sorted(map(lengths.__getitem__, counts.elements()))
    usual = ranked[-few - 1]
    return {value: "is much longer than the others" for value, length in lengths.items() if length > 1.3 * usual + 3}


def among_addresses(addresses: Mapping[int, str]) -> dict[int, str]:
    counts = Counter(addresses.values())
    few = few_of(len(addresses))
    repeated = [key for key, address in addresses.items() if counts[address] > 1]
    if len(repeated) <= min(2 * few, len(addresses) // 2):
        return dict.fromkeys(repeated, "is the same as in another row")
    unusual = _unusual_choices(counts, few)
    return {key: "is not one of the usual addresses" for key, address in addresses.items() if address in unusual}


def among_amounts(amounts: Mapping[int, tuple[Decimal, str]]) -> dict[int, str]:
    """Each is a number and its unit. Only those of one unit are compared."""
    by_unit: dict[str, dict[int, Decimal]] = defaultdict(dict)
    for key, (number, unit) in amounts.items():
        by_unit[unit][key] = number
    odd: dict[int, str] = {}
    for numbers in by_unit.values():
        few = few_of(len(numbers))
        if len(numbers) <= few_of(len(amounts)):
            odd |= dict.fromkeys(numbers, "is in another currency")
            continue
        ranked = sorted(numbers.values())
        low, high = ranked[few], ranked[-few - 1]
        for key, number in numbers.items():
            if number <= 0 < low:
                odd[key] = "is zero or less"
            elif number > 4 * high > 0:
                odd[key] = "is far larger than the others"
            elif 50 * abs(number) < low:
                odd[key] = "is far smaller than the others"
    return odd


def among_times(times: Mapping[int, float]) -> dict[int, str]:
    """In seconds."""
    ranked = sorted(times.values())
    few = few_of(len(ranked))
    early, late = ranked[few], ranked[-few - 1]
    margin = max(2 * (late - early), 3600)
    return {key: "is far from the others" for key, at in times.items() if not early - margin <= at <= late + margin}
