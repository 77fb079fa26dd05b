from django.db import migrations


def count_again(apps, schema_editor):
    """Sends that their provider later failed were counted as sent. The follower rebuilds what is deleted here."""
    if apps.get_model("ledger", "Event").objects.filter(kind="operation.troubled").exists():
        apps.get_model("console", "Hour").objects.all().delete()
        apps.get_model("console", "Counted").objects.all().delete()
        apps.get_model("ledger", "Cursor").objects.filter(name="console.rollup").delete()


class Migration(migrations.Migration):
    dependencies = [("console", "0001_initial"), ("ledger", "0001_initial")]

    operations = [migrations.RunPython(count_again, migrations.RunPython.noop)]
