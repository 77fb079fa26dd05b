"""Reads delivery reports from a Microsoft 365 mailbox, and changes nothing in it."""

import re
from datetime import datetime
from typing import Any

from adapters.mail import bounces
from adapters.mail.microsoft_api import Graph, GraphError, extended_property, message_path, timestamp, with_property
from adapters.outcome import Bounce, BounceBatch

PAGE = 25
MESSAGE_CLASS = "String 0x001A"
_CURSOR = re.compile(r"(?P<start>[\d-]+T[\d:]+Z) (?P<skip>\d+)")


def read(graph: Graph, cursor: str, since: datetime, deadline: float) -> BounceBatch:
    """In every folder, since rules and people move reports. Raises `OutcomeError`."""
    start, skip = timestamp(since), 0
    if position := _CURSOR.fullmatch(cursor):
        start, skip = position["start"], int(position["skip"])
    messages = graph.list(
        "/messages",
        deadline,
        filter=f"receivedDateTime ge {start}",
        orderby="receivedDateTime",
        select="receivedDateTime,from",
        expand=with_property(MESSAGE_CLASS),
        top=PAGE,
        skip=skip,
    )
    found = []
    for message in filter(_may_be_a_report, messages):
        found += _bounces_in(graph, message["id"], deadline)

    # Times are whole seconds, so the last one is read again. Only a second with more than a page of mail needs `skip`.
    is_full = len(messages) == PAGE
    if messages and messages[-1]["receivedDateTime"] != start:
        start, skip = messages[-1]["receivedDateTime"], 0
    elif is_full:
        skip += PAGE
    return BounceBatch(found, f"{start} {skip}", more=is_full)


def _may_be_a_report(message: dict[str, Any]) -> bool:
    """Exchange gives a class to the reports that it recognises. Nobody's other mail is fetched."""
    author = (message.get("from") or {}).get("emailAddress", {}).get("address") or ""
    is_from_a_server = author.lower().startswith(("mailer-daemon@", "postmaster@"))
    return is_from_a_server or extended_property(message).upper().endswith(".NDR")


def _bounces_in(graph: Graph, id: str, deadline: float) -> list[Bounce]:
    try:
        reply = graph.call("GET", f"{message_path(id)}/$value", deadline, limit=bounces.MAX_BYTES)
    except GraphError as error:
        if error.is_gone:
            return []
        raise
    return bounces.parse(reply.body)
