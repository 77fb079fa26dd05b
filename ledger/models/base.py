"""What the ledger's models share."""

from typing import Any, NoReturn

from django.db import models

from ledger.sql.rows import LoadManager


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
