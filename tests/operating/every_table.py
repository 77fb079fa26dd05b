"""Two made-up rows for each table of a backup: one of awkward values, one of empty ones. Run it in `sendoff shell`."""

import json
from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

from django.apps import apps
from django.db import models, transaction

from sendoff.backups.archive import LEFT_OUT

TEXT = "\\N\t'\"\r\n\\.\n박도윤 😀\u2028%s? "
VALUES = {
    "TextField": (TEXT, ""),
    "CharField": (TEXT, ""),
    "BooleanField": (False, True),  # so that a restore finds no token to suspend
    "FloatField": (0.1 + 0.2, 1e-300),
    "JSONField": ({"z": [TEXT, None, 2**63 + 1, 0.1], TEXT: {}}, []),
    "UUIDField": (UUID(int=2**128 - 1), UUID(int=10)),
    "DateTimeField": tuple(map(datetime.fromisoformat, ("2027-10-31T02:30:00.000001+02:00", "1970-01-01T00:00Z"))),
    "DateField": (date(2028, 2, 29), date(1970, 1, 1)),
    "BinaryField": (bytes(range(256)), b""),
    "AutoField": (2**30, 2**30 + 1),
    "BigAutoField": (2**53 + 1, 2**53 + 2),
    "IntegerField": (-(2**31), 0),
    "BigIntegerField": (2**63 - 1, 0),
    "PositiveSmallIntegerField": (2**15 - 1, 0),
}


def _value(field, row):
    if field.null and row:
        return None
    if field.is_relation:
        return _value(field.target_field, row)
    if isinstance(field, models.DecimalField):
        return Decimal(1).scaleb(-field.decimal_places) + (12345, 0)[row]
    value = VALUES[field.get_internal_type()][row]
    return value[: field.max_length] if isinstance(field, models.CharField) else value


def _tables():
    """The single row of `ledger_control` is there already, and a restore changes it."""
    found = apps.get_models(include_auto_created=True)
    return [m for m in found if not m._meta.proxy and m._meta.db_table not in (*LEFT_OUT, "ledger_control")]


@transaction.atomic
def fill():
    for model in _tables():
        rows = [model(**{f.attname: _value(f, row) for f in model._meta.concrete_fields}) for row in (0, 1)]
        models.QuerySet(model).bulk_create(rows)


def show():
    def spelled(value):
        return bytes(value).hex() if isinstance(value, bytes | memoryview) else str(value)

    found = {}
    for model in _tables():
        rows = models.QuerySet(model).filter(pk__in=[_value(model._meta.pk, row) for row in (0, 1)])
        found[model._meta.db_table] = sorted(json.dumps(row, default=spelled, sort_keys=True) for row in rows.values())
    print(json.dumps(found))
