"""The base of every model that is part of the record."""

from typing import Any, NoReturn

from django.db import models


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

    objects = RecordQuerySet.as_manager()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RecordError

    def delete(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RecordError
