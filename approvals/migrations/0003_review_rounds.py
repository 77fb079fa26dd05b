from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("approvals", "0002_viewings_and_comments")]

    operations = [migrations.RenameField("decision", "ballot", "review_round")]
