from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0014_revisions")]

    operations = [
        # The column keeps its name.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("version", "sources", "own_sources"),
                migrations.AlterField("version", "own_sources", models.TextField(db_column="sources", default="")),
            ]
        ),
        migrations.AddField("version", "sources_of", models.IntegerField(null=True)),
        migrations.AddField("operation", "weight", models.IntegerField(null=True)),
        migrations.AddField("operation", "waits_for", models.UUIDField(null=True)),
        migrations.AddField("operation", "has_followers", models.BooleanField(null=True)),
        migrations.RemoveIndex("operation", "operation_queue"),
        migrations.AddIndex(
            "operation",
            models.Index(
                fields=["route", "waits_for", "next_attempt_at"],
                name="operation_queue",
                condition=models.Q(next_attempt_at__isnull=False),
            ),
        ),
        migrations.AddIndex(
            "operation",
            models.Index(
                fields=["waits_for"], name="operation_followers", condition=models.Q(waits_for__isnull=False)
            ),
        ),
    ]
