"""The base of every model that is part of the record."""

from collections.abc import Iterable
from typing import Any, NoReturn

from django.db import models

from ledger.sql import rows


class RecordError(Exception):
    def __init__(self) -> None:
        super().__init__("the ledger's records are written by its transitions alone, and never deleted")


class RecordQuerySet(models.QuerySet):
    def load(self, **columns: Iterable[Any]) -> list[Any]:
        """As `list(filter(column__in=...))` for a fraction of the cost. For the paths that every operation takes."""
        return rows.load(self.model, **columns)

    def update(self, **fields: Any) -> NoReturn:
        raise RecordError

    def delete(self) -> NoReturn:
        raise RecordError


class Record(models.Model):
    """Read with the ORM. Written only through `ledger.transitions.Change`, so no page or script can alter it."""

    objects = RecordQuerySet.as_manager()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RecordError

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RecordError
