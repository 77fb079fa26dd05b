"""What the ledger's models share."""

from collections.abc import Iterable
from typing import Any, NoReturn, TypeVar

from django.db import models

from ledger.sql import rows

M = TypeVar("M", bound=models.Model)


class LoadManager(models.Manager[M]):
    def load(self, *, lock: bool = False, **columns: Iterable[Any]) -> list[M]:
        """As `list(filter(column__in=...))` for a fraction of the cost. For the paths that every operation takes."""
        return rows.load(self.model, columns, lock=lock)


class RecordError(Exception):
    def __init__(self) -> None:
        super().__init__("the ledger's records are written by its transitions alone, and never deleted")


class RecordQuerySet(models.QuerySet):
    def update(self, **fields: Any) -> NoReturn:
        raise RecordError

    def delete(self) -> NoReturn:
        raise RecordError


class Record(models.Model):
    """Read with the ORM. Written only through `ledger.transitions.Change`, so no page or script can alter it."""

    objects: Any = LoadManager.from_queryset(RecordQuerySet)()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RecordError

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RecordError
