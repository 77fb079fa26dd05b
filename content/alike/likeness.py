"""Whether two texts are mostly alike, judged from a small sample of their words."""

import re
from collections.abc import Iterable
from zlib import crc32

SIZE = 96  # words in a sketch
MAX_READ = 20_000  # characters
ALIKE = 0.45  # the share of all their words that both have

_NOT_WORDS = re.compile(r"<(style|script)\b[^<]*|<[^<>]*>|&#?\w+;", re.IGNORECASE)
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff"  # scripts that put no space between words
_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
_WORD = re.compile(rf"[^\s!-/:-@\[-^`{{-~\u2000-\u206f\u3000-\u303f\uff00-\uff20{_UNSPACED}]+")
_DIGIT = re.compile(r"\d")


def without_markup(html: str) -> str:
    """Roughly its words. Unrelated mails often share all their layout."""
    return _NOT_WORDS.sub(" ", html)


def sketch(texts: Iterable[str]) -> list[int]:
    """The smallest hashes of their words. Numbers and ids all count as one word."""
    text = "\n".join(texts)[:MAX_READ].lower()
    words = {"0" if _DIGIT.search(word) else word for word in _WORD.findall(text)} | set(_PAIR.findall(text))
    return sorted({crc32(word.encode()) for word in words})[:SIZE]


def similarity(first: set[int], second: set[int]) -> float:
    """From 0 to 1, for two sketches."""
    shared = first & second
    if not shared:
        return 0
    either = first | second
    if max(len(first), len(second)) < SIZE:
        return len(shared) / len(either)
    sample = sorted(either)[:SIZE]  # only this far do both sketches say whether they have a word
    return len(shared.intersection(sample)) / SIZE
