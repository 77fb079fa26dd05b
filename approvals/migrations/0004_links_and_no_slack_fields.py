import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

PURPOSES = [("first_admin", "First Admin"), ("invitation", "Invitation"), ("reset", "Reset"), ("sign_in", "Sign In")]


class Migration(migrations.Migration):
    """Before this, `slack.0003` copies the two fields, and `signin.0003` gives up the links' table."""

    dependencies = [("approvals", "0003_review_rounds")]

    operations = [
        migrations.RemoveConstraint("person", "one_per_slack_user"),
        migrations.RemoveField("person", "slack_team"),
        migrations.RemoveField("person", "slack_id"),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="LoginLink",
                    fields=[
                        ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                        ("digest", models.TextField(unique=True)),
                        ("purpose", models.TextField(choices=PURPOSES)),
                        ("expires_at", models.DateTimeField()),
                        ("to_mail", models.BooleanField(default=False)),
                        ("mail_tried_at", models.DateTimeField(null=True)),
                        ("mail_verdict", models.TextField(default="")),
                        ("mail_detail", models.TextField(default="")),
                        (
                            "person",
                            models.ForeignKey(
                                null=True,
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={"db_table": "signin_link"},
                )
            ]
        ),
    ]
