"""Follows the cascade far enough to tell whether the text of each element can be seen."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from content.html import selectors, styles
from content.html.selectors import Budget, Element
from content.html.styles import BLACK, TRANSPARENT, WHITE, Colour, Declaration, Rule, Styles, keyword

MAX_STEPS = 300_000

TINY = 3  # pixels: text or a box below this cannot be read
FAR = 500  # pixels: text moved this far is off the page

_NEVER_SHOWN = {"title", "template", "script", "noscript", "noembed", "noframes", "iframe", "datalist", "dialog", "rp"}
_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 38, "mm": 3.8, "q": 1, "rem": 16, "vw": 6, "vh": 6}
_NAMED_SIZES = {"xx-small", "x-small", "small", "medium", "large", "x-large", "xx-large", "xxx-large", "initial"}
_DISPLAYS = ("none", "block", "inline", "table", "flex", "grid", "contents", "list-item", "flow-root", "initial")
_OFFSETS = ("text-indent", "left", "right", "top", "bottom", "margin", "margin-left", "margin-top")
_BOXES = ("width", "height", "max-width", "max-height")
_COLOURING = ("color", "text-fill-color", "background", "background-color", "background-image")

Values = dict[str, list[Any]]


@dataclass(frozen=True, eq=False)
class ComputedStyle:
    """What an element passes on to its text and its children."""

    removed: bool = False  # its box, or one around it, does not show
    invisible: bool = False
    not_in_outlook: bool = False
    size: float = 16
    opacity: float = 1
    colour: Colour = BLACK
    backgrounds: tuple[Colour, ...] = (WHITE,)  # several for a gradient, and none for an embedded picture
    missing_picture: bool = False  # behind it is a picture that the frame does not load
    variables: Values = field(default_factory=dict)

    @property
    def is_out_of_sight(self) -> bool:
        return self.removed or self.invisible or self.size < TINY or self.opacity < 0.1

    @property
    def blends_in(self) -> bool:
        if self.colour.alpha * self.opacity < 0.1:
            return True
        if self.missing_picture or not self.backgrounds:
            return False
        return all(styles.look_the_same(self.colour.over(each, self.opacity), each) for each in self.backgrounds)

    @property
    def needs_its_picture(self) -> bool:
        return self.missing_picture and any(styles.contrast(self.colour, each) < 3 for each in self.backgrounds)


@dataclass(frozen=True, eq=False)
class Appearance:
    """Which conditional rules hold depends on the recipient's screen, so both extremes are kept."""

    plain: ComputedStyle
    conditional: ComputedStyle
    may_be_removed: bool = False  # by any one conditional rule

    @property
    def is_out_of_sight(self) -> bool:
        return self.may_be_removed or self.plain.is_out_of_sight or self.conditional.is_out_of_sight

    @property
    def blends_in(self) -> bool:
        return self.plain.blends_in or self.conditional.blends_in


def appearances(elements: list[Element], css: Styles, painted: set[str]) -> dict[Element, Appearance]:
    """`elements` has parents first. Only the `painted` tags get a background. Raises `TooComplex`."""
    cascade = _Cascade(elements, css, painted)
    found: dict[Any, Appearance] = {None: Appearance(ComputedStyle(), ComputedStyle())}  # what <html> inherits
    for element in elements:
        found[element] = cascade.appearance(element, found[element.parent])
    return found


