"""Whom Sendoff has sent to before."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

from adapters.preview import Recipient
from approvals.search.cursor import Progress
from approvals.search.models import Contact
from content import domains
from ledger.models import Event, Operation
from ledger.seals import keyed_hash

MAX_UNREAD = 3000  # events past the index that a page reads for itself


@dataclass(frozen=True)
class History:
    strangers: set[str]  # addresses in lower case
    resembled: dict[str, list[str]]  # a new domain, and earlier ones that it looks like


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
    progress = Progress()  # read first, so that nothing falls between the index and the unread events
    found = Contact.objects.filter(key__in=_keys(recipients)).exclude(operation_id=operation.id)
    known = dict(found.values_list("key", "operation_id"))
    resembled = {}
    for domain in {to.domain for to in recipients if to.domain}:
        shape = domains.skeleton(domain)
        if _key("domain", domain) not in known and _key("shape", shape) in known:
            resembled[domain] = _domains_like(shape, known[_key("shape", shape)])
    strangers = {to.address.lower() for to in recipients if _key("address", to.address) not in known}
    if not strangers or Event.objects.filter(id__gt=progress.position).order_by("id")[MAX_UNREAD - 1 :].exists():
        return History(set(), resembled)
    sent_lately = progress.unread(MAX_UNREAD).filter(kind="operation.sent").exclude(operation=operation)
    for listed in sent_lately.values_list("operation__recipients", flat=True):
        strangers -= set(listed.lower().split(", "))
    return History(strangers, resembled)


def _domains_like(shape: str, operation_id: UUID) -> list[str]:
    addresses = Operation.objects.values_list("recipients", flat=True).get(id=operation_id).split(", ")
    used = [Recipient("", address).domain for address in addresses]
    return [domain for domain in used if domains.skeleton(domain) == shape]
