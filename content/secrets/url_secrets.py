"""The parts of a configured URL that are themselves the credential, as in an incoming webhook."""

import re
from collections.abc import Iterator

from content.secrets.acting import Span

_PATH = re.compile(r"https?://[^/\s]+(/[^\s?#]*)", re.IGNORECASE)
_SEGMENT = re.compile(r"(?:(?<=/)bot(?=\d+(?::|%3[Aa])))?([^/]+)")  # Telegram writes "bot" before its token
_LONG = 16
# Names such as "customer-notifications", "IncomingWebhook" and "2025-03-31.basil".
_NAME_PART = re.compile(r"[a-z]{0,19}(?:[A-Z][a-z]{2,15}){0,5}|[A-Z]{1,8}|v?\d{1,4}(?:(?:alpha|beta)\d?)?")
# A hook's last step is its key however short it is, where an account's id comes before it.
_KEY_OF_A_HOOK = re.compile(r"/(?:(?:web)?hooks?|catch|services)/(?:(?!v\d/)[^/\d]*+\d[^/]*+/)+([^/]{5,})/?$")
_LABELLED_KEY = re.compile(r"/(?:key|token|secret)/([^/]{5,})|/(?:web)?hooks?/((?=[^/]*\d)[A-Za-z0-9]{8,})/?$")


def find(url: str) -> Iterator[Span]:
    """In order. Nothing if `url` is no http(s) URL."""
    found = _PATH.match(url)
    if not found:
        return
    path, offset = found[1], found.start(1)
    keys = {key[key.lastindex or 0] for pattern in (_KEY_OF_A_HOOK, _LABELLED_KEY) for key in pattern.finditer(path)}
    for segment in _SEGMENT.finditer(path):
        if segment[1] in keys or _is_random(segment[1]):
            yield offset + segment.start(1), offset + segment.end(1)


def _is_random(segment: str) -> bool:
    if len(segment) < _LONG or segment.isdigit() or segment.startswith("[masked-"):
        return False
    return not all(_NAME_PART.fullmatch(part) for part in re.split(r"[-_.:@]", segment))
