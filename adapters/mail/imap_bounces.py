"""Finds the delivery reports in an IMAP folder, and changes nothing there.

The cursor names the folder, the folder's UIDVALIDITY, and the last UID that was read.
"""

import re
import time
from datetime import datetime
from typing import Any

from adapters import exact
from adapters.fields import FilledLine
from adapters.mail import bounces, imap
from adapters.outcome import Bounce, BounceBatch, Outcome, OutcomeError, Verdict
from content.masking import excerpt

MAX_MAILS = 500  # whose Content-Type one reading looks at
MAX_REPORTS = 50
_UID = re.compile(rb"\bUID (\d+)")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")  # in any locale


class ImapBounces(imap.ImapSettings):
    folder: FilledLine = "INBOX"


def read(
    account: imap.ImapAccount, folder: str, cursor: str, since: datetime, deadline: float
) -> BounceBatch | Outcome:
    signed_in = False
    try:
        with account.opened(deadline) as client:
            signed_in = True
            place = exact.sha256(account.settings.host, account.login.username, folder)[:16]
            return _read(client, folder, place, cursor, since)
    except imap.ERRORS as error:
        verdict = Verdict.UNREACHABLE
        if isinstance(error, OutcomeError):
            verdict = error.outcome.verdict
        elif type(error) is imap.ImapClient.error and not signed_in:
            verdict = Verdict.DENIED
        return Outcome(verdict, excerpt(f"Could not read {folder} at {account.settings.host}: {imap.why(error)}."))


def _read(client: imap.ImapClient, folder: str, place: str, cursor: str, since: datetime) -> BounceBatch:
    stop_at = (time.monotonic() + client.deadline) / 2  # early enough to keep what has been read
    imap.ok(client.select(imap.folder_name(folder), readonly=True))
    numbering = f"{place}:{_number(client, 'UIDVALIDITY')}"
    known_numbering, _, known_uid = cursor.rpartition(":")
    last = int(known_uid) if known_numbering == numbering else 0
    uids = _uids_after(client, last, since)
    found: list[Bounce] = []
    for fetched, uid in enumerate(_reports_among(client, uids[:MAX_MAILS])):
        if fetched == MAX_REPORTS or (fetched and time.monotonic() > stop_at):
            return BounceBatch(found, f"{numbering}:{uid - 1}", more=True)
        for raw in _fetch(client, [uid], f"BODY.PEEK[]<0.{bounces.MAX_BYTES}>").values():
            found += bounces.parse(raw)
    last = max(uids[:MAX_MAILS], default=last)
    return BounceBatch(found, f"{numbering}:{last}", more=len(uids) > MAX_MAILS)


def _number(client: imap.ImapClient, name: str) -> int:
    """One that the server gave when the folder was opened."""
    value = client.response(name)[1][-1]
    if not (isinstance(value, bytes) and value.isdigit()):
        raise client.error(f"the server gave no {name}")
    return int(value)


def _uids_after(client: imap.ImapClient, last: int, since: datetime) -> list[int]:
    day = f"{since.day}-{_MONTHS[since.month - 1]}-{since.year}"
    lines = imap.ok(client.uid("SEARCH", "UID", f"{last + 1}:*", "SINCE", day))
    uids = (int(word) for word in b" ".join(filter(None, lines)).split() if word.isdigit())
    return sorted(uid for uid in uids if uid > last)  # "n:*" holds the newest mail even if that is below n


def _reports_among(client: imap.ImapClient, uids: list[int]) -> list[int]:
    """Not by a search, since servers differ in which headers they can search."""
    if not uids:
        return []
    heads = _fetch(client, uids, "BODY.PEEK[HEADER.FIELDS (CONTENT-TYPE)]<0.500>")
    return [uid for uid in uids if bounces.is_report(heads.get(uid, b""))]


def _fetch(client: imap.ImapClient, uids: list[int], part: str) -> dict[int, bytes]:
    """A mail that has been deleted meanwhile is left out."""
    client.sock.received = 0  # the limit on size is for each reply
    items: list[Any] = imap.ok(client.uid("FETCH", ",".join(map(str, uids)), f"(UID {part})"))
    found = {}
    for item, following in zip(items, [*items[1:], b""], strict=True):
        if not isinstance(item, tuple):
            continue
        # Exchange names the UID after the content.
        uid = _UID.search(item[0]) or (isinstance(following, bytes) and _UID.search(following))
        if uid:
            found[int(uid[1])] = item[1]
    return found
