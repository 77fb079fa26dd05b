from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0007_fill_timers_and_reasons")]

    operations = [
        migrations.RemoveField("operation", "retry_blocked_text"),
        migrations.RemoveField("operation", "finding_text"),
        migrations.AddIndex(
            "operation", models.Index(fields=["state", "route", "expires_at"], name="operation_by_route")
        ),
        migrations.AddIndex(
            "operation",
            models.Index(
                fields=["route", "next_attempt_at"],
                name="operation_queue",
                condition=models.Q(next_attempt_at__isnull=False),
            ),
        ),
        migrations.AddIndex(
            "operation",
            models.Index(
                fields=["route", "next_attempt_at"], name="operation_retrying", condition=models.Q(retrying=True)
            ),
        ),
    ]
