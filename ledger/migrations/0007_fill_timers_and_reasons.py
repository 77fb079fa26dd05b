from django.db import migrations
from django.db.models import F, QuerySet, Value
from django.db.models.functions import JSONObject


def fill(apps, schema_editor):
    """A reason with the code "text" is sealed as its sentence was, so every seal still holds."""
    operations = QuerySet(apps.get_model("ledger", "Operation"))
    operations.filter(state="sending").update(lease_until=F("next_attempt_at"))
    operations.filter(next_attempt_at__isnull=False).exclude(state="approved").update(next_attempt_at=None)
    for name in ("retry_blocked", "finding"):
        worded = operations.exclude(**{f"{name}_text": ""})
        worded.update(**{name: JSONObject(code=Value("text"), text=F(f"{name}_text"))})


class Migration(migrations.Migration):
    dependencies = [("ledger", "0006_timers_and_reasons")]

    operations = [migrations.RunPython(fill)]
