"""Colours in an HTML mail, and whether text in one can be read on another."""

import re
from typing import Any, NamedTuple

from tinycss2 import color4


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


def parse(token: Any) -> Colour | str | None:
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


def from_attribute(value: str) -> str:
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
