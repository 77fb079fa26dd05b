from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0010_schedules_and_rates"), migrations.swappable_dependency(settings.AUTH_USER_MODEL)]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="owner",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=models.PROTECT, related_name="agents", to=settings.AUTH_USER_MODEL
            ),
        ),
    ]
