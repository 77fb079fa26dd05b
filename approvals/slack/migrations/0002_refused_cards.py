from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('slack', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='card',
            name='refusals',
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name='card',
            name='refused_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='card',
            name='text_only',
            field=models.BooleanField(default=False),
        ),
        migrations.AddIndex(
            model_name='card',
            index=models.Index(condition=models.Q(('refused_at__isnull', False)), fields=['refused_at'], name='card_refused'),
        ),
    ]
