from django.db import migrations, models

ROLES = [("reviewer", "Reviewer"), ("admin", "Admin"), ("auditor", "Auditor")]


class Migration(migrations.Migration):
    dependencies = [("approvals", "0006_totals_and_cover")]

    operations = [
        migrations.AlterField("person", "role", models.CharField(choices=ROLES, default="reviewer", max_length=16)),
        migrations.AddIndex("decision", models.Index(fields=["person", "id"], name="decision_by_person")),
    ]
