"""Reads an HTML mail: all its words, those that a recipient may not see, and where its links really lead."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from html.parser import HTMLParser
from urllib.parse import urlsplit

from approvals.inspection import domains, styles

_EMPTY = frozenset(re.findall(r"\w+", "area base br col embed hr img input link meta param source track wbr"))
_BLOCKS = frozenset(re.findall(r"\w+", "p div br hr li tr table h1 h2 h3 h4 h5 h6 blockquote pre section dt dd title"))
_CLOSED_BY_THE_NEXT = frozenset({"p", "li", "td", "th", "tr", "dt", "dd", "option", "a"})
_NEVER_SHOWN = frozenset({"title", "template", "script", "noscript", "noembed", "noframes", "iframe", "datalist"})
# Neither the cleaned HTML nor its words show what these do.
_UNDRAWN = frozenset(re.findall(r"\w+", "script iframe object embed form base input select svg math video audio"))
_LABELS = ("alt", "title", "aria-label", "placeholder", "label", "value", "start")
_LOADED = ("src", "srcset", "background", "poster", "data")
_ELSEWHERE = re.compile(r"https?:|[/\\]{2}", re.IGNORECASE)
_INSIDE = re.compile(r"(?:^|[\x00- ,])data:", re.IGNORECASE)
_FOR_OUTLOOK = re.compile(r"<!--\[if [^\]]*\]>(.*)<!\[endif\]-->", re.DOTALL | re.IGNORECASE)
_OUTLOOK_SETTING = re.compile(r"<o:PixelsPerInch>\d+", re.IGNORECASE)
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
    labels: list[str] = field(default_factory=list)  # words in attributes, such as an image's `alt`
    styled: list[str] = field(default_factory=list)  # CSS that adds text, or reverses it
    undrawn: set[str] = field(default_factory=set)  # tags such as "script" and "svg"
    embeds: bool = False  # a picture or a font as a data: address
    depth: int = 0  # of nesting
    attributes: int = 0  # the most in one tag


@dataclass(frozen=True)
class _Element:
    tag: str
    hidden: bool = False
    colour: str = ""
    background: str = "white"
    link: tuple[str, list[str]] | None = None


def _address(written: str) -> str:
    """As a browser reads it."""
    return re.sub(r"[\t\r\n]", "", written).strip()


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
        self._note_attributes(tag, given)
        element = self._element(tag, given)
        if tag not in _EMPTY:
            self.open.append(element)
            self.counts[tag] += 1
            self.found.depth = max(self.found.depth, len(self.open))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)  # in HTML, the slash closes nothing

    def _note_attributes(self, tag: str, given: dict[str, str]) -> None:
        if tag in _UNDRAWN:
            self.found.undrawn.add(tag)
        if tag == "bdo":
            self.found.styled.append(f"<bdo dir={given.get('dir', '')}>")
        self.found.labels += [" ".join(given[name].split()) for name in _LABELS if name in given]
        self._note_loading([given[name] for name in (*_LOADED, *["href"] * (tag == "link")) if name in given])
        if "style" in given:
            self._note_css(given["style"])

    def _note_css(self, css: str) -> None:
        addresses, writing = styles.addresses_and_writing(css)
        self._note_loading(addresses)
        self.found.styled += writing

    def _note_loading(self, addresses: list[str]) -> None:
        for address in map(_address, addresses):
            if _INSIDE.search(address):
                self.found.embeds = True
            elif _ELSEWHERE.search(address):
                self.found.remote.append(address)

    def _element(self, tag: str, given: dict[str, str]) -> _Element:
        parent, css = self.open[-1], styles.compact(given["style"]) if "style" in given else ""
        if self.rules:
            names = [f"#{given.get('id')}", *(f".{name}" for name in given.get("class", "").split()[:20]), tag]
            css = ";".join([css, *(self.rules.get(name.lower(), "") for name in names)])
        link = parent.link
        if target := given.get({"a": "href", "area": "href", "form": "action"}.get(tag, "")):
            self.links.append(link := (_address(target), []))
        return _Element(
            tag,
            parent.hidden or tag in _NEVER_SHOWN or "hidden" in given or styles.hides(css),
            styles.colour(css, given.get("color") or parent.colour),
            styles.background(css, given.get("bgcolor") or parent.background),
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
            self._note_css(data)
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


def _distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


@lru_cache(maxsize=4)
def read(html: str) -> Reading:
    found = _read(html)
    if conditional := [match[1] for match in map(_FOR_OUTLOOK.fullmatch, found.hidden) if match]:
        _add_outlooks_own(found, _read(_OUTLOOK_SETTING.sub("", "<br>".join(conditional))))
    return found


def _add_outlooks_own(found: Reading, outlook: Reading) -> None:
    """Outlook shows what conditional comments hold. Usually that only repeats a button."""
    words = set(found.text.split())
    found.hidden += [line for line in (*outlook.text.splitlines(), *outlook.labels) if set(line.split()) - words]
    found.links = list(dict.fromkeys(found.links + outlook.links))
    found.embeds |= outlook.embeds


def _read(html: str) -> Reading:
    reader = _Reader(styles.rules_in(html))
    # Not closed: on a tag that never ends, closing takes quadratic time. The line break flushes the last words.
    reader.feed(html + "\n")
    found, unfinished = reader.found, reader.rawdata.strip()
    lines = (" ".join(line.split()) for line in "".join([*reader.words, "\n", unfinished]).split("\n"))
    found.text = "\n".join(filter(None, lines))
    found.hidden = [text for text in (*map(_tidy, reader.hidden), unfinished) if text]
    found.links = list(dict.fromkeys(Link(_tidy(words), target) for target, words in reader.links))
    found.remote, found.labels, found.styled = map(_distinct, (found.remote, found.labels, found.styled))
    return found
