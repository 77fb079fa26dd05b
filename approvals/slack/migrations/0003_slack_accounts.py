import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def copy_from_people(apps, schema_editor):
    Person, SlackAccount = apps.get_model("approvals", "Person"), apps.get_model("slack", "SlackAccount")
    SlackAccount.objects.bulk_create(
        SlackAccount(person_id=person.pk, team_id=person.slack_team, member_id=person.slack_id)
        for person in Person.objects.exclude(slack_id="")
    )


def copy_to_people(apps, schema_editor):
    Person, SlackAccount = apps.get_model("approvals", "Person"), apps.get_model("slack", "SlackAccount")
    for account in SlackAccount.objects.all():
        Person.objects.filter(pk=account.person_id).update(slack_team=account.team_id, slack_id=account.member_id)


class Migration(migrations.Migration):
    dependencies = [("slack", "0002_refused_cards"), ("approvals", "0003_review_rounds")]
    run_before = [("approvals", "0004_links_and_no_slack_fields")]

    operations = [
        migrations.RenameModel("Pace", "RateLimit"),
        migrations.AlterField(
            model_name="card",
            name="topic",
            field=models.TextField(
                choices=[
                    ("review", "Review"),
                    ("trouble", "Attention"),
                    ("summary", "Summary"),
                    ("breaker", "Breaker"),
                    ("notice", "Notice"),
                    ("reminder", "Reminder"),
                    ("home", "Home"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="SlackAccount",
            fields=[
                (
                    "person",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("team_id", models.CharField(blank=True, max_length=32)),
                ("member_id", models.CharField(max_length=32)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("team_id", "member_id"), name="one_person_per_member")]
            },
        ),
        migrations.RunPython(copy_from_people, copy_to_people),
    ]
