from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_jobs_as_schedules")]

    operations = [
        migrations.RemoveIndex("operation", "operation_due"),
        migrations.RemoveIndex("operation", "operation_retrying"),
        migrations.RenameField("operation", "due_at", "next_attempt_at"),
        migrations.RenameField("operation", "retry_blocked", "retry_blocked_text"),
        migrations.RenameField("operation", "finding", "finding_text"),
        migrations.AddField("operation", "lease_until", models.DateTimeField(null=True)),
        migrations.AddField("operation", "cause", models.JSONField(null=True)),
        migrations.AddField("operation", "retry_blocked", models.JSONField(null=True)),
        migrations.AddField("operation", "finding", models.JSONField(null=True)),
        migrations.AddField("operation", "delivered_versions", models.JSONField(null=True)),
    ]
