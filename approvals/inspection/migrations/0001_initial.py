import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    """The table exists already: it was the judge's."""

    dependencies = [("judge", "0002_move_calls_and_figure_checks")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="FigureCheck",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("version", models.IntegerField()),
                        ("result", models.JSONField()),
                        (
                            "operation",
                            models.ForeignKey(
                                db_index=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to="ledger.operation",
                            ),
                        ),
                    ],
                    options={
                        "constraints": [
                            models.UniqueConstraint(
                                fields=("operation", "version"), name="one_figure_check_per_version"
                            )
                        ],
                    },
                ),
            ]
        )
    ]
