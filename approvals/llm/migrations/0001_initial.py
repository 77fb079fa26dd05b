from decimal import Decimal

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    """The table exists already: it was the judge's."""

    dependencies = [("judge", "0002_move_calls_and_figure_checks")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="ModelCall",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("at", models.DateTimeField(default=django.utils.timezone.now)),
                        ("model", models.TextField()),
                        ("purpose", models.TextField()),
                        ("outcome", models.TextField()),
                        ("input_tokens", models.BigIntegerField(default=0)),
                        ("output_tokens", models.BigIntegerField(default=0)),
                        ("estimated", models.BooleanField(default=False)),
                        ("cost", models.DecimalField(decimal_places=9, default=Decimal("0"), max_digits=21)),
                        ("seconds", models.FloatField()),
                    ],
                    options={
                        "indexes": [models.Index(fields=["at"], name="model_call_by_time")],
                    },
                ),
            ]
        )
    ]
