"""Finds decisions by operation and by person. Each query reads a bounded range of an index."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic
from uuid import UUID

from django.db.models import Q, QuerySet

from approvals.models import Cover, Decision, Person
from approvals.pages.requests import operation_id_in
from approvals.search.queries import Search

PAGE_SIZE = 30
MAX_PEOPLE = 10
MAX_OPERATIONS = 200
MAX_SECONDS = 0.2


@dataclass(frozen=True)
class Found:
    decisions: list[Decision]  # newest first
    older: int | None  # the `before` of the next page
    is_partial: bool  # the words matched more operations or people than were looked at


def find(words: str, person: Person | None, before: int) -> Found:
    """`words` name an operation or a person. A person's decisions include those that a cover made for them."""
    rows = Decision.objects.order_by("-id")
    if before:
        rows = rows.filter(id__lt=before)
    is_partial = False
    if words:
        ids, is_partial = _operations(words)
        sources = [_by_any(rows.filter(operation__in=ids), person)]
        named = Person.objects.filter(Q(email__icontains=words) | Q(name__icontains=words)).order_by("email")
        people = list(named.filter(pk=person.pk) if person else named[: MAX_PEOPLE + 1])
        sources += _by_each(rows, people[:MAX_PEOPLE])
        is_partial |= len(people) > MAX_PEOPLE
    elif person:
        sources = _by_each(rows, [person])
    else:
        sources = [rows]
    found = {id for source in sources for id in source.values_list("id", flat=True)[: PAGE_SIZE + 1]}
    newest = sorted(found, reverse=True)[:PAGE_SIZE]
    loaded = rows.filter(id__in=newest).select_related("person", "cover__absent", "operation")
    return Found(list(loaded), newest[-1] if len(found) > PAGE_SIZE else None, is_partial)


def _by_any(rows: QuerySet[Decision], person: Person | None) -> QuerySet[Decision]:
    if person is None:
        return rows
    return rows.filter(Q(person=person) | Q(cover__absent=person))


def _by_each(rows: QuerySet[Decision], people: Sequence[Person]) -> list[QuerySet[Decision]]:
    covers = list(Cover.objects.filter(absent__in=people).values_list("id", flat=True))
    return [*(rows.filter(person=person) for person in people), rows.filter(cover__isnull=False, cover__in=covers)]


def _operations(words: str) -> tuple[list[UUID], bool]:
    """By id, link, request id or remote id, and else the newest with these words. Also whether there may be more."""
    id = operation_id_in(words)
    search = Search(words)
    if id or search.by_reference or not search.terms:
        return [*filter(None, [id]), *search.by_reference], False
    deadline = monotonic() + MAX_SECONDS
    found: list[UUID] = []
    for number, batch in enumerate(filter(None, search.candidates([], [], None, []))):
        if number and (len(found) >= MAX_OPERATIONS or monotonic() > deadline):
            return found, True
        found += search.matching(batch)
    return found, False
