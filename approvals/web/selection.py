"""Which operations a person ticked, as forms and links spell it.

Browsers put ticks back after Back by the name of a box and, among boxes of one name, by position. So each box has
a name of its own, which holds the operation, its version and the warning that stood beside it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from secrets import token_hex
from typing import Self
from uuid import UUID
from zlib import crc32

from django.core.exceptions import BadRequest
from django.http import HttpRequest, QueryDict

from ledger.models import Operation

MAX_ITEMS = 100
MAX_VISITS = 100
LEFT_OUT = "off"  # the mark of one that a page is to show unticked
_BOX = "item:"
_VISITS = "selection.visits"  # in the session


@dataclass(frozen=True)
class Seen:
    """An operation as a page showed it, spelled "id:version:attempts" or "id:version:attempts:mark"."""

    id: UUID
    version: int
    attempts: int
    mark: str = ""

    @classmethod
    def of(cls, operation: Operation, warning: str = "") -> Self:
        return cls(operation.id, operation.version, operation.attempts, mark_of(warning))

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            id, version, attempts, *mark = text.split(":", 3)
            return cls(UUID(id), int(version), int(attempts), *mark)
        except ValueError:
            raise BadRequest from None

    def __str__(self) -> str:
        return f"{self.id}:{self.version}:{self.attempts}:{self.mark}".removesuffix(":")

    def is_current(self, operation: Operation) -> bool:
        return (self.version, self.attempts) == (operation.version, operation.attempts)

    @property
    def box_name(self) -> str:
        return f"{_BOX}{self}"


def mark_of(warning: str) -> str:
    if not warning:
        return ""
    return f"{crc32(warning.encode()):08x}"


def ticked(form: QueryDict, limit: int = MAX_ITEMS) -> dict[UUID, Seen]:
    """The boxes of a form, or the `item` parameters of a link."""
    boxes = [name.removeprefix(_BOX) for name in form if name.startswith(_BOX)]
    return parse_all([*boxes, *form.getlist("item")], limit)


def parse_all(texts: Iterable[str], limit: int = MAX_ITEMS) -> dict[UUID, Seen]:
    found = {seen.id: seen for seen in map(Seen.parse, texts)}
    if len(found) > limit:
        raise BadRequest
    return found


def new_visit() -> str:
    """For the URL that leads to a bulk page, so that a later request for it is known to be Back or a reload."""
    return token_hex(4)


def is_shown_again(request: HttpRequest) -> bool:
    """Without JavaScript the browser may have forgotten what was unticked, so such a page ticks nothing itself."""
    if request.method == "POST":
        return False
    visit = request.GET.get("visit", "")[:32]
    if not visit:
        return request.headers.get("Cache-Control") in ("max-age=0", "no-cache")  # a reload
    visit = f"{request.path} {visit}"  # all the links of one list have the same
    earlier = request.session.get(_VISITS, [])
    if visit not in earlier:
        request.session[_VISITS] = [*earlier, visit][-MAX_VISITS:]
    return visit in earlier
