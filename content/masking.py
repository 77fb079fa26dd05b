"""Hides secrets at every exit: pages, prompts, Slack, notices, logs, stored errors and exports.

A mask is a keyed hash of the exact text that it replaces, so it can be put back, and equal secrets look equal.
"""

import hmac
import os
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from content import intake
from content.secrets import acting, commands, credentials, decoding, secret_shapes
from content.secrets.acting import Span
from content.secrets.credentials import Credentials
from content.secrets.secret_shapes import CLUE, MASK, MASK_START, named_secret, names_secret

_key = os.urandom(32)  # until `use_key`: safe, though not stable across processes
_credentials = Credentials()  # those configured, and the tokens
_tokens = Credentials()
_issued: dict[str, dict[tuple[str, ...], float]] = {}  # for each source, its latest tokens and when they expire
_changing = threading.Lock()

TOKENS_KEPT = 32  # for each source
KEPT_AFTER_EXPIRY = 900  # seconds; a slow reply may still quote it

_SHORT = 100

Hide = Callable[[str], str]


def use_key(key: str) -> None:
    global _key
    _key = hmac.digest(key.encode(), b"sendoff.masking", "sha256")


def remember(secrets: Iterable[str]) -> None:
    """Add configured credentials, to be masked wherever they appear."""
    global _credentials
    with _changing:
        _credentials = Credentials({*_credentials.secrets, *secrets})


def remember_tokens(source: str, tokens: tuple[str, ...], expires_at: float) -> None:
    """Add credentials that were issued for a while. The source's earlier ones are forgotten once they are long past."""
    global _credentials, _tokens
    with _changing:
        recent = [item for item in _issued.get(source, {}).items() if time.time() < item[1] + KEPT_AFTER_EXPIRY]
        _issued[source] = dict([*recent, (tokens, expires_at)][-TOKENS_KEPT:])
        configured = _credentials.secrets - _tokens.secrets
        _tokens = Credentials(token for issued in _issued.values() for group in issued for token in group)
        _credentials = Credentials(configured | _tokens.secrets)
        _is_clean.cache_clear()


def remember_urls(settings: Any) -> None:
    """Add the credentials in the paths of the URLs among these settings, at any depth."""
    remember(url[start:end] for url in _spelled(settings).splitlines() for start, end in credentials.in_url(url))


def _digest(secret: str) -> str:
    return hmac.digest(_key, secret.encode(errors="surrogatepass"), "sha256")[:6].hex()


def mask_of(secret: str) -> str:
    return f"{MASK_START}{_digest(secret)}]"


class Revealed(dict[str, str]):
    """Each mask that `hide` has made, with the secret behind it."""

    def hide(self, secret: str) -> str:
        self[mask_of(secret)] = secret
        return mask_of(secret)


def mask(text: str, hide: Hide = mask_of) -> str:
    if len(text) <= _SHORT and _is_clean(text, _credentials):
        return text
    return _searched(text, hide)


def mask_credentials(text: str, hide: Hide = mask_of) -> str:
    """Hides only the configured credentials, not whatever resembles a secret."""
    return replace_spans(text, _credentials.find(text), hide)


def mask_tokens(data: bytes) -> bytes:
    """Hides only issued tokens. Other processes do not know them, so a reply loses them as soon as it is read."""
    text = data.decode("latin-1")
    return replace_spans(text, _tokens.find(text), mask_of).encode("latin-1")


def mask_url(url: str) -> str:
    """A configured URL without the credential in its path. That is the channel's own, so nobody can reveal it."""
    return replace_spans(url, credentials.in_url(url), lambda secret: f"{MASK_START}url-{_digest(secret)[:6]}]")


def mask_destination(place: dict[str, Any]) -> dict[str, Any]:
    """A channel's destination, today's or a stored one, fit to show."""
    shown = dict(place)
    for key, value in place.items():
        if isinstance(value, dict):
            shown[key] = mask_destination(value)
        elif isinstance(value, str):
            shown[key] = mask_value(mask_url(value), key)
    return shown


def excerpt(text: str, limit: int = 2000) -> str:
    """A remote's words, fit to store. Masked before it is shortened, or the cut could leave half a secret."""
    masked = intake.printable(mask(text[: limit + 8192])).strip()
    return masked if len(masked) <= limit else masked[:limit] + "…"


def one_line(text: str, limit: int) -> str:
    """An excerpt to quote inside a sentence."""
    return " ".join(excerpt(text, limit).split()).rstrip(".")


def secrets_in(value: Any) -> dict[str, str]:
    """Each mask that decoded JSON gets, with the secret behind it."""
    found = Revealed()
    mask_value(value, hide=found.hide)
    return found


