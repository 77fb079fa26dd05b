from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0009_stored_secrets"),
    ]

    operations = [
        migrations.AddField(
            model_name="operation",
            name="late_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="operation",
            name="send_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="operation",
            name="undo_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="upstream",
            name="rate_wait_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="upstream",
            name="rate_wait_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="version",
            name="send_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.CreateModel(
            name="CountedAttempt",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("route", models.TextField()),
                ("at", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(fields=["route", "at"], name="counted_attempt_window")],
            },
        ),
    ]
