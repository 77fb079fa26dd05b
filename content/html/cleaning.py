"""An HTML mail as a browser parses it, with nothing left that runs or loads."""

import re
import secrets
from collections import Counter
from collections.abc import Mapping
from html import escape, unescape
from itertools import accumulate

import nh3

from content.html import inline, markup

# Cleaning takes quadratic time in the depth, in one tag's attributes, and in the escapes of one long text.
MAX_DEPTH = 512  # where browsers stop nesting
MAX_ATTRIBUTES = 100
MAX_WORK = 2 * 10**11  # characters times escapes: about a megabyte of dense markup, or many of embedded images
MAX_PICTURES = 30 * 2**20  # characters; one inline picture can be shown any number of times
_LAYOUT = (
    "style class id dir lang hidden role align valign width height bgcolor background color face size border "
    "bordercolor cellpadding cellspacing colspan rowspan span nowrap start reversed type value media"
)
_ATTRIBUTES = {"*": set(_LAYOUT.split()), "a": {"href"}, "img": {"src", "alt"}}
_PAGE_ATTRIBUTES = {"style", "class", "id", "dir", "lang", "bgcolor", "text", "link"}
_TAG_NAME = re.compile(r"<[^\s/>]+")
_SPACER = re.compile(rf"(?<=[>\s])[{''.join(markup.SPACERS)}](?=\s|</(?:td|th|div|p)>)")  # these get no label
# A layer loses to the mail's own rules, except where it says !important, and there it wins.
_FRAME_CSS = """@layer frame {
body { margin: 16px; font: 15px/1.5 system-ui, sans-serif; overflow-wrap: break-word }
html, body { height: auto !important; max-height: none !important; overflow: visible !important }
[MARK=dark] { background-color: #4b5563 !important }
[MARK=light] { background-color: #e5e7eb !important }
}"""
_TOO_COMPLEX = "<p>This HTML is too intricate to be drawn here. Read its words and its source below.</p>"


def document(source: str, pictures: Mapping[str, str] | None = None) -> str:
    """The page for the frame. `pictures` has the data: address to draw for each content id."""
    mark = f"data-{secrets.token_hex(8)}"  # a mail cannot style or borrow a name that it cannot guess
    html, body, content = "", "", _TOO_COMPLEX
    if not _too_complex(source):
        reading = markup.read(source)
        html, body = _spelled(reading.page["html"]), _spelled(reading.page["body"])
        if None in reading.backdrops:
            body += f" {mark}={reading.backdrops[None]}"
        content = _SPACER.sub("\xa0", _cleaned(_with_backdrops(source, reading, mark), pictures or {}))
    head = f'<meta charset="utf-8"><title>Mail</title><style>{_FRAME_CSS.replace("MARK", mark)}</style>'
    return f"<!doctype html><html{html}>{head}<body{body}>{content}"


def _spelled(attributes: dict[str, str]) -> str:
    """The cleaner takes a fragment, so it drops <html> and <body>, on which a mail's colours often stand."""
    return "".join(f' {name}="{escape(value)}"' for name, value in attributes.items() if name in _PAGE_ATTRIBUTES)


def _with_backdrops(source: str, reading: markup.Reading, mark: str) -> str:
    """Marks the elements whose text needs something behind it in place of a picture."""
    line_starts = [0, *accumulate(len(line) + 1 for line in source.split("\n"))]
    pieces, done = [], 0
    for line, column in sorted(position for position in reading.backdrops if position):
        name = _TAG_NAME.match(source, line_starts[line - 1] + column)
        if name:
            pieces += [source[done : name.end()], f' {mark}="{reading.backdrops[line, column]}" ']
            done = name.end()
    return "".join([*pieces, source[done:]])


def _cleaned(source: str, pictures: Mapping[str, str]) -> str:
    room = MAX_PICTURES

    def with_pictures(tag: str, attribute: str, value: str) -> str | None:
        nonlocal room
        if attribute not in ("src", "background") or inline.content_id(value) not in pictures:
            return _inert(tag, attribute, value)
        picture = pictures[inline.content_id(value)]
        room -= len(picture)
        return picture if room >= 0 else None

    return nh3.clean(
        source,
        tags=markup.DRAWN,
        clean_content_tags={"script", "title"},
        attributes=_ATTRIBUTES,
        generic_attribute_prefixes={"data-", "aria-"},
        set_tag_attribute_values={"details": {"open": ""}},
        attribute_filter=with_pictures,
        url_schemes=nh3.ALLOWED_URL_SCHEMES | {"data", "cid"},
    )


def is_read_in_full(source: str) -> bool:
    """Whether `markup.read` found all the text that a browser does. Odd markup can make the two disagree."""
    if _too_complex(source) or markup.read(source).unchecked:
        return False
    text = unescape(nh3.clean(source, tags=set(), clean_content_tags={"script", "style"}))
    return Counter("".join(text.split())) <= Counter(markup.read(source).text)


def _too_complex(source: str) -> bool:
    raw = source.encode()
    if len(raw) * sum(map(raw.count, b'&<>"\xc2')) > MAX_WORK:  # 0xC2 starts a no-break space
        return True
    reading = markup.read(source)
    return reading.depth > MAX_DEPTH or reading.attributes > MAX_ATTRIBUTES


def _inert(tag: str, attribute: str, value: str) -> str | None:
    """A browser connects ahead to a link under the pointer, which no policy prevents. The page lists the targets."""
    if attribute == "href":
        return "#link"
    if attribute in ("src", "background") and not value.startswith("data:image/"):
        return None
    return value
