import csv
import io
import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from approvals.actions import controls
from ledger.audit import export
from ledger.models import Event

pytestmark = pytest.mark.database


def exported(form, events=None):
    return b"".join(export.stream(form, events)).decode("utf-8-sig")


def test_jsonl_has_every_event_once_in_order_with_its_facts_and_no_content(trail, monkeypatch):
    monkeypatch.setattr(export, "AT_ONCE", 4)
    text = exported("jsonl")
    found = [(entry["id"], entry["hash"], entry["facts"]) for entry in map(json.loads, text.splitlines())]
    assert found == [(event.id, event.hash, event.facts) for event in Event.objects.order_by("id")]
    assert "planted" not in text


@pytest.mark.parametrize("actor", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1", "＝1"])
def test_a_cell_never_starts_a_formula(world, actor):
    controls.note(actor, "something.happened", person='박도윤, "a"\nb')
    *_, row = csv.DictReader(io.StringIO(exported("csv"), newline=""))
    assert row["actor"] == f"'{actor}"
    assert json.loads(row["facts"]) == {"person": '박도윤, "a"\nb'}


@pytest.mark.parametrize("form", export.MEDIA_TYPES)
def test_secrets_are_masked(world, form):
    secret = world.token(world.agent)
    controls.note(f"slack:{secret}", "something.happened", said=f"use {secret}", token="hunter2hunter2")
    assert secret not in (text := exported(form)) and "hunter2" not in text


def test_the_command_filters_and_is_itself_recorded(trail, capsys):
    call_command("export", "--operation", str(trail.rejected.id))
    entries = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(e["kind"], e["channel"]) for e in entries] == [
        ("operation.submitted", "crm"),
        ("operation.rejected", "crm"),
    ]
    assert Event.objects.latest("id").kind == "audit.exported"
    call_command("export", "--since", (timezone.now() + timedelta(hours=1)).isoformat())
    call_command("export", "--until", "2020-01-01")
    assert capsys.readouterr().out == ""
    with pytest.raises(CommandError, match="give a date"):
        call_command("export", "--since", "last week")
