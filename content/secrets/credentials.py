"""The configured credentials, in each spelling in which a remote or a log might repeat them."""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

from content.secrets.acting import Span
from content.secrets.secret_shapes import ADDRESS, MASK, SCHEME

SHORTEST = 5
SHORT_TEXT = 100
DISTINCTIVE = 12  # shorter credentials count only as whole words

# Every header value is configured as a secret, though many are not.
_HARMLESS = re.compile(
    r"(?:application|text|image|multipart|\*)/[\w.+*-]+(?:[;,].*)?"
    r"|\d{4}-\d\d-\d\d(?:[.-][a-z]+)?|v?\d{1,4}(?:\.\d{1,4})+|[a-z]{2}[-_][a-z]{2}(?:,.*)?"
    r"|[a-z][\w-]{1,30}/v?\d{1,4}(?:\.\d{1,4})+(?: .*)?"
    r"|false|production|staging|sandbox|development|default|sendoff|no-cache|no-store|identity|utf-8|keep-alive",
    re.IGNORECASE,
)
_PATH = re.compile(r"https?://[^/\s]+(/[^\s?#]*)", re.IGNORECASE)
_SEGMENT = re.compile(r"(?:(?<=/)bot(?=\d+(?::|%3[Aa])))?([^/]+)")  # Telegram writes "bot" before its token
_LONG = 16
# Names such as "customer-notifications", "IncomingWebhook" and "2025-03-31.basil".
_NAME_PART = re.compile(r"[a-z]{0,19}(?:[A-Z][a-z]{2,15}){0,5}|[A-Z]{1,8}|v?\d{1,4}(?:(?:alpha|beta)\d?)?")
# A hook's last step is its key however short it is, where an account's id comes before it.
_KEY_OF_A_HOOK = re.compile(r"/(?:(?:web)?hooks?|catch|services)/(?:(?!v\d/)[^/\d]*+\d[^/]*+/)+([^/]{5,})/?$")
_LABELLED_KEY = re.compile(r"/(?:key|token|secret)/([^/]{5,})|/(?:web)?hooks?/((?=[^/]*\d)[A-Za-z0-9]{8,})/?$")


def _parts(secret: str) -> Iterator[str]:
    scheme = SCHEME.match(secret)
    bare = secret[scheme.end() :] if scheme else secret
    yield bare
    if secret.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = base64.b64decode(bare, validate=True).decode().partition(":")
            yield password or user  # Stripe and others take the key as the user name
    login = re.match(r"https?://([^/]*)@", secret)  # a proxy's URL
    if login:
        user, _, password = login[1].partition(":")
        yield password or user
        yield unquote(password or user)
    if secret.startswith("whsec_"):
        yield secret.removeprefix("whsec_")


def _spellings(secret: str) -> Iterator[str]:
    yield from (secret, quote(secret), quote(secret, safe=""), quote_plus(secret), html.escape(secret))
    escaped = json.dumps(secret)[1:-1]
    yield from (escaped, escaped.replace("/", "\\/"), repr(secret)[1:-1])
    raw = secret.encode()
    yield from (base64.b64encode(raw).decode().rstrip("="), base64.urlsafe_b64encode(raw).decode().rstrip("="))
    # Inside longer base64 (Basic, AUTH PLAIN) it can start at any of three offsets.
    for skip in range(3):
        whole_groups = raw[skip : skip + (len(raw) - skip) // 3 * 3]
        if len(whole_groups) >= 6:
            yield base64.b64encode(whole_groups).decode()


class Credentials:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        parts = {part for secret in self.secrets for part in _parts(secret.strip())}
        real = {p for p in parts if len(p) >= SHORTEST and not _HARMLESS.fullmatch(p)}
        real -= {p for p in real if ADDRESS.search(p) and re.fullmatch(r"[a-z0-9._+-]+@[a-z0-9.-]+", p)}  # addresses
        spellings = sorted({s for part in real for s in _spellings(part)}, key=lambda s: (-len(s), s))
        self._patterns = {spelling: re.escape(spelling) for spelling in spellings}
        short = [pattern for spelling, pattern in self._patterns.items() if len(spelling) < SHORT_TEXT]
        self.in_short_text = re.compile("|".join(short) or r"\A(?!)")  # long tokens are slow to compile
        for part in real:
            if len(part) < DISTINCTIVE:
                self._patterns[part] = rf"(?<![A-Za-z0-9]){re.escape(part)}(?![A-Za-z0-9])"

    def find(self, text: str) -> Iterator[Span]:
        present = [pattern for spelling, pattern in self._patterns.items() if spelling in text]
        if present:
            pattern = re.compile(f"{MASK.pattern}|({'|'.join(present)})")
            yield from (found.span() for found in pattern.finditer(text) if found[1])


def in_url(url: str) -> Iterator[Span]:
    """In order. Nothing if `url` is no http(s) URL."""
    found = _PATH.match(url)
    if not found:
        return
    path, offset = found[1], found.start(1)
    keys = {key[key.lastindex or 0] for pattern in (_KEY_OF_A_HOOK, _LABELLED_KEY) for key in pattern.finditer(path)}
    for segment in _SEGMENT.finditer(path):
        if segment[1].startswith("[masked-"):
            continue
        if segment[1] in keys or _is_random(segment[1]):
            yield offset + segment.start(1), offset + segment.end(1)


def _is_random(segment: str) -> bool:
    if len(segment) < _LONG or segment.isdigit():
        return False
    return not all(_NAME_PART.fullmatch(part) for part in re.split(r"[-_.:@]", segment))