class _Cascade:
    def __init__(self, elements: list[Element], css: Styles, painted: set[str]) -> None:
        self.css = css
        self.painted = painted
        self.budget = Budget(MAX_STEPS)
        self.known: dict[tuple[Any, ...], Appearance] = {}
        body = next(element for element in elements if element.tag == "body")
        self.link_colour = styles.attribute_colour(body.attributes.get("link", "")) or "#00e"

        present: set[str] = set()
        for element in elements:
            given = element.attributes
            element.names = selectors.names_of(element.tag, given.get("class", ""), given.get("id"))
            present |= element.names
        self.rules_by_name: dict[str, list[tuple[int, Rule]]] = defaultdict(list)
        for rank, rule in enumerate(sorted(css.rules, key=lambda rule: rule.selector.specificity)):
            if all(compound.names <= present for compound in rule.selector.compounds):
                self.rules_by_name[min(rule.selector.compounds[-1].names, default="*")].append((rank, rule))

    def appearance(self, element: Element, parent: Appearance) -> Appearance:
        rules: tuple[Rule, ...] = ()
        if self.rules_by_name:
            candidates = sorted(entry for name in ("*", *element.names) for entry in self.rules_by_name.get(name, ()))
            rules = tuple(rule for _, rule in candidates if rule.selector.matches(element, self.budget))
        implied, inline = self._implied_css(element), element.attributes.get("style", "")
        if not (rules or implied or inline):
            return parent
        key = (parent, rules, implied, inline, element.tag in self.painted)
        if key not in self.known:
            self.known[key] = self._compute(*key)
        return self.known[key]

    def _implied_css(self, element: Element) -> str:
        """What its tag and its attributes say."""
        tag, given, css = element.tag, element.attributes, ""
        if tag in _NEVER_SHOWN or "hidden" in given:
            css += "display:none;"
        if tag == "a" and "href" in given:
            css += f"color:{self.link_colour};"
        if tag == "font":
            css += f"color:{styles.attribute_colour(given.get('color', ''))};"
            if "size" in given:
                css += "font-size:medium;"
        if tag == "body":
            css += f"color:{styles.attribute_colour(given.get('text', ''))};"
        if tag in ("body", "table", "thead", "tbody", "tfoot", "tr", "td", "th"):
            if "bgcolor" in given:
                css += f"background-color:{styles.attribute_colour(given['bgcolor'])};"
            if given.get("background"):
                css += "background-image:url(picture);"
        return css

    def _compute(
        self, parent: Appearance, rules: tuple[Rule, ...], implied: str, inline: str, paints: bool
    ) -> Appearance:
        first, last = self.css.inline(implied), self.css.inline(inline)

        def look(around: ComputedStyle, chosen: Iterable[Rule]) -> ComputedStyle:
            declarations = [*first, *(each for rule in chosen for each in _for_this_screen(rule)), *last]
            return _computed(around, declarations, paints, self.budget)

        plain = look(parent.plain, [rule for rule in rules if rule.certain])
        uncertain = [rule for rule in rules if not rule.certain]
        if not uncertain and parent.conditional is parent.plain:
            return Appearance(plain, plain, parent.may_be_removed)
        conditional = look(parent.conditional, rules)
        removed = any(_computed(ComputedStyle(), rule.declarations, paints, self.budget).removed for rule in uncertain)
        return Appearance(plain, conditional, parent.may_be_removed or removed)


def _for_this_screen(rule: Rule) -> list[Declaration]:
    if rule.other_scheme:
        return [each for each in rule.declarations if each.name not in _COLOURING and not each.name.startswith("--")]
    return rule.declarations


