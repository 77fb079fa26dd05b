from django.db import migrations, models


def rebuild_index(apps, schema_editor):
    """Without its cursor the worker indexes everything anew, now with addresses, approvers and ids."""
    apps.get_model("ledger", "Cursor").objects.filter(name="web.index").delete()


class Migration(migrations.Migration):
    dependencies = [("web", "0001_initial"), ("ledger", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Reference",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("value", models.TextField()),
                ("operation_id", models.UUIDField()),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("value", "operation_id"), name="one_reference_per_operation")
                ],
            },
        ),
        migrations.RunPython(rebuild_index, migrations.RunPython.noop),
    ]
