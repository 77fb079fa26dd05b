from django.db import migrations


class Migration(migrations.Migration):
    """The apps `llm` and `inspection` take these tables over, with their rows."""

    dependencies = [("judge", "0001_initial")]

    operations = [
        migrations.AlterModelTable("ModelCall", "llm_modelcall"),
        migrations.AlterModelTable("FigureCheck", "inspection_figurecheck"),
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.DeleteModel("ModelCall"), migrations.DeleteModel("FigureCheck")]
        ),
    ]
