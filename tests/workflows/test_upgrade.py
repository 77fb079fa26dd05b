import pytest
from django.utils import timezone

from ledger.models import Agent
from tests.migrating import migrate_back, migrate_forward
from workflows.models import Result, WorkflowDraft


@pytest.mark.database
def test_runs_versions_and_drafts_outlive_their_renaming(transactional_db):
    agent = Agent.objects.create(name="workflow.weekly")
    old = migrate_back("workflows", "0003_record_earlier_failures")
    workflow = old.get_model("workflows", "Workflow").objects.create(name="weekly", agent_id=agent.id, skipping="Busy.")
    workflow.starters.add(agent.id)
    version = workflow.versions.create(number=1, text="{}")
    version.drafts.create(wish="A memo")
    run = workflow.runs.create(version=version, due_at=timezone.now(), due_at_seq=0)
    run.results.create(node="start", glimpse="41 orders")

    migrate_forward()

    result = Result.objects.get()
    assert result.excerpt == "41 orders"
    assert result.run.version == WorkflowDraft.objects.get().saved
    assert result.run.workflow.skip_reason == "Busy."
    assert result.run.workflow.allowed_agents.get() == agent
