"""Parses the CSS of an HTML mail: its rules and colours, what it loads, and what text it writes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tinycss2
from tinycss2 import color4

from content.html import selectors
from content.html.selectors import Budget, Selector, TooComplex

MAX_CHARACTERS = 200_000  # of distinct CSS; Gmail cuts a whole mail off at half of that
MAX_NESTING = 20

# These can put text on the page.
_WRITING = {
    "content",
    "quotes",
    "list-style",
    "list-style-type",
    "text-overflow",
    "text-emphasis",
    "text-emphasis-style",
    "hyphenate-character",
}
_REVERSING = {"bidi-override", "isolate-override"}
_NOT_ABOUT_ELEMENTS = ("keyframes", "font-face", "page", "counter-style", "property")


class Colour(NamedTuple):
    """Each from 0 to 1."""

    red: float
    green: float
    blue: float
    alpha: float = 1

    def over(self, ground: "Colour", opacity: float = 1) -> "Colour":
        share = self.alpha * opacity
        red, green, blue = (own * share + other * (1 - share) for own, other in zip(self[:3], ground[:3], strict=True))
        return Colour(red, green, blue)

    @property
    def luminance(self) -> float:
        return float(0.2126 * self.red**2.2 + 0.7152 * self.green**2.2 + 0.0722 * self.blue**2.2)


BLACK = Colour(0, 0, 0)
WHITE = Colour(1, 1, 1)
TRANSPARENT = Colour(0, 0, 0, 0)
CURRENT = "currentcolor"


def colour_of(token: Any) -> Colour | str | None:
    """The colour that a CSS token names, or `CURRENT`."""
    try:
        colour = color4.parse_color(token)
    except ValueError:  # an empty color()
        return None
    if colour is None or isinstance(colour, str):
        return colour and CURRENT
    if colour.space in ("hsl", "hwb"):
        colour = colour.to("srgb")
    channels = [channel or 0 for channel in colour.coordinates]
    # For the wider colour spaces, the lightness is enough to tell whether text stands out.
    if colour.space in ("lab", "lch"):
        channels = [channels[0] / 100] * 3
    elif colour.space in ("oklab", "oklch"):
        channels = [channels[0]] * 3
    return Colour(*(min(max(channel, 0), 1) for channel in (*channels, colour.alpha)))


def attribute_colour(value: str) -> str:
    """As CSS. An attribute such as bgcolor may leave out the #."""
    value = value.strip()
    if re.fullmatch("[0-9a-fA-F]{6}", value):
        return f"#{value}"
    if re.fullmatch(r"#?\w{1,30}", value):
        return value
    return ""


def contrast(first: Colour, second: Colour) -> float:
    """From 1, for equal brightness, to 21."""
    darker, lighter = sorted([first.luminance, second.luminance])
    return (lighter + 0.05) / (darker + 0.05)


def look_the_same(first: Colour, second: Colour) -> bool:
    apart = max(abs(one - other) for one, other in zip(first[:3], second[:3], strict=True))
    return apart < 0.25 and contrast(first, second) < 1.25


@dataclass(frozen=True, eq=False)
class Declaration:
    name: str
    value: list[Any]  # tokens, without white space
    important: bool


@dataclass(frozen=True, eq=False)
class Rule:
    selector: Selector
    declarations: list[Declaration]
    certain: bool  # not so under @media, for example
    other_scheme: bool  # for dark mode or paper, whose colours a reviewer does not get


