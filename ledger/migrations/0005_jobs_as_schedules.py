from django.db import migrations, models
from django.utils import timezone

SLOW_JOBS = ("workflows.run", "workflows.draft", "judge.advise", "judge.figures")
# django-q2 expects few schedules, and indexes none. Here there is one for each workflow run that waits.
INDEXES = (
    models.Index(fields=["name"], name="schedule_by_name"),
    models.Index(fields=["repeats", "next_run"], name="schedule_due"),
)


def convert_jobs(apps, schema_editor):
    Schedule = apps.get_model("django_q", "Schedule")
    Schedule.objects.bulk_create(
        Schedule(
            name=f"{job.name} {job.key}".strip(),
            func="ledger.jobs.tasks.task",
            args=repr((job.name, job.key)),
            kwargs=repr({"q_options": {"cluster": "slow" if job.name in SLOW_JOBS else "quick"}}),
            schedule_type="O",
            repeats=1,
            next_run=timezone.now() if job.runner else job.due_at,
        )
        for job in apps.get_model("ledger", "Job").objects.all()
    )
    # These only pointed at the rows above.
    apps.get_model("django_q", "OrmQ").objects.all().delete()
    apps.get_model("django_q", "Task").objects.all().delete()


def add_indexes(apps, schema_editor):
    for index in INDEXES:
        schema_editor.add_index(apps.get_model("django_q", "Schedule"), index)


def remove_indexes(apps, schema_editor):
    for index in INDEXES:
        schema_editor.remove_index(apps.get_model("django_q", "Schedule"), index)


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0004_ordinary_names"),
        ("django_q", "0019_alter_task_options_alter_ormq_key_alter_ormq_lock_and_more"),
    ]

    operations = [
        migrations.RunPython(add_indexes, remove_indexes),
        migrations.RunPython(convert_jobs, migrations.RunPython.noop),
        migrations.DeleteModel("Job"),
    ]
