"""Replaces personal data with placeholders before text goes to a model, and puts it back into the reply.

A placeholder is a keyed hash, so one value has the same placeholder in every prompt of an installation.
"""

import hmac
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from content.masking import replace_spans
from content.secrets.acting import Span
from content.secrets.secret_shapes import MASK

_LETTERS = "bcdfghjklmnpqrstvwxz"  # no digits to be read as a figure, and no vowels to spell a word
_NAME = rf"(?:email|phone|card|iban|street)-[{_LETTERS}]{{8}}"
PLACEHOLDER = re.compile(rf"\[{_NAME}\]")
# Models escape or drop the brackets.
_AS_REPEATED = re.compile(rf"\\\[({_NAME})\\\]|\[({_NAME})\]|({_NAME})", re.IGNORECASE | re.ASCII)
# The n of an escaped line break belongs to no address, and the digits of a mask or a UUID to no number.
_LEFT_ALONE = re.compile(
    rf"(\\[nrt]|{MASK.pattern}|[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}(?![\w.+-]{{0,30}}[@%]))"
)

# Korean and Japanese attach words to an address, so its parts are either all Latin or not Latin at all.
_LATIN = r"A-Za-z0-9\u00c0-\u024f"
_OTHER = rf"[^\W{_LATIN}_]"
_DOMAIN = re.compile(
    rf"(?:[@＠]|%40|&#64;)(?:[\w-]{{1,63}}+\.){{1,8}}(?:xn--[a-z0-9-]{{2,59}}|[A-Za-z]{{2,24}}|{_OTHER}{{2,12}})"
)
_MAILBOX_BACKWARDS = re.compile(
    rf'[\d._-]{{0,20}}{_OTHER}+|(?:[Bb]2%|[0-9a-f]{{4}}u\\|[{_LATIN}_.+-]|\'(?=[{_LATIN}]))*[{_LATIN}_]|"[^"@\n]+"'
)

_GAP = r"[ \u00a0\u202f\u2010-\u2015－-]"
_CARD = re.compile(
    rf"(?<![\dA-Za-z])(?<!\d\.)(?=(\d{{13,19}}|\d{{4}}({_GAP}{{1,3}}|\.)(?:\d{{4}}\2\d{{4}}\2\d{{4}}|\d{{6}}\2\d{{4,5}}))(?!\d))"
)
_ISSUED = re.compile(r"(?:[4-69]\d|2[2-7]|35)\d{14}|3[47]\d{13}|3[068]\d{12}|4\d{12}|[46]\d{18}")
_IBAN = re.compile(r"(?<![A-Za-z0-9])[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?")

_PAUSE = rf"(?:{_GAP}|[./])"
_DATE = r"\d\d?[./-]\d\d?[./-](?:\d{4}|\d\d)(?![\d./-])"
_PHONE = re.compile(
    r"(?<![\dA-Za-z])(?<!\d[./-])(?:"
    rf"(?:\(?[+＋]|%2[Bb])(?!\d+\.\d\d?(?![\d.])|\d{{1,3}}(?:[ .]\d{{3}})*[ .]000(?![ .]?\d))"
    rf"\d(?:(?:\)?{_PAUSE}?\(?)\d){{7,14}}"
    rf"|(?:1{_PAUSE})?(?:\(\d{{2,3}}\) ?\d{{3,5}}{_PAUSE}?|\d{{3}}{_PAUSE}\d{{3,4}}{_PAUSE})\d{{4}}"
    rf"|(?!{_DATE}|0\.\d)\(?[0０٠۰०](?:(?:\) ?|{_PAUSE})?\d){{8,13}}"
    r")(?![\dA-Za-wyz])"  # an x starts an extension
)
_LABELLED_PHONE = re.compile(
    r"(?i:phone|mobile|\btel|\bcell|\bfax|\bcall|whatsapp|msisdn|telefon|전화|연락처|휴대폰|電話|电话)"
    rf"(?i:[ _]?(?:number|no\.?|번호|me at|me on|us at|us on|is))*+[\\\"' .:=]{{0,6}}(\d(?:{_GAP}?\d){{6,14}})(?!\d)"
)
_STREET = re.compile(
    r"(?<!\w)(?<!\d[.,])\d{1,5}[A-Z]? (?:[A-Z][a-z]{0,20}\.? |\d{1,3}(?:st|nd|rd|th) ){1,4}"
    r"(?:Street|Avenue|Road|Boulevard|Lane|Drive|Court|Place|Terrace|Parkway|Way|St|Ave|Rd|Blvd|Ln)\b"
    r"|(?<!\w)[A-ZÄÖÜ][\w-]{2,30}(?:straße|strasse|str\.| Straße|gasse|allee) \d{1,4}[a-z]?\b"
    r"|(?<=[시군구읍면] )[가-힣\d]{1,12}(?:로|길)(?: ?\d{1,4}번?길)? \d{1,4}(?:-\d{1,3})?(?![\d,.%]\d|[\d%만억원명개])"
)
_DIGIT = re.compile(r"\d")


