"""Reads an HTML mail: all its words, those that a recipient may not see, and where its links really lead."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from html.parser import HTMLParser
from itertools import groupby
from typing import Literal
from urllib.parse import urlsplit

import nh3

from content import characters, domains, masking
from content.html import appearance
from content.html.appearance import Appearance
from content.html.selectors import Element, TooComplex
from content.html.styles import Styles

MAX_PREVIEW_TEXT = 250  # characters; no inbox shows more

SPACERS = frozenset("\u200b\u200c\u200d")  # one of these alone keeps an empty cell open
_ALSO_DRAWN = re.findall(r"\w+", "style font tfoot section main address big label button nobr picture")
DRAWN = nh3.ALLOWED_TAGS | set(_ALSO_DRAWN)

_EMPTY = frozenset(re.findall(r"\w+", "area base br col embed hr img input link meta param source track wbr"))
_BLOCKS = frozenset(re.findall(r"\w+", "p div br hr li tr table h1 h2 h3 h4 h5 h6 blockquote pre section dt dd title"))
_CLOSED_BY_THE_NEXT = frozenset({"p", "li", "td", "th", "tr", "dt", "dd", "option", "a"})
_IN_THE_HEAD = frozenset({"title", "style", "meta", "link", "base"})
# Neither the cleaned HTML nor its words show what these do.
_UNDRAWN = frozenset(re.findall(r"\w+", "script iframe object embed form base input select svg math video audio"))
_LINKING = {"a": "href", "area": "href", "form": "action"}
_LABELS = ("alt", "title", "aria-label", "placeholder", "label", "value", "start")
_LOADED = ("src", "srcset", "background", "poster", "data")
_SPACE = re.compile(r"\s+")
_ELSEWHERE = re.compile(r"https?:|[/\\]{2}", re.IGNORECASE)
_INSIDE = re.compile(r"(?:^|[\x00- ,])data:", re.IGNORECASE)
_FOR_OUTLOOK = re.compile(r"<!--\[if [^\]]*\]>(.*)<!\[endif\]-->", re.DOTALL | re.IGNORECASE)
_OUTLOOK_SETTING = re.compile(r"<o:PixelsPerInch>\d+", re.IGNORECASE)
# Templates repeat these after the preview text, to keep the mail's first words out of the inbox's list.
_PADDING = " \xad\u034f\u200b\u200c\u200d\u200e\u200f\u2060\u2800\ufeff"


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
        named = domains.named_in(characters.without_unseen(self.text))
        return bool(named and not domains.is_within(self.host, named))


@dataclass
class Reading:
    text: str = ""  # hidden text included
    hidden_words: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)
    preview_text: str = ""  # hidden at the start, for an inbox to show beside the subject
    padding: str = ""  # invisible characters that only take up room, after it or in an empty cell
    links: list[Link] = field(default_factory=list)
    remote: list[str] = field(default_factory=list)  # what opening the mail would fetch
    labels: list[str] = field(default_factory=list)  # words in attributes, such as an image's `alt`
    styled: list[str] = field(default_factory=list)  # CSS that adds text, or reverses it
    undrawn: set[str] = field(default_factory=set)  # tags such as "script" and "svg"
    embeds: bool = False  # a picture or a font as a data: address
    depth: int = 0  # of nesting
    attributes: int = 0  # the most in one tag
    unchecked: bool = False  # its styles are too intricate to tell what they hide, load or write
    page: dict[str, dict[str, str]] = field(default_factory=dict)  # the attributes of <html> and <body>
    # Text that cannot be read without the picture behind it: its element's position, and what can stand in.
    backdrops: dict[tuple[int, int] | None, Literal["dark", "light"]] = field(default_factory=dict)
    not_in_outlook: list[str] = field(default_factory=list)

    @cached_property
    def masked_text(self) -> str:
        """Odd markup can keep a secret apart in the source, and bring it together here."""
        return masking.mask(self.text)


def _address(written: str) -> str:
    """As a browser reads it."""
    return re.sub(r"[\t\r\n]", "", written).strip()


def _disguised(html: str) -> str:
    """The library raises on an unknown <![. With NUL for the bracket it reads a comment, like a browser."""
    return html.replace("\0", "\ufffd").replace("<![", "<!\0")


def _as_written(text: str) -> str:
    return text.replace("\0", "[")


class _Reader(HTMLParser):
    """Builds the tree of elements, and notes what needs no styles."""

    def __init__(self) -> None:
        super().__init__()
        html = Element("html", {})
        self.body = Element("body", {}, html)
        self.elements, self.open = [html, self.body], [html, self.body]
        self.found = Reading(page={"html": html.attributes, "body": self.body.attributes})
        self.counts = Counter[str]()
        self.words: list[str] = []
        self.texts: list[tuple[int, Element]] = []  # where in `words` each text is, and whose it is
        self.links: list[tuple[str, list[str]]] = []
        self.link_around: dict[Element, list[str]] = {}
        self.sheets: list[tuple[str, str]] = []  # each with its media

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: _as_written(value or "") for name, value in reversed(attrs)}  # of two, the first counts
        self.found.attributes = max(self.found.attributes, len(attrs))
        self._note_attributes(tag, given)
        if tag in self.found.page:  # there is one of each, wherever its tags stand
            for name, value in given.items():
                self.found.page[tag].setdefault(name, value)
            return
        if tag == "head":
            return

        current = self.open[-1].tag
        if (tag == current and tag in _CLOSED_BY_THE_NEXT) or (current == "p" and tag in _BLOCKS and tag != "br"):
            self.handle_endtag(current)
        if tag == "tr" and current == "table":
            self._add("tbody", {})
        if tag in _BLOCKS:
            self.words.append("\n")
        elif tag in ("td", "th"):
            self.words.append(" ")
        self._add(tag, given)

    def _add(self, tag: str, given: dict[str, str]) -> None:
        parent = self.open[-1]
        element = Element(tag, given, parent, self.getpos())
        self.elements.append(element)
        if tag not in _IN_THE_HEAD:
            element.index = len(parent.children)
            parent.children.append(element)
        target = given.get(_LINKING.get(tag, ""))
        if target:
            self.link_around[element] = []
            self.links.append((_address(target), self.link_around[element]))
        elif parent in self.link_around:
            self.link_around[element] = self.link_around[parent]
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
        if not given:
            return
        self.found.labels += [" ".join(given[name].split()) for name in _LABELS if name in given]
        _note_loading(self.found, [given[name] for name in _LOADED if name in given])
        if tag == "link":
            _note_loading(self.found, [given.get("href", "")])

    def handle_endtag(self, tag: str) -> None:
        self.words.append("\n" if tag in _BLOCKS else "")
        while self.counts[tag]:
            closed = self.open.pop().tag
            self.counts[closed] -= 1
            if closed == tag:
                break

    def handle_data(self, data: str) -> None:
        element, data = self.open[-1], _as_written(data)
        if element.tag == "style":
            self.sheets.append((data, element.attributes.get("media", "")))
            return
        words = _SPACE.sub(" ", data)
        if element in self.link_around:
            self.link_around[element].append(words)
        if element.tag != "title" and words.strip():
            self.texts.append((len(self.words), element))
        self.words.append(words)

    def handle_comment(self, data: str) -> None:
        self.found.comments.append(f"<!--{_as_written(data)}-->")


def _note_loading(found: Reading, addresses: list[str]) -> None:
    for address in map(_address, addresses):
        if _INSIDE.search(address):
            found.embeds = True
        elif _ELSEWHERE.search(address):
            found.remote.append(address)


def _tidy(pieces: list[str]) -> str:
    return " ".join("".join(pieces).split())


def _distinct(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))


@lru_cache(maxsize=4)
def read(html: str) -> Reading:
    found = _read(html)
    conditional = [match[1] for match in map(_FOR_OUTLOOK.fullmatch, found.comments) if match]
    if conditional:
        _add_outlooks_own(found, _read(_OUTLOOK_SETTING.sub("", "<br>".join(conditional))))
    found.hidden_words += found.not_in_outlook
    return found


def appended(html: str, addition: str) -> str:
    """With more HTML at the end of its body."""
    inside = re.split("(?i)</body|</html", html, maxsplit=1)[0]
    return inside + addition + html[len(inside) :]


def _add_outlooks_own(found: Reading, outlook: Reading) -> None:
    """Outlook shows what conditional comments hold. Usually that only repeats a button."""
    words = set(found.text.split())
    found.hidden_words += [line for line in (*outlook.text.splitlines(), *outlook.labels) if set(line.split()) - words]
    repeated = set(outlook.text.splitlines())
    found.not_in_outlook = [text for text in found.not_in_outlook if text not in repeated]
    found.links = list(dict.fromkeys(found.links + outlook.links))
    found.embeds |= outlook.embeds


def _read(html: str) -> Reading:
    reader = _Reader()
    # Not closed: on a tag that never ends, closing takes quadratic time. The line break flushes the last words.
    reader.feed(_disguised(html) + "\n")
    line, column = reader.getpos()
    found, unfinished = reader.found, (html + "\n").split("\n", line - 1)[-1][column:].strip()
    lines = (" ".join(line.split()) for line in "".join([*reader.words, "\n", unfinished]).split("\n"))
    found.text = "\n".join(filter(None, lines))
    found.padding = "".join(word for word in found.text.split() if word in SPACERS)
    _apply_styles(reader)
    if unfinished.startswith("<!--"):
        found.comments.append(unfinished)
    elif unfinished:
        found.hidden_words.append(unfinished)
    found.links = list(dict.fromkeys(Link(_tidy(words), target) for target, words in reader.links))
    found.remote, found.labels, found.styled = map(_distinct, (found.remote, found.labels, found.styled))
    return found


def _apply_styles(reader: _Reader) -> None:
    found, styles = reader.found, Styles()
    try:
        for css, media in reader.sheets:
            styles.add_sheet(css, media)
        looks = appearance.appearances(reader.elements, styles, painted=DRAWN | {"html", "body"})
    except TooComplex:
        found.unchecked = True
    else:
        _note_hidden(reader, looks)
        _note_backdrops(reader, looks)
    _note_loading(found, styles.addresses)
    found.styled += styles.writing


def _note_hidden(reader: _Reader, looks: dict[Element, Appearance]) -> None:
    found = reader.found
    hidden = {look for look in set(looks.values()) if look.is_out_of_sight or look.blends_in}
    texts = _take_preview_text(reader, looks, hidden)

    def runs(belongs: Callable[[Appearance], bool]) -> list[str]:
        groups = [list(group) for chosen, group in groupby(texts, lambda text: belongs(looks[text[1]])) if chosen]
        return [_tidy(reader.words[group[0][0] : group[-1][0] + 1]) for group in groups]

    found.hidden_words = [text for text in runs(lambda look: look in hidden) if text.strip(_PADDING)]
    found.not_in_outlook = runs(lambda look: look.plain.not_in_outlook and look not in hidden)


def _take_preview_text(
    reader: _Reader, looks: dict[Element, Appearance], hidden: set[Appearance]
) -> list[tuple[int, Element]]:
    """Notes the mail's preheader, if it has one: a short hidden element before all else. Returns the other texts."""
    texts = reader.texts
    if not texts or not looks[texts[0][1]].is_out_of_sight or all(looks[element] in hidden for _, element in texts):
        return texts
    preheader = texts[0][1]
    while preheader.parent and looks[preheader.parent].is_out_of_sight and looks[preheader.parent].plain.size > 0:
        preheader = preheader.parent
    inside = {preheader}
    for element in reader.elements:
        if element.parent in inside and looks[element] in hidden:
            inside.add(element)

    length = 0
    for at, element in texts:
        if element not in inside and (looks[element] not in hidden or reader.words[at].strip(_PADDING)):
            break
        length += 1
    padded = _tidy(reader.words[texts[0][0] : texts[length - 1][0] + 1])
    words = padded.rstrip(_PADDING)
    if len(words) > MAX_PREVIEW_TEXT:
        return texts
    reader.found.preview_text = words
    reader.found.padding += "".join(word for word in padded[len(words) :].split(" ") if word not in SPACERS)
    return texts[length:]


def _note_backdrops(reader: _Reader, looks: dict[Element, Appearance]) -> None:
    for _, element in reader.texts:
        for look in (looks[element].plain, looks[element].conditional):
            if look.needs_its_picture:
                reader.found.backdrops[element.position] = "dark" if look.colour.luminance > 0.2 else "light"
