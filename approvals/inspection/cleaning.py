"""An HTML mail as a browser parses it, with nothing left that runs or loads."""

from collections import Counter
from html import unescape

import nh3

from approvals.inspection import markup

# Cleaning takes quadratic time in the depth, in one tag's attributes, and in the escapes of one long text.
MAX_DEPTH = 512  # where browsers stop nesting
MAX_ATTRIBUTES = 100
MAX_WORK = 2 * 10**11  # characters times escapes: about a megabyte of dense markup, or many of embedded images
_TAGS = nh3.ALLOWED_TAGS | {"style", "font", "tfoot", "section", "main", "address", "big"}
_LAYOUT = "style class id dir lang hidden align valign width height bgcolor color face size border cellpadding"
_ATTRIBUTES = {"*": {*_LAYOUT.split(), "cellspacing", "colspan", "rowspan"}, "a": {"href"}, "img": {"src", "alt"}}


def cleaned(source: str) -> str | None:
    """None if it is too intricate."""
    if _too_intricate(source):
        return None
    return nh3.clean(
        source,
        tags=_TAGS,
        clean_content_tags={"script", "title"},
        attributes=_ATTRIBUTES,
        attribute_filter=_inert,
        url_schemes=nh3.ALLOWED_URL_SCHEMES | {"data"},
    )


def is_read_in_full(source: str) -> bool:
    """Whether `markup.read` found all the text that a browser does. Odd markup can make the two disagree."""
    if _too_intricate(source):
        return False
    text = unescape(nh3.clean(source, tags=set(), clean_content_tags={"script", "style"}))
    return Counter("".join(text.split())) <= Counter(markup.read(source).text)


def _too_intricate(source: str) -> bool:
    raw = source.encode()
    if len(raw) * sum(map(raw.count, b'&<>"\xc2')) > MAX_WORK:  # 0xC2 starts a no-break space
        return True
    reading = markup.read(source)
    return reading.depth > MAX_DEPTH or reading.attributes > MAX_ATTRIBUTES


def _inert(tag: str, attribute: str, value: str) -> str | None:
    """A browser connects ahead to a link under the pointer, which no policy prevents. The page lists the targets."""
    if attribute == "href":
        return "#link"
    return None if attribute == "src" and not value.startswith("data:image/") else value
