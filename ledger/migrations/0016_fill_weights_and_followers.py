from django.db import migrations
from django.db.models import F, QuerySet
from django.db.models.functions import Length

LARGE = 64 * 1024
OPEN = ("pending", "changes_requested", "approved", "sending", "failed", "unknown")


def fill(apps, schema_editor):
    """None of these columns is sealed."""
    operations = QuerySet(apps.get_model("ledger", "Operation"))
    versions = QuerySet(apps.get_model("ledger", "Version"))
    sized = versions.annotate(size=Length("payload") + Length("precondition") + Length("own_sources"))
    large = sized.filter(size__gt=LARGE, number=F("operation__version"))
    for id, size in list(large.values_list("operation_id", "size")):
        operations.filter(id=id).update(weight=size)
    operations.filter(state__in=OPEN, after__state__in=OPEN).update(waits_for=F("after_id"))
    awaited = operations.filter(waits_for__isnull=False).values("waits_for")
    operations.filter(id__in=awaited).update(has_followers=True)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0015_weights_and_followers")]

    operations = [migrations.RunPython(fill)]
