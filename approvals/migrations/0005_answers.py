from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0004_links_and_no_slack_fields"),
    ]

    operations = [
        migrations.AddField(
            model_name="decision",
            name="answer",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="decision",
            name="kind",
            field=models.TextField(
                choices=[
                    ("approve", "Approve"),
                    ("reject", "Reject"),
                    ("request_changes", "Request Changes"),
                    ("revoke", "Revoke"),
                    ("withdraw", "Withdraw"),
                    ("delivered", "Delivered"),
                    ("not_delivered", "Not Delivered"),
                    ("resend", "Resend"),
                    ("abandon", "Abandon"),
                    ("dismiss", "Dismiss"),
                    ("answer", "Answer"),
                    ("comment", "Comment"),
                ]
            ),
        ),
    ]
