from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0011_agent_owner"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="operation",
            name="operation_unpurged",
        ),
        migrations.AddField(
            model_name="operation",
            name="answer",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="operation",
            name="state",
            field=models.TextField(
                choices=[
                    ("pending", "Pending"),
                    ("changes_requested", "Changes Requested"),
                    ("approved", "Approved"),
                    ("sending", "Sending"),
                    ("sent", "Sent"),
                    ("failed", "Failed"),
                    ("unknown", "Unknown"),
                    ("rejected", "Rejected"),
                    ("cancelled", "Cancelled"),
                    ("expired", "Expired"),
                    ("abandoned", "Abandoned"),
                    ("answered", "Answered"),
                ]
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(
                    ("purged_at__isnull", True),
                    ("state__in", ["abandoned", "answered", "cancelled", "expired", "rejected", "sent"]),
                ),
                fields=["updated_at"],
                name="operation_unpurged",
            ),
        ),
    ]
