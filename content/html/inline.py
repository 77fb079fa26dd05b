"""The `cid:` addresses by which HTML refers to a picture that travels with it."""

import re
from html import unescape
from urllib.parse import unquote

_REFERENCE = re.compile(r"""(?:=|url\()\s{0,8}(?:["']|&quot;)?\s{0,8}(cid:[^\s"'<>)]{1,400})""", re.IGNORECASE)


def content_id(address: str) -> str:
    """Empty unless it is a `cid:` address."""
    scheme, _, rest = address.strip().partition(":")
    return unquote(rest) if scheme.lower() == "cid" else ""


def content_ids(html: str) -> list[str]:
    written = dict.fromkeys(_REFERENCE.findall(html))
    found = (content_id(unescape(address).rstrip('"')) for address in written)
    return list(dict.fromkeys(filter(None, found)))