def _computed(parent: ComputedStyle, declarations: list[Declaration], paints: bool, budget: Budget) -> ComputedStyle:
    """From its declarations, the weakest first."""
    budget.spend(5 + len(declarations))
    declarations = sorted(declarations, key=lambda declaration: declaration.important)
    variables = parent.variables
    own = {each.name: each.value for each in declarations if each.name.startswith("--")}
    if own:
        budget.spend(len(variables) // 10)
        variables = variables | own

    look = replace(parent, variables=variables)
    box: Values = {}
    fill: Colour | str = TRANSPARENT
    layers: list[Any] = []
    for declaration in declarations:
        name, value = declaration.name, _resolved(declaration.value, variables, budget)
        if not value or (name == "display" and not keyword(value[0]).startswith(_DISPLAYS)):
            continue  # a browser drops what it cannot read
        if name in ("background", "background-color"):
            named = [colour for colour in map(styles.colour_of, value) if colour]
            if named or name == "background":
                fill = named[-1] if named else TRANSPARENT
        if name in ("background", "background-image"):
            layers = value
        look = _inherited(look, parent, name, value)
        box[name] = value

    if "text-fill-color" in box:  # it outranks `color`
        look = _inherited(look, parent, "color", box["text-fill-color"])
    look = replace(
        look,
        removed=parent.removed or _is_removed(box, look.size),
        not_in_outlook=parent.not_in_outlook or _keyword_of(box, "mso-hide") == "all",
        opacity=parent.opacity * _fraction(box.get("opacity", [])),
    )
    if not paints:
        return look
    return _painted(look, fill if isinstance(fill, Colour) else look.colour, layers)


def _resolved(value: list[Any], variables: Values, budget: Budget, depth: int = 0) -> list[Any]:
    """With each var() replaced."""
    budget.spend(len(value))
    tokens = []
    for token in value:
        if token.type != "function" or token.lower_name != "var":
            tokens.append(token)
            continue
        parts = [part for part in token.arguments if part.type != "whitespace"]
        if parts and parts[0].type == "ident" and depth < 8:
            tokens += _resolved(variables.get(parts[0].value, parts[2:]), variables, budget, depth + 1)
    return tokens


def _inherited(look: ComputedStyle, parent: ComputedStyle, name: str, value: list[Any]) -> ComputedStyle:
    """`look` after one declaration of a property that a child may set anew."""
    word = keyword(value[0])
    if name == "color":
        colour = styles.colour_of(value[0])
        if isinstance(colour, Colour):
            return replace(look, colour=colour)
        if colour or word in ("inherit", "unset"):
            return replace(look, colour=parent.colour)
    elif name == "visibility" and word in ("visible", "hidden", "collapse"):
        return replace(look, invisible=word != "visible")
    elif name in ("font", "font-size"):
        for token in value:
            size = _pixels(token, parent.size, parent.size)
            if keyword(token) in _NAMED_SIZES or (token.type == "function" and size is None):
                return replace(look, size=16)
            if size is not None:
                return replace(look, size=size)
    return look


def _pixels(token: Any, em: float, whole: float = 600) -> float | None:
    if token.type == "function" and token.lower_name == "calc" and len(token.arguments) == 1:
        return _pixels(token.arguments[0], em, whole)
    if token.type == "number" and token.value == 0:
        return 0
    if token.type == "percentage":
        return float(token.representation) * whole / 100
    units = {**_PIXELS, "em": em, "ex": em / 2, "ch": em / 2}
    if token.type == "dimension" and token.lower_unit in units:
        return float(token.representation) * units[token.lower_unit]
    return None


def _fraction(value: list[Any]) -> float:
    """The smallest number among the tokens, and at most 1."""
    numbers = [float(token.representation) for token in value if token.type == "number"]
    numbers += [float(token.representation) / 100 for token in value if token.type == "percentage"]
    return max(0, min([1.0, *numbers]))


def _keyword_of(box: Values, name: str) -> str:
    if name in box:
        return keyword(box[name][0])
    return ""


def _is_removed(box: Values, em: float) -> bool:
    def lengths(names: Iterable[str]) -> list[float]:
        found = (_pixels(token, em or 16) for name in names for token in box.get(name, ()))
        return [length for length in found if length is not None]

    if _keyword_of(box, "display") == "none" or _keyword_of(box, "content-visibility") == "hidden":
        return True
    if any(name in box and _keyword_of(box, name) not in ("none", "auto") for name in ("clip", "clip-path")):
        return True
    overflows = {_keyword_of(box, name) for name in ("overflow", "overflow-x", "overflow-y")}
    if overflows - {"", "visible"} and any(length < TINY for length in lengths(_BOXES)):
        return True
    if 0 in lengths(["max-width", "max-height"]) or any(not -FAR < length < 4 * FAR for length in lengths(_OFFSETS)):
        return True
    for token in (*box.get("transform", ()), *box.get("filter", ())):
        if token.type != "function":
            continue
        if token.lower_name.startswith(("scale", "opacity")) and _fraction(token.arguments) < 0.1:
            return True
        distances = (abs(_pixels(part, em, whole=0) or 0) for part in token.arguments)
        if token.lower_name.startswith("translate") and max(distances, default=0) >= FAR:
            return True
    return _fraction(box.get("scale", [])) < 0.1


def _painted(look: ComputedStyle, fill: Colour, layers: list[Any]) -> ComputedStyle:
    if fill.alpha == 1:
        look = replace(look, backgrounds=(fill,), missing_picture=False)
    elif fill.alpha:
        look = replace(look, backgrounds=tuple(fill.over(background) for background in look.backgrounds))
    under = (*look.backgrounds, WHITE)[0]
    for layer in layers:
        address = styles.address_of(layer)
        if address is not None:
            if address.startswith("data:"):
                return replace(look, backgrounds=(), missing_picture=False)
            return replace(look, missing_picture=True)
        if layer.type == "function" and layer.lower_name.endswith("gradient"):
            stops = [stop for stop in map(styles.colour_of, layer.arguments[:50]) if isinstance(stop, Colour)]
            if stops and all(stop.alpha == 1 for stop in stops):
                return replace(look, backgrounds=tuple(stops), missing_picture=False)
            look = replace(look, backgrounds=tuple(stop.over(under) for stop in stops))
    return look
