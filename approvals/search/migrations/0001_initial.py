from django.db import migrations, models

# No model describes the full-text table, so keep this step when regenerating the migration.
WORDS = {
    "sqlite": [
        """CREATE VIRTUAL TABLE web_words USING fts5(words, detail=none, columnsize=0, tokenize="ascii tokenchars '_'")"""
    ],
    "postgresql": [
        "CREATE TABLE web_words (id bigint PRIMARY KEY, words tsvector NOT NULL)",
        # Every query reads the whole pending list, and one search makes many queries.
        "CREATE INDEX web_words_words ON web_words USING gin (words) WITH (gin_pending_list_limit = 256)",
    ],
}


def create_words(apps, schema_editor):
    for statement in WORDS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


def drop_words(apps, schema_editor):
    schema_editor.execute("DROP TABLE web_words")


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Contact",
            fields=[
                ("key", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("operation_id", models.UUIDField()),
            ],
        ),
        migrations.RunPython(create_words, drop_words),
    ]
