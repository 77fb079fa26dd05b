from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('learning', '0001_initial'),
        ('ledger', '0014_revisions'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='review',
            name='review_changed',
        ),
        migrations.RemoveIndex(
            model_name='review',
            name='review_commented',
        ),
        migrations.AddIndex(
            model_name='review',
            index=models.Index(fields=['agent', 'channel', 'outcome', 'operation'], name='review_by_outcome'),
        ),
        migrations.AddIndex(
            model_name='review',
            index=models.Index(condition=models.Q(('commented', True)), fields=['agent', 'channel', 'operation'], name='review_with_comment'),
        ),
    ]
