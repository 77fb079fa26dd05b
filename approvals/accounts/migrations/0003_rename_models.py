from django.db import migrations


class Migration(migrations.Migration):
    """The tables stay as they are. `Link` becomes `approvals.LoginLink`."""

    dependencies = [("signin", "0002_submissions_and_mail_results")]
    run_before = [("approvals", "0004_links_and_no_slack_fields")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.DeleteModel("Link"),
                migrations.AlterModelTable("Submission", "signin_submission"),
                migrations.RenameModel("Submission", "PostedForm"),
            ]
        )
    ]
