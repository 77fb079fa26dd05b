"""Splits text into the words that search finds it by, so that both databases find the same.

Their own tokenizers differ, and neither finds part of a Korean or Japanese sentence, or 1,250 by 1250.
"""

import re
import unicodedata
from hashlib import sha256
from itertools import islice
from zlib import crc32

from content import characters

MAX_WORDS = 20_000  # distinct ones in one operation, and as many pairs
MAX_ADDRESSES = 5000
MAX_LENGTH = 32

# Scripts that put no space between words, or none before an ending. They are indexed in pairs of characters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")  # Indic vowel signs are no letters
_ASCII_WORD = re.compile("[a-z0-9]+")
_ACCENT = re.compile("[\u0300-\u036f]")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3})")
# A mail address, or a phone number with its country code. Neither starts in the middle of one, which keeps this linear.
_ADDRESS = re.compile(r"(?<![\w.+%&#'-])(?:[\w.+%&#'-]++@[\w-]++(?:\.[\w-]++)++|\+\d{7,15}(?!\d))")


def _split(text: str) -> tuple[list[str], list[str]]:
    """Its words, and its runs of unspaced script."""
    text = _THOUSANDS.sub("", text)
    if text.isascii():
        return [word[:MAX_LENGTH] for word in _ASCII_WORD.findall(text.lower())], []
    decomposed = unicodedata.normalize("NFKD", characters.without_unseen(text))
    text = unicodedata.normalize("NFC", _ACCENT.sub("", decomposed)).casefold()
    return [word[:MAX_LENGTH] for word in _WORD.findall(text)], _UNSPACED_RUN.findall(text)


def _address_word(address: str) -> str:
    """All have one length, so none is the start of another."""
    whole = unicodedata.normalize("NFC", address.lstrip(".'&#-")).lower()
    return f"§{sha256(whole.encode()).hexdigest()[:20]}"


def of_text(text: str) -> list[str]:
    spaced, runs = _split(text)
    pairs = dict.fromkeys(run[n : n + 2] for run in runs for n in range(len(run)))
    addresses = dict.fromkeys(_ADDRESS.findall(characters.without_unseen(text)))
    whole = dict.fromkeys(map(_address_word, islice(addresses, MAX_ADDRESSES)))
    return [*whole, *islice(dict.fromkeys(spaced), MAX_WORDS), *islice(pairs, MAX_WORDS)]


def of_query(text: str) -> list[str]:
    """Each must begin some word of a match. An address stays whole, and so matches only itself."""
    text = characters.without_unseen(text)
    spaced, runs = _split(_ADDRESS.sub(" ", text))
    pairs = [run[n : n + 2] for run in runs for n in range(max(1, len(run) - 1))]
    return list(dict.fromkeys([*map(_address_word, _ADDRESS.findall(text)), *spaced, *pairs]))


def label(kind: str, value: object) -> str:
    """A word that no text has, which narrows a query to an audience, a channel, an agent or an approver."""
    return f"§{kind[:2]}{crc32(str(value).encode()):08x}"
