"""Renaming, deleting, listing and starting workflows."""

import pytest
from django.core.management import CommandError, call_command

from adapters import exact
from approvals.actions import Refusal, access
from ledger.models import Event, Operation
from tests.workflows.graphs import flow, memo, node, read, send
from tests.world import SET_UP
from workflows import catalog
from workflows.engine import runs
from workflows.models import WorkflowRun

pytestmark = pytest.mark.database


class TestRenaming:
    def test_a_run_under_way_goes_on_and_proposes_nothing_twice(self, desk, visit):
        run = desk.run(flow(send("a"), send("b")))
        visit(f"{run.workflow_id}/rename/", {"was": "weekly", "name": "Monthly memo"})
        run = desk.advance(WorkflowRun.objects.get(), early=True)
        assert desk.decide(desk.decide(run, "a"), "b").state == "done"
        assert list(Operation.objects.values_list("run", flat=True)) == [f"weekly-{run.id}"] * 2
        assert Event.objects.get(kind="workflow.renamed").facts == {"workflow": "monthly-memo", "was": "weekly"}

    def test_its_policy_still_applies(self, desk):
        desk.configure('[[policies]]\nname = "Two"\nagent = "workflow.weekly"\nquorum = 2')
        desk.activate(flow(send("m")))
        call_command("workflow", "rename", "weekly", "monthly")
        run, _ = runs.start(SET_UP, catalog.find("monthly"), {})
        assert desk.world.decide(desk.operation(desk.advance(run), "m")).state == "pending"

    @pytest.mark.parametrize(
        ("form", "words"),
        [
            ({"name": "other"}, "already a workflow"),
            ({"name": "a/b"}, "must be 1 to 50"),
            ({"name": "third", "was": "earlier"}, "in the meantime"),
        ],
    )
    def test_a_refusal_says_why_and_keeps_the_name_typed(self, desk, visit, form, words):
        desk.save(memo(), "other")
        page = visit(f"{desk.activate(memo()).id}/rename/", form).text
        assert words in page
        assert f'value="{form["name"]}"' in page
        assert catalog.find("weekly")


class TestDeleting:
    def test_it_leaves_the_list_and_its_runs_stay_on_record(self, desk, visit):
        run = desk.decide(desk.run(flow(send("m"))), "m")
        listed = visit(f"{run.workflow_id}/delete/", {})
        assert "weekly" not in listed.text
        assert "weekly" in visit("?deleted").text
        assert "was deleted" in visit(f"{run.workflow_id}/").text
        assert "Sent" in visit(run.path).text
        assert visit(f"{run.workflow_id}/delete/", {}).redirect_chain == listed.redirect_chain
        assert Event.objects.filter(kind="workflow.deleted").count() == 1

    def test_it_never_runs_or_changes_again(self, desk):
        desk.receiver.script("/a", 404)
        run = desk.run(flow(read("a"), cron="0 9 * * *", timezone="UTC"))
        call_command("workflow", "delete", "weekly")
        for action in (
            lambda: runs.start(SET_UP, run.workflow, {}),
            lambda: runs.try_again(SET_UP, run),
            lambda: catalog.activate(SET_UP, run.version),
            lambda: catalog.save_edited(SET_UP, "", run.version, run.version.graph, 1),
            lambda: catalog.find("weekly"),
        ):
            with pytest.raises(Refusal):
                action()
        assert WorkflowRun.objects.get().workflow.next_tick is None

    def test_an_unfinished_run_is_cancelled_only_when_that_is_asked_for(self, desk, visit):
        run = desk.run(flow(send("m")))
        with pytest.raises(CommandError, match="unfinished"):
            call_command("workflow", "delete", "weekly")
        assert "Cancel its 1 unfinished run" in visit(f"{run.workflow_id}/delete/").text
        visit(f"{run.workflow_id}/delete/", {"cancel_runs": "on"})
        assert desk.operation(run, "m").state == "cancelled"

    def test_its_name_can_be_used_again_without_its_runs_or_starters(self, desk):
        old = desk.decide(desk.run(flow(send("m"))), "m").workflow
        catalog.set_allowed_agents(SET_UP, old, ["reporter"])
        catalog.delete(SET_UP, old)
        new = desk.run(flow(send("m", "Again."))).workflow
        assert (new.newest.number, new.runs.count(), new.allowed_agents.count()) == (1, 1, 0)
        assert new.agent.name == "workflow.weekly"


class TestTheList:
    def test_one_whose_channel_is_gone_is_not_shown_as_active(self, desk, visit):
        desk.activate(memo())
        assert "Version 1 active" in visit("").text
        desk.world.configure()
        page = visit("").text
        assert "Version 1 active" not in page
        assert "there is no channel" in page
        assert "cannot run" in call_command("workflow", "list")

    def test_nor_is_one_whose_agent_is_deactivated(self, desk, visit):
        access.set_agent_active(SET_UP, desk.activate(memo()).agent, False)
        assert "has been deactivated" in visit("").text


class TestRunNow:
    @pytest.fixture
    def home(self, desk):
        nodes = (
            node("p", "send", channel="crm", payload={"json": {"n": "{{trigger.n}}", "zip": "{{start.output.zip}}"}}),
            node("if", "condition", left="{{trigger.order.total}}", operator=">", right=1),
            send("m", "{{trigger.note}} on {{trigger.date}}"),
        )
        return f"{desk.activate(flow(*nodes)).id}/"

    def test_it_asks_for_each_field_that_is_referred_to(self, visit, home):
        inputs = visit(home).context["form"].inputs
        assert {field.name: field.required for field in inputs} == {
            "n": True,
            "zip": True,
            "order": True,
            "note": False,
        }

    def test_text_stays_text_and_json_keeps_its_digits(self, visit, home):
        typed = {"value-n": "1.50", "json-n": "on", "value-zip": "10115", "value-order": '{"total": 2}'}
        visit(f"{home}start/", typed)
        assert WorkflowRun.objects.get().input == '{"n":1.50,"zip":"10115","order":{"total":2}}'

    def test_without_them_nothing_starts_and_what_was_typed_stays(self, visit, home):
        page = visit(f"{home}start/", {"value-zip": "10115", "value-order": "{oops"})
        assert page.context["form"].errors.keys() == {"value-n", "value-order"}
        assert "10115" in page.text
        assert not WorkflowRun.objects.exists()

    def test_the_json_box_can_stand_in_for_the_fields(self, visit, home):
        visit(f"{home}start/", {"input": '{"n": 1, "zip": "a", "order": {}}'})
        assert exact.loads(WorkflowRun.objects.get().input)["zip"] == "a"


def test_a_double_click_on_cancel_is_no_error(desk, visit):
    path = f"{desk.run(flow(send('m'))).path}cancel/"
    visit(path, {})
    assert "already finished" not in visit(path, {}).text


def test_a_new_name_that_was_typed_is_kept_as_a_draft(desk, visit):
    assert '/rename/" data-drafts="rename"' in visit(f"{desk.activate(memo()).id}/").text