def unmask(edited: Any, original: Any, at: intake.Path = ("payload",)) -> Any:
    """Put the secrets of `original` back where their masks stand in `edited`. Raises `intake.Invalid`."""
    spelled = _spelled(edited)
    if MASK_START not in spelled:
        return edited
    intake.check_storable(edited, at)
    faults = []
    # Text that only looks like a mask, and was there before the edit, is ordinary text.
    secrets = {text: text for text in MASK.findall(_spelled(original)) if text in spelled} | secrets_in(original)
    damaged_before = MASK_START in MASK.sub("", _spelled(original))

    def restore(item: Any, was: Any, name: str, path: intake.Path) -> Any:
        if isinstance(item, dict):
            old = was if isinstance(was, dict) else {}
            keys = {key: restore(key, None, "", path) for key in item}
            return {key: restore(item[k], old.get(key), key, (*path, k)) for k, key in keys.items()}
        if isinstance(item, list):
            olds = dict(enumerate(was)) if isinstance(was, list) else {}
            return [restore(each, olds.get(n), name, (*path, n)) for n, each in enumerate(item)]
        if not isinstance(item, str) or MASK_START not in item:
            return item
        if item == mask_value(was, name):
            return was  # untouched, so a number stays a number
        unknown = any(found not in secrets for found in MASK.findall(item))
        if unknown or (MASK_START in MASK.sub("", item) and not damaged_before):
            faults.append(intake.fault(path, "holds a mask that stands for nothing here; type the real value"))
            return item
        return MASK.sub(lambda found: secrets[found[0]], item)

    restored = restore(edited, original, "", at)
    if faults:
        raise intake.Invalid(faults)
    return restored


def _spelled(value: Any) -> str:
    """All the text in a value, however deep."""
    return "\n".join(item for item in intake.walk(value) if isinstance(item, str))


def replace_spans(text: str, spans: Iterable[Span], hide: Hide) -> str:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], hide(text[start:end])]
        done = end
    return "".join([*pieces, text[done:]]) if pieces else text


@lru_cache(maxsize=1024)
def _is_clean(text: str, credentials: Credentials) -> bool:
    """Every send repeats the same few phrases and field names."""
    return _searched(text, mask_of) is text


def _searched(text: str, hide: Hide) -> str:
    if len(text) < credentials.SHORT_TEXT and not CLUE.search(text) and not _credentials.in_short_text.search(text):
        return text
    for _ in range(4):  # a mask ends a word, which can bring a secret that touched it to light
        spans = _merged(_in_every_reading(text))
        if not spans:
            break
        text = replace_spans(text, spans, hide)
    return text


def _in_every_reading(text: str) -> Iterator[Span]:
    yield from _secrets(text)
    unescaped = decoding.unescaped(text)
    if unescaped.differs:
        yield from unescaped.in_source(_secrets(unescaped.text))
    if "<" in unescaped.text:
        untagged = decoding.untagged(unescaped.text)
        if untagged.differs:
            yield from unescaped.in_source(untagged.in_source(_secrets(untagged.text)))


def _secrets(text: str) -> Iterator[Span]:
    yield from _credentials.find(text)
    spans = [*secret_shapes.find_in_context(text), *secret_shapes.find_pairs(text), *secret_shapes.find_tokens(text)]
    spans += commands.find(text)
    if spans:
        yield from _outside(spans, _merged([*acting.hosts(text), *(found.span() for found in MASK.finditer(text))]))


def _outside(spans: list[Span], shown: list[Span]) -> Iterator[Span]:
    """The spans that touch nothing in `shown`, which is in order."""
    ends = [end for _, end in shown]
    for start, end in spans:
        following = bisect_right(ends, start)
        if following == len(shown) or shown[following][0] >= end:
            yield start, end


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def mask_value(value: Any, name: str = "", hide: Hide = mask_of) -> Any:
    """Mask decoded JSON, by field name too. Returns `value` itself if it holds no secret."""
    if isinstance(value, str):
        if names_secret(name):
            spans = named_secret(name, value, stands_alone=True)
            if spans:
                value = replace_spans(value, _merged([*spans, *_in_every_reading(value)]), hide)
        return mask(value, hide)
    if isinstance(value, dict):
        # {"name": "Authorization", "value": …} and {"password": {"value": …}} name their value elsewhere.
        label = str(value.get("name") or value.get("key") or name) if "value" in value else ""
        pairs = []
        for key, item in value.items():
            if isinstance(key, str):
                pairs.append((mask(key, hide), mask_value(item, label if key == "value" else key, hide)))
            else:
                pairs.append((key, mask_value(item, "", hide)))
        same = all(new[0] is old[0] and new[1] is old[1] for new, old in zip(pairs, value.items(), strict=True))
        return value if same else dict(pairs)
    if isinstance(value, list | tuple):
        items = [mask_value(item, name, hide) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if isinstance(value, int | Decimal) and not isinstance(value, bool) and len(str(value)) > 2 and names_secret(name):
        return hide(str(value))
    return value
