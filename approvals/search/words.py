"""The full-text table web_words: FTS5 on SQLite, a GIN index on PostgreSQL.

A row's id is that of its operation's first event. Sendoff splits the words itself, so both databases find the
same. Each word carries the number of its row's segment, so a query for a common word reads one segment, not all.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import islice
from zlib import crc32

from django.db import connection, transaction

from content import characters
from ledger.sql import rows

SEGMENT = 2**16  # events
MAX_WORDS = 20_000  # distinct ones in one operation, and as many pairs
MAX_ADDRESSES = 5000
MAX_BYTES = 900_000  # of one row; PostgreSQL refuses a megabyte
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


def _is_postgres() -> bool:
    return connection.vendor == "postgresql"


def _row(id: int, words: Sequence[str]) -> str:
    mark = f"{id // SEGMENT}_"
    return (mark + f" {mark}".join(words)).encode()[:MAX_BYTES].decode(errors="ignore").rstrip()


def store(documents: Mapping[int, Sequence[str]], *, purging: bool) -> None:
    """Replace these rows. When `purging`, their earlier words must also leave the database's file."""
    key, value = ("id", "array_to_tsvector(string_to_array(%s, ' '))") if _is_postgres() else ("rowid", "%s")
    filled = [(id, _row(id, words)) for id, words in sorted(documents.items())]
    with connection.cursor() as cursor:
        cursor.executemany(f"DELETE FROM web_words WHERE {key} = %s", [(id,) for id in sorted(documents)])
        cursor.executemany(f"INSERT INTO web_words ({key}, words) VALUES (%s, {value})", filled)
        if purging and not _is_postgres():  # deleted words stay in the file until a merge
            with transaction.atomic():  # a savepoint makes FTS5 write the deletions out, so that the merge sees them
                cursor.execute("INSERT INTO web_words (web_words, rank) VALUES ('merge', -500)")


def clear() -> None:
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM web_words")


def matches(wanted: Sequence[str], labels: Sequence[Sequence[str]], below: int, limit: int) -> list[int]:
    """The highest ids under `below`, within its segment, that have all these words and one label of each group."""
    segment = (below - 1) // SEGMENT
    quote, prefix, both, either = ("'", ":*", " & ", " | ") if _is_postgres() else ('"', "*", " AND ", " OR ")
    groups = [either.join(f"{quote}{segment}_{name}{quote}" for name in group) for group in labels]
    query = both.join([*(f"{quote}{segment}_{word}{quote}{prefix}" for word in wanted), *(f"({g})" for g in groups)])
    # Adding 0 keeps PostgreSQL from walking the primary key in the hope of an early match.
    sql = (
        "SELECT id FROM web_words WHERE words @@ %s::tsquery AND id + 0 < %s ORDER BY id + 0 DESC LIMIT %s"
        if _is_postgres()
        else "SELECT rowid FROM web_words WHERE web_words MATCH %s AND rowid < %s ORDER BY rowid DESC LIMIT %s"
    )
    return [id for (id,) in rows.query(sql, query, below, limit)]


def having(wanted: Sequence[str], ids: Sequence[int]) -> set[int]:
    """Those of these rows that have all these words."""
    key, test = ("id", "strpos(words::text, %s) > 0") if _is_postgres() else ("rowid", "instr(words, %s) > 0")
    sql = " AND ".join([f"SELECT {key} FROM web_words WHERE {key} IN %s", *[test] * len(wanted)])
    return {id for (id,) in rows.query(sql, list(ids), *(f"_{word}" for word in wanted))} if ids else set()
