from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("workflows", "0003_record_earlier_failures")]

    operations = [
        migrations.RenameModel("Version", "WorkflowVersion"),
        migrations.RenameModel("Run", "WorkflowRun"),
        migrations.RenameModel("Draft", "WorkflowDraft"),
        migrations.RenameField("Workflow", "starters", "allowed_agents"),
        migrations.RenameField("Workflow", "skipping", "skip_reason"),
        migrations.RenameField("Result", "glimpse", "excerpt"),
    ]
