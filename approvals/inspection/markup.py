"""Reads an HTML mail: all its words, those that a recipient may not see, and where its links really lead."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from html.parser import HTMLParser
from urllib.parse import urlsplit

from approvals.inspection import domains

_EMPTY = frozenset(re.findall(r"\w+", "area base br col embed hr img input link meta param source track wbr"))
_BLOCKS = frozenset(re.findall(r"\w+", "p div br hr li tr table h1 h2 h3 h4 h5 h6 blockquote pre section dt dd title"))
_CLOSED_BY_THE_NEXT = frozenset({"p", "li", "td", "th", "tr", "dt", "dd", "option", "a"})
_NEVER_SHOWN = frozenset({"title", "template", "script", "noscript", "noembed", "noframes", "iframe", "datalist"})
_ACTIVE = frozenset({"script", "iframe", "object", "embed", "form", "base"})
_HIDING = re.compile(
    r"(?<![\w-])(?:display:none|visibility:(?:hidden|collapse)|mso-hide:all|color:transparent|opacity:0?\.?0\d*(?![\d.])"
    r"|font(?:-size)?:(?:0(?![\d.])|[0-2]?(?:\.\d+)?p[xt]|0?\.[01]\d*r?em)|max-(?:height|width):0(?![\d.])"
    r"|(?:text-indent|left|top|margin-left|margin-top):-\d{3}|clip(?:-path)?:|transform:scale\(0\))"
)
_SQUASHED = re.compile(r"(?<![\w-])(?:height|width):0(?![\d.])")
_COLOUR = re.compile(r"(?<![\w-])color:([^;!]+)")
_BACKGROUND = re.compile(r"background(?:-color|-image)?:([^;!]+)")
_WHITE = {"#fff", "#ffffff", "rgb(255,255,255)"}
_REMOTE_IN_CSS = re.compile(r"""(?:url\(|@import)\s*['"]?((?:https?:)?//[^'")\s]+)""", re.IGNORECASE)
_NAMES_A_HOST = re.compile(r"(?:https?://)?((?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24})(?:[/:?#]\S*)?", re.IGNORECASE)
_FILE_NAME = re.compile(r"[\w-]+\.(?:pdf|csv|txt|html?|docx?|xlsx?|pptx?|png|jpe?g)", re.IGNORECASE)


@dataclass(frozen=True)
class Link:
    text: str
    target: str

    @property
    def host(self) -> str:
        if self.target.lower().startswith("mailto:"):
            return self.target.partition("?")[0].rpartition("@")[2].lower()
        with suppress(ValueError):
            return urlsplit(self.target.replace("\\", "/")).hostname or ""  # browsers read a backslash as a slash
        return ""

    @property
    def misleading(self) -> bool:
        """Its text names one site and it leads to another."""
        named = None if _FILE_NAME.fullmatch(self.text) else _NAMES_A_HOST.fullmatch(self.text)
        return bool(named and not domains.is_within(self.host, named[1].lower().removeprefix("www.")))


@dataclass
class Reading:
    text: str = ""  # hidden text included
    hidden: list[str] = field(default_factory=list)  # comments too
    links: list[Link] = field(default_factory=list)
    remote: list[str] = field(default_factory=list)  # what opening the mail would fetch
    active: set[str] = field(default_factory=set)  # such as "script" and "form"
    depth: int = 0  # of nesting
    attributes: int = 0  # the most in one tag


@dataclass(frozen=True)
class _Element:
    tag: str
    hidden: bool = False
    colour: str = ""
    background: str = "white"
    link: tuple[str, list[str]] | None = None


def _compact(css: str) -> str:
    return re.sub(r"/\*[^*]{0,200}\*/|\s+", "", css.lower())


def _colour(found: re.Match[str] | None, attribute: str, inherited: str) -> str:
    colour = found[1] if found else attribute.lower() or inherited
    return "white" if colour in _WHITE else colour


def _style_rules(html: str) -> dict[str, str]:
    """The declarations for each `tag`, `.class` and `#id` that ends a selector."""
    rules: dict[str, str] = {}
    for sheet in re.split(r"<style", html, flags=re.IGNORECASE)[1:]:
        for rule in sheet.partition(">")[2].partition("</")[0].split("}"):
            selectors, _, declarations = rule.rpartition("{")
            for selector in selectors.rpartition("{")[2].split(","):
                if last := re.search(r"[.#]?[\w-]+$", selector.strip()[-100:].lower()):
                    rules[last[0]] = f"{_compact(declarations[:1000])};{rules.get(last[0], '')}"[:2000]
    return rules


class _Reader(HTMLParser):
    def __init__(self, rules: dict[str, str]) -> None:
        super().__init__()
        self.rules, self.found, self.open, self.counts = rules, Reading(), [_Element("")], Counter[str]()
        self.words: list[str] = []
        self.hidden: list[list[str]] = [[]]
        self.links: list[tuple[str, list[str]]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _CLOSED_BY_THE_NEXT and self.open[-1].tag == tag:
            self.handle_endtag(tag)
        given = {name: value or "" for name, value in reversed(attrs)}  # of two, a browser takes the first
        self.words.append("\n" if tag in _BLOCKS else " " if tag in ("td", "th") else "")
        self.found.attributes = max(self.found.attributes, len(attrs))
        self._note_resources(tag, given)
        element = self._element(tag, given)
        if tag not in _EMPTY:
            self.open.append(element)
            self.counts[tag] += 1
            self.found.depth = max(self.found.depth, len(self.open))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # in HTML, the slash closes nothing

    def _note_resources(self, tag: str, given: dict[str, str]) -> None:
        if tag in _ACTIVE:
            self.found.active.add(tag)
        for name in ("src", "srcset", "background", "poster", "data", *(["href"] if tag == "link" else [])):
            if name in given and "//" in given[name][:10]:
                self.found.remote.append(given[name].strip())
        if "style" in given:
            self.found.remote += _REMOTE_IN_CSS.findall(given["style"])

    def _element(self, tag: str, given: dict[str, str]) -> _Element:
        parent, css = self.open[-1], _compact(given["style"]) if "style" in given else ""
        if self.rules:
            names = [f"#{given.get('id')}", *(f".{name}" for name in given.get("class", "").split()[:20]), tag]
            css = ";".join([css, *(self.rules.get(name.lower(), "") for name in names)])
        link = parent.link
        if target := given.get({"a": "href", "area": "href", "form": "action"}.get(tag, "")):
            self.links.append(link := (re.sub(r"[\t\r\n]", "", target).strip(), []))
        hides = _HIDING.search(css) or ("overflow:hidden" in css and _SQUASHED.search(css))
        return _Element(
            tag,
            parent.hidden or tag in _NEVER_SHOWN or "hidden" in given or bool(hides),
            _colour(_COLOUR.search(css), given.get("color", ""), parent.colour),
            _colour(_BACKGROUND.search(css), given.get("bgcolor", ""), parent.background),
            link,
        )

    def handle_endtag(self, tag: str) -> None:
        self.words.append("\n" if tag in _BLOCKS else "")
        while self.counts[tag]:
            closed = self.open.pop().tag
            self.counts[closed] -= 1
            if closed == tag:
                break

    def handle_data(self, data: str) -> None:
        element = self.open[-1]
        if element.tag == "style":
            self.found.remote += _REMOTE_IN_CSS.findall(data)
            return
        self.words.append(words := re.sub(r"\s+", " ", data))
        if element.link:
            element.link[1].append(words)
        if element.tag != "title" and (element.hidden or element.colour == element.background):
            self.hidden[-1].append(words)
        elif self.hidden[-1] and words.strip():
            self.hidden.append([])

    def handle_comment(self, data: str) -> None:
        self.hidden += [[f"<!--{data}-->"], []]

    def parse_html_declaration(self, i: int) -> int:
        # The library raises on a <![ that it does not know. Browsers read each as a comment.
        return self.parse_bogus_comment(i) if self.rawdata.startswith("<![", i) else super().parse_html_declaration(i)


def _tidy(pieces: list[str]) -> str:
    return " ".join("".join(pieces).split())


@lru_cache(maxsize=4)
def read(html: str) -> Reading:
    reader = _Reader(_style_rules(html))
    # Not closed: on a tag that never ends, closing takes quadratic time. The line break flushes the last words.
    reader.feed(html + "\n")
    found, unfinished = reader.found, reader.rawdata.strip()
    lines = (" ".join(line.split()) for line in "".join([*reader.words, "\n", unfinished]).split("\n"))
    found.text = "\n".join(filter(None, lines))
    found.hidden = [text for text in (*map(_tidy, reader.hidden), unfinished) if text]
    found.links = list(dict.fromkeys(Link(_tidy(words), target) for target, words in reader.links))
    found.remote = list(dict.fromkeys(found.remote))
    return found
