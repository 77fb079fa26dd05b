"""Whom Sendoff has sent to before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from adapters.preview import Recipient
from approvals.search.cursor import progress
from approvals.search.models import Contact
from content import domains
from ledger.keys import keyed_hash
from ledger.models import Operation
from ledger.sql import rows

TAIL = 3000  # events past the index that a page reads for itself

_SENT_LATELY = """SELECT o.recipients
    FROM (SELECT operation_id, kind FROM ledger_event WHERE id > %s ORDER BY id LIMIT %s) e
    LEFT JOIN ledger_operation o ON e.kind = 'operation.sent' AND o.id = e.operation_id AND o.id <> %s"""


@dataclass(frozen=True)
class History:
    strangers: set[str] = field(default_factory=set)  # addresses in lower case
    resembled: dict[str, list[str]] = field(default_factory=dict)  # a new domain, and earlier ones that it looks like


def _key(kind: str, text: str) -> str:
    return keyed_hash("contact", f"{kind}:{text.lower()}")[:32]


def _keys(recipients: Iterable[Recipient]) -> set[str]:
    named = {(kind, text) for to in recipients for kind, text in (("address", to.address), ("domain", to.domain))}
    named |= {("shape", domains.skeleton(text)) for kind, text in named if kind == "domain"}
    return {_key(kind, text) for kind, text in named if text}


def remember(sent: Iterable[tuple[Operation, Sequence[Recipient]]]) -> None:
    first = {key: operation.id for operation, recipients in reversed(list(sent)) for key in _keys(recipients)}
    Contact.objects.bulk_create([Contact(key, id) for key, id in first.items()], ignore_conflicts=True)


def history(operation: Operation, recipients: Sequence[Recipient]) -> History:
    """Nobody is called a stranger while the index is too far behind to tell."""
    tail = rows.query(_SENT_LATELY, progress()[0], TAIL, operation.id)
    lately = {address for (listed,) in tail if listed for address in listed.lower().split(", ")}
    found = Contact.objects.filter(key__in=_keys(recipients)).exclude(operation_id=operation.id)
    known = dict(found.values_list("key", "operation_id"))
    strangers = {to.address.lower() for to in recipients if _key("address", to.address) not in known} - lately
    resembled = {}
    for domain in {to.domain for to in recipients if to.domain and _key("domain", to.domain) not in known}:
        if first := known.get(_key("shape", shape := domains.skeleton(domain))):
            listed = Operation.objects.values_list("recipients", flat=True).get(id=first).split(", ")
            resembled[domain] = [d for a in listed if domains.skeleton(d := Recipient("", a).domain) == shape]
    return History(strangers if len(tail) < TAIL else set(), resembled)
