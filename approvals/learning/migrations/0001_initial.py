import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('ledger', '0013_decided_for'),
    ]

    operations = [
        migrations.CreateModel(
            name='DailyCount',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('channel', models.TextField()),
                ('day', models.DateField()),
                ('outcome', models.TextField(choices=[('approved', 'Approved untouched'), ('edited', 'Edited'), ('sent_back', 'Sent back'), ('rejected', 'Rejected')])),
                ('score', models.IntegerField()),
                ('number', models.IntegerField()),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='ledger.agent')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('day', 'agent', 'channel', 'outcome', 'score'), name='one_daily_count')],
            },
        ),
        migrations.CreateModel(
            name='Review',
            fields=[
                ('channel', models.TextField()),
                ('day', models.DateField()),
                ('outcome', models.TextField(choices=[('approved', 'Approved untouched'), ('edited', 'Edited'), ('sent_back', 'Sent back'), ('rejected', 'Rejected')])),
                ('score', models.IntegerField()),
                ('operation', models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, primary_key=True, related_name='+', serialize=False, to='ledger.operation')),
                ('commented', models.BooleanField()),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='ledger.agent')),
            ],
            options={
                'indexes': [models.Index(condition=models.Q(('outcome', 'approved'), _negated=True), fields=['agent', 'outcome', 'operation'], name='review_changed'), models.Index(condition=models.Q(('commented', True)), fields=['agent', 'operation'], name='review_commented')],
            },
        ),
    ]