def _digits(text: str) -> str:
    return "".join(str(int(digit)) for digit in _DIGIT.findall(text))


def _emails(text: str) -> Iterator[Span]:
    done = 0
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _MAILBOX_BACKWARDS.match(text[max(done, at - 128) : at][::-1])
        if mailbox:
            done = domain.end()
            yield at - mailbox.end(), done


def _cards(text: str) -> Iterator[Span]:
    done = 0
    for found in _CARD.finditer(text):
        if found.start() >= done and _is_card_number(_digits(found[1])):
            yield found.span(1)
            done = found.end(1)


def _is_card_number(digits: str) -> bool:
    luhn_sum = sum(sum(divmod(int(digit) * (1 + n % 2), 10)) for n, digit in enumerate(reversed(digits)))
    return luhn_sum % 10 == 0 and bool(_ISSUED.fullmatch(digits))


def _ibans(text: str) -> Iterator[Span]:
    for found in _IBAN.finditer(text):
        # The last group may be the next word, as in "BE68 5390 0754 7034 EUR".
        for spelled in (found[0], found[0].rpartition(" ")[0]):
            code = spelled.replace(" ", "")
            if len(code) >= 15 and int("".join(str(int(sign, 36)) for sign in code[4:] + code[:4])) % 97 == 1:
                yield found.start(), found.start() + len(spelled)
                break


def _matches(pattern: re.Pattern[str], group: int = 0) -> Callable[[str], Iterator[Span]]:
    return lambda text: (found.span(group) for found in pattern.finditer(text))


_FINDERS = [
    ("email", _emails),
    ("iban", _ibans),
    ("card", _cards),
    ("phone", _matches(_PHONE)),
    ("phone", _matches(_LABELLED_PHONE, 1)),
    ("street", _matches(_STREET)),
]


def _name(found: re.Match[str]) -> str:
    return (found[1] or found[2] or found[3]).lower()


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """Decoded JSON with every string changed, keys included."""
    if isinstance(value, dict):
        return {change(key): each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Placeholders:
    """The personal data of one exchange with a model."""

    def __init__(self, key: str) -> None:
        self._key = key.encode()
        self._values: dict[str, str] = {}

    def hide(self, text: str) -> str:
        for found in _AS_REPEATED.finditer(text):  # what looks like a placeholder already comes back as it went
            self._values.setdefault(_name(found), "")
        pieces = _LEFT_ALONE.split(text)
        pieces[::2] = [self._hide(piece) if len(piece) > 5 else piece for piece in pieces[::2]]
        return "".join(pieces)

    def restore(self, text: str) -> str:
        """Raises `LookupError` for a placeholder that stands for nothing."""
        return _AS_REPEATED.sub(lambda found: self._values[_name(found)] or found[0], text)

    def _hide(self, text: str) -> str:
        for kind, find in _FINDERS:
            text = replace_spans(text, find(text), partial(self._placeholder, kind))
        return text

    def _placeholder(self, kind: str, value: str) -> str:
        digest = value.encode(errors="surrogatepass")
        while True:  # once, unless two values collide
            digest = hmac.digest(self._key, digest, "sha256")
            name = f"{kind}-{''.join(_LETTERS[byte % len(_LETTERS)] for byte in digest[:8])}"
            if self._values.setdefault(name, value) == value:
                return f"[{name}]"
