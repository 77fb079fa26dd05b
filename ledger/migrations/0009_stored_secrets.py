from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0008_index_timers")]

    operations = [
        migrations.CreateModel(
            name="StoredSecret",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("value", models.TextField(default="")),
                ("holder", models.TextField(default="")),
                ("held_until", models.DateTimeField(null=True)),
            ],
        ),
    ]
