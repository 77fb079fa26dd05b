from django.db import migrations
from django.db.models import F, QuerySet

OPEN = ["pending", "changes_requested", "approved", "sending", "failed", "unknown"]
RESTORED = "Sendoff was restored from a backup, and may have sent this after the backup was taken."


def fill(apps, schema_editor):
    """None of these columns is under a row's seal."""
    operations = QuerySet(apps.get_model("ledger", "Operation"))
    operations.filter(state="unknown").update(look_up_at=F("due_at"), due_at=None)
    operations.filter(state="approved", holds_slot=True).update(retrying=True)
    operations.filter(state="unknown", barred=RESTORED).update(restored_at=F("updated_at"))
    control = apps.get_model("ledger", "Control").objects.first()
    if control and control.restored_at:
        operations.filter(state__in=OPEN).update(restored_at=control.restored_at)
    upstreams = apps.get_model("ledger", "Upstream").objects
    upstreams.filter(open_until__isnull=False).update(trouble_since=F("open_until"))


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_look_ups_and_restores")]

    operations = [migrations.RunPython(fill)]
