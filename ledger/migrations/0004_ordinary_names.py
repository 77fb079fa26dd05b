from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0003_fill_waits_and_look_ups")]

    operations = [
        migrations.RemoveIndex("operation", "operation_trouble"),
        migrations.RemoveIndex("version", "version_sameness"),
        migrations.RenameField("operation", "ballot", "review_round"),
        migrations.RenameField("operation", "barred", "retry_blocked"),
        migrations.RenameField("operation", "leans_on_key", "needs_idempotency_key"),
        migrations.RenameField("operation", "trouble_since", "needs_attention_since"),
        migrations.RenameField("upstream", "trouble_since", "needs_attention_since"),
        migrations.RenameField("version", "sameness", "content_hash"),
        migrations.RenameField("version", "basis", "precondition"),
        migrations.AddIndex(
            "operation",
            models.Index(
                fields=["needs_attention_since", "state", "id", "channel", "audience"],
                name="operation_needs_attention",
                condition=models.Q(needs_attention_since__isnull=False),
            ),
        ),
        migrations.AddIndex("version", models.Index(fields=["content_hash"], name="version_content_hash")),
    ]
