"""Release 0.1.0 recorded a failed step only for reads and models, and a dead end only in words."""

from django.db import migrations

OBSTACLES = {"refers to no ai node": "no_model", "rewrites is used up": "used_up", "could not be proposed": "refused"}


def record(apps, schema_editor):
    results = apps.get_model("workflows", "Result").objects
    for words, obstacle in OBSTACLES.items():
        results.filter(state="waiting", detail__contains=words).update(obstacle=obstacle)
    failed = results.filter(state="failed").values_list(
        "run__workflow__agent", "run__workflow__name", "run", "node", "item", "started_at"
    )
    for agent, workflow, number, node, item, at in failed:
        run, _ = apps.get_model("ledger", "Run").objects.get_or_create(
            agent_id=agent, name=f"{workflow}-{number}", defaults={"created_at": at}
        )
        name = node
        if item >= 0:
            name = f"{node}[{item}]"
        run.steps.get_or_create(name=name, defaults={"outcome": "failed", "recorded_at": at})


class Migration(migrations.Migration):
    dependencies = [("workflows", "0002_renames_retries_and_drafts")]

    operations = [migrations.RunPython(record, migrations.RunPython.noop)]
