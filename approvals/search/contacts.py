"""Whom Sendoff has sent to before."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from adapters.preview import Recipient
from approvals.search.cursor import Progress
from approvals.search.models import Contact
from content import domains
from ledger.models import Event, Operation
from ledger.seals import keyed_hash

MAX_UNREAD = 3000  # events past the index that a page reads for itself


def _key(kind: str, text: str) -> str:
    return keyed_hash("contact", f"{kind}:{text.lower()}")[:32]


def _keys(recipients: Iterable[Recipient]) -> set[str]:
    named = {(kind, text) for to in recipients for kind, text in (("address", to.address), ("domain", to.domain))}
    named |= {("shape", domains.skeleton(text)) for kind, text in named if kind == "domain"}
    return {_key(kind, text) for kind, text in named if text}


def remember(sent: Iterable[tuple[Operation, Sequence[Recipient]]]) -> None:
    first = {key: operation.id for operation, recipients in reversed(list(sent)) for key in _keys(recipients)}
    Contact.objects.bulk_create([Contact(key, id) for key, id in first.items()], ignore_conflicts=True)


class History:
    """What was sent before to the recipients of some operations. No operation counts as its own history."""

    def __init__(self, recipients: Sequence[Recipient]) -> None:
        progress = Progress()  # read first, so that nothing falls between the index and the unread events
        self._first = dict(Contact.objects.filter(key__in=_keys(recipients)).values_list("key", "operation_id"))
        self._is_behind = Event.objects.filter(id__gt=progress.position).order_by("id")[MAX_UNREAD - 1 :].exists()
        self._sent_lately = defaultdict(set)
        if not self._is_behind:
            sends = progress.unread(MAX_UNREAD).filter(kind="operation.sent")
            for id, listed in sends.values_list("operation_id", "operation__recipients"):
                for address in listed.lower().split(", "):
                    self._sent_lately[address].add(id)

    def _is_new(self, kind: str, text: str, operation: Operation) -> bool:
        return self._first.get(_key(kind, text)) in (None, operation.id)

    def is_stranger(self, address: str, operation: Operation) -> bool:
        """Nobody is called one while the index is too far behind to tell."""
        if self._is_behind or self._sent_lately[address.lower()] - {operation.id}:
            return False
        return self._is_new("address", address, operation)

    def resembled_by(self, domain: str, operation: Operation) -> list[str]:
        """The earlier domains that a new one looks like."""
        shape = domains.skeleton(domain)
        if not self._is_new("domain", domain, operation) or self._is_new("shape", shape, operation):
            return []
        listed = Operation.objects.values_list("recipients", flat=True).get(id=self._first[_key("shape", shape)])
        used = [Recipient("", address).domain for address in listed.split(", ")]
        return [each for each in used if domains.skeleton(each) == shape]
