"""What the CSS of an HTML mail hides, loads and writes."""

import re

_HIDING = re.compile(
    r"(?<![\w-])(?:display:none|visibility:(?:hidden|collapse)|mso-hide:all|color:transparent|opacity:0?\.?0\d*(?![\d.])"
    r"|font(?:-size)?:(?:0(?![\d.])|[0-2]?(?:\.\d+)?p[xt]|0?\.[01]\d*r?em)|max-(?:height|width):0(?![\d.])"
    r"|(?:text-indent|left|top|margin-left|margin-top):-\d{3}|clip(?:-path)?:|transform:scale\(0\))"
)
_SQUASHED = re.compile(r"(?<![\w-])(?:height|width):0(?![\d.])")
_COLOUR = re.compile(r"(?<![\w-])color:([^;!]+)")
_BACKGROUND = re.compile(r"background(?:-color|-image)?:([^;!]+)")
_WHITE = {"#fff", "#ffffff", "rgb(255,255,255)"}
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,6}) ?|(.))", re.IGNORECASE)
_ADDRESS = re.compile(r"""(?:url\(|image-set\(|@import) ?['"]? ?((?:https?:|data:|[/\\]{2})[^'")\s]+)""", re.IGNORECASE)
# A property that can put text on the page, unless its value is only keywords and empty strings.
_WRITING = re.compile(
    r"(?<![\w.#-])(?:-webkit-)?"
    r"(?:(?:content|quotes|list-style(?:-type)?|text-overflow|text-emphasis(?:-style)?|hyphenate-character)"
    r"""(?= ?(?::|/\*))(?! ?:(?:[\w !-]|" ?"|' ?'){0,60}(?:[;}]|$))"""
    r"|@counter-style|(?:bidi|isolate)-override)[^}]{0,200}",
    re.IGNORECASE,
)


def compact(css: str) -> str:
    return re.sub(r"/\*[^*]{0,200}\*/|\s+", "", css.lower())


def rules_in(html: str) -> dict[str, str]:
    """The compact declarations for each `tag`, `.class` and `#id` that ends a selector."""
    rules: dict[str, str] = {}
    for sheet in re.split(r"<style", html, flags=re.IGNORECASE)[1:]:
        for rule in sheet.partition(">")[2].partition("</")[0].split("}"):
            selectors, _, declarations = rule.rpartition("{")
            for selector in selectors.rpartition("{")[2].split(","):
                if last := re.search(r"[.#]?[\w-]+$", selector.strip()[-100:].lower()):
                    rules[last[0]] = f"{compact(declarations[:1000])};{rules.get(last[0], '')}"[:2000]
    return rules


def hides(compact_css: str) -> bool:
    return bool(_HIDING.search(compact_css) or ("overflow:hidden" in compact_css and _SQUASHED.search(compact_css)))


def colour(compact_css: str, otherwise: str) -> str:
    return _named(_COLOUR.search(compact_css), otherwise)


def background(compact_css: str, otherwise: str) -> str:
    return _named(_BACKGROUND.search(compact_css), otherwise)


def _named(found: re.Match[str] | None, otherwise: str) -> str:
    name = found[1] if found else otherwise.lower()
    return "white" if name in _WHITE else name


def addresses_and_writing(css: str) -> tuple[list[str], list[str]]:
    """What it loads, and the declarations that add text or reverse it."""
    css = _ESCAPE.sub(_unescaped, " ".join(css.split()))
    return _ADDRESS.findall(css), [found.strip() for found in _WRITING.findall(css)]


def _unescaped(escape: re.Match[str]) -> str:
    """A character that would seem to end a string or a declaration keeps its escape."""
    character = escape[2] or chr(min(int(escape[1], 16), 0x10FFFF))
    return character if character.isprintable() and character not in "\"';}" else escape[0]
