"""CSS selectors, matched at a bounded cost: the mail's author chooses both the selectors and the elements.

cssselect2 has no such bound, and refuses selectors that it does not know, though a browser may hide text by them.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

from tinycss2.nth import parse_nth

MAX_TOKENS = 100  # in one selector

_COMBINATORS = (">", "+", "~")
_COMPARISONS: dict[str, Callable[[str, str], bool]] = {
    "=": operator.eq,
    "^=": str.startswith,
    "$=": str.endswith,
    "*=": operator.contains,
    "~=": lambda value, word: word in value.split(),
    "|=": lambda value, start: f"{value}-".startswith(f"{start}-"),
}
# These apply once the reader does something, or to something other than the element's own text.
_NOT_AT_REST = {"hover", "active", "focus", "focus-within", "focus-visible", "visited", "checked", "target"}
_NOT_THE_TEXT = {"before", "after", "marker", "selection", "placeholder"}


class TooComplex(Exception):
    """Checking this would take too long."""


@dataclass
class Budget:
    _left: int

    def spend(self, amount: int = 1) -> None:
        self._left -= amount
        if self._left < 0:
            raise TooComplex


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    parent: "Element | None" = None
    position: tuple[int, int] | None = None  # the line and column of its start tag; None for <html> and <body>
    children: list["Element"] = field(default_factory=list)
    index: int = 0  # among its parent's children
    names: frozenset[str] = frozenset()  # "td", ".price", "#total"


@dataclass
class Compound:
    """What one element must be, and how it stands to the element of the compound before."""

    combinator: str
    names: set[str] = field(default_factory=set)
    attributes: list[tuple[str, str, str]] = field(default_factory=list)
    places: list[tuple[int, int, bool]] = field(default_factory=list)  # step, offset, whether counted from the end


@dataclass
class Selector:
    compounds: list[Compound]
    specificity: tuple[int, int, int] = (0, 0, 0)
    approximate: bool = False  # it has a condition that is not tested, so it may match more here than in a browser

    def matches(self, element: Element, budget: Budget) -> bool:
        return self._matches(len(self.compounds) - 1, element, budget)

    def _matches(self, at: int, element: Element, budget: Budget) -> bool:
        compound = self.compounds[at]
        budget.spend(1 + len(compound.places))
        if not compound.names <= element.names or not _passes_tests(compound, element, budget):
            return False
        return at == 0 or any(self._matches(at - 1, other, budget) for other in _related(element, compound.combinator))


@lru_cache(maxsize=64)
def names_of(tag: str, classes: str, id: str | None) -> frozenset[str]:
    names = {tag, *(f".{name}" for name in set(classes.split()))}
    if id:
        names.add(f"#{id}")
    return frozenset(names)


def _passes_tests(compound: Compound, element: Element, budget: Budget) -> bool:
    for name, comparison, expected in compound.attributes:
        value = element.attributes.get(name)
        budget.spend(1 + len(value or "") // 50)
        if value is None or (comparison and not _COMPARISONS[comparison](value.lower(), expected)):
            return False
    for step, offset, from_end in compound.places:
        place = element.index + 1
        if from_end and element.parent:
            place = len(element.parent.children) - element.index
        if place != offset and (step == 0 or (place - offset) % step or (place - offset) // step < 0):
            return False
    return True


def _related(element: Element, combinator: str) -> Iterator[Element]:
    """Nearest first."""
    while parent := element.parent:
        if combinator in (" ", ">"):
            element = parent
        elif element.index:
            element = parent.children[element.index - 1]
        else:
            return
        yield element
        if combinator in (">", "+"):
            return


def parse(prelude: list[Any]) -> Iterator[Selector]:
    """The selectors of a rule that can apply to the text of a mail as it opens."""
    groups = [list(tokens) for is_comma, tokens in groupby(prelude, lambda token: token == ",") if not is_comma]
    if any(len(tokens) > MAX_TOKENS for tokens in groups):
        raise TooComplex
    yield from filter(None, map(_selector, groups))


def _selector(tokens: list[Any]) -> Selector | None:
    selector = Selector([])
    combinator, prefix = " ", ""
    ids = classes = tags = 0
    for token in tokens:
        if token.type == "whitespace":
            combinator = combinator or " "
            continue
        if token in _COMBINATORS:
            combinator = token.value
            continue
        if combinator:
            selector.compounds.append(Compound(combinator))
            combinator = ""
        compound = selector.compounds[-1]
        if token in (".", ":"):
            prefix = token.value
            continue

        if prefix == ":" and token.type in ("ident", "function"):
            if not _add_pseudo_class(selector, token):
                return None
            classes += 1
        elif prefix == "." and token.type == "ident":
            compound.names.add(f".{token.value}")
            classes += 1
        elif token.type == "ident":
            compound.names.add(token.lower_value)
            tags += 1
        elif token.type == "hash":
            compound.names.add(f"#{token.value}")
            ids += 1
        elif token.type == "[] block":
            _add_attribute(selector, [part for part in token.content if part.type != "whitespace"])
            classes += 1
        elif token != "*":
            selector.approximate = True
        prefix = ""
    if not selector.compounds:
        return None
    selector.specificity = (ids, classes, tags)
    return selector


def _add_pseudo_class(selector: Selector, token: Any) -> bool:
    """False if the selector cannot apply."""
    compound = selector.compounds[-1]
    if token.type == "function":
        nth = None
        if token.lower_name in ("nth-child", "nth-last-child"):
            with suppress(StopIteration, AttributeError, ValueError):  # how the parser refuses one that is cut short
                nth = parse_nth(token.arguments)
        if nth:
            compound.places.append((nth[0], nth[1], token.lower_name == "nth-last-child"))
        else:
            selector.approximate = True
        return True
    name = token.lower_value
    if name in ("first-child", "last-child"):
        compound.places.append((0, 1, name == "last-child"))
    elif name == "root":
        compound.names.add("html")
    elif name in ("link", "any-link"):
        compound.attributes.append(("href", "", ""))
    else:
        selector.approximate = True
    return name not in _NOT_AT_REST and name not in _NOT_THE_TEXT and name != "empty"


def _add_attribute(selector: Selector, parts: list[Any]) -> None:
    match parts:
        case [name] if name.type == "ident":
            selector.compounds[-1].attributes.append((name.lower_value, "", ""))
        case [name, sign, value] if (
            name.type == "ident" and sign in [*_COMPARISONS] and value.type in ("ident", "string")
        ):
            selector.compounds[-1].attributes.append((name.lower_value, sign.value, value.value.lower()))
        case _:
            selector.approximate = True