@dataclass
class Styles:
    """All the CSS of one mail. Its methods raise `TooComplex`."""

    rules: list[Rule] = field(default_factory=list)
    addresses: list[str] = field(default_factory=list)  # what it loads
    writing: list[str] = field(default_factory=list)  # the declarations that add text or reverse it
    _inline: dict[str, list[Declaration]] = field(default_factory=dict)
    _budget: Budget = field(default_factory=lambda: Budget(MAX_CHARACTERS))

    def add_sheet(self, css: str, media: str = "") -> None:
        if media.strip().lower() not in ("", "all", "screen"):
            css = f"@media {media} {{{css}}}"
        self._add_block(tinycss2.parse_stylesheet(self._tokens(css)), [], ())

    def inline(self, css: str) -> list[Declaration]:
        """Those of a style attribute."""
        if css not in self._inline:
            self._inline[css] = self._declarations(tinycss2.parse_blocks_contents(self._tokens(css)))
        return self._inline[css]

    def _tokens(self, css: str) -> list[Any]:
        self._budget.spend(len(css))
        try:
            tokens: list[Any] = tinycss2.parse_component_value_list(css, skip_comments=True)
        except ValueError:  # a number with thousands of digits
            raise TooComplex from None
        self.addresses += _addresses(tokens)
        return tokens

    def _add_block(self, nodes: list[Any], applies_to: list[Selector], conditions: tuple[str, ...]) -> None:
        declarations = self._declarations(nodes)
        if declarations:
            other_scheme = any(_is_other_scheme(condition) for condition in conditions)
            for selector in applies_to:
                self.rules.append(Rule(selector, declarations, not (conditions or selector.approximate), other_scheme))
        for node in nodes:
            if node.type not in ("qualified-rule", "at-rule") or node.content is None:
                continue
            inside = tinycss2.parse_blocks_contents(node.content)
            if node.type == "qualified-rule":
                own = list(selectors.parse(node.prelude))
                if applies_to:  # nested, and matched without the rule around it
                    self._add_block(inside, own, (*conditions, "nested"))
                else:
                    self._add_block(inside, own, conditions)
            elif not node.lower_at_keyword.endswith(_NOT_ABOUT_ELEMENTS):
                self._budget.spend(len(applies_to))
                condition = tinycss2.serialize(node.prelude).strip().lower()[:200]
                self._add_block(inside, applies_to, (*conditions, condition))
            elif node.lower_at_keyword == "counter-style":
                self.writing.append(node.serialize()[:200])

    def _declarations(self, nodes: list[Any]) -> list[Declaration]:
        found = []
        for node in nodes:
            if node.type == "declaration":
                name = node.name if node.name.startswith("--") else node.lower_name.removeprefix("-webkit-")
                value = [token for token in node.value if token.type != "whitespace"]
                found.append(Declaration(name, value, node.important))
                if _writes(name, value):
                    self.writing.append(" ".join(node.serialize().split())[:200])
        return found


def _is_other_scheme(condition: str) -> bool:
    return condition in ("print", "only print") or ("prefers-color-scheme" in condition and "dark" in condition)


def _writes(name: str, value: list[Any]) -> bool:
    if name == "unicode-bidi":
        return any(token.type == "function" or keyword(token) in _REVERSING for token in value)
    if name not in _WRITING:
        return False
    has_text = any(token.type == "string" and token.value.strip() for token in value)
    return has_text or any(token.type == "function" and token.lower_name != "url" for token in value)


def keyword(token: Any) -> str:
    if token.type == "ident":
        return str(token.lower_value)
    return ""


def address_of(token: Any) -> str | None:
    if token.type == "url":
        return str(token.value)
    if token.type == "function" and token.lower_name.endswith(("url", "image-set")):
        return next((part.value for part in token.arguments if part.type in ("string", "url")), None)
    return None


def _addresses(tokens: list[Any], depth: int = 0) -> Iterator[str]:
    if depth > MAX_NESTING:
        raise TooComplex
    importing = False
    for token in tokens:
        address = address_of(token)
        if address:
            yield address
        elif importing and token.type == "string":
            yield token.value
        if token.type == "function":
            yield from _addresses(token.arguments, depth + 1)
        elif token.type.endswith("block"):
            yield from _addresses(token.content, depth + 1)
        if token.type != "whitespace":
            importing = token.type == "at-keyword" and token.lower_value == "import"
