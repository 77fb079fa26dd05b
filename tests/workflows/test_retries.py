"""Trying a run again, and a send that fails after its provider took it."""

from importlib import import_module

import pytest
from django.apps import apps

from adapters.outcome import Report
from approvals.actions import controls
from approvals.actions.perform import take_report
from ledger.models import Operation, Run, Step
from tests.fakes.http import Answer
from tests.workflows.graphs import flow, node, read, send
from tests.world import SET_UP
from workflows.engine import runs

pytestmark = pytest.mark.database


def filings():
    write = node("write", "ai", prompt="Sum up {{each.output}}")
    nodes = node("each", "loop", items=["a", "b"]), read("get", "/{{item}}"), write, send("m", "{{write.output}}")
    return flow(*nodes, edges="start>each each>get each>write:done write>m")


def tried_again(desk, run):
    runs.try_again(SET_UP, run)
    return desk.advance(run)


class TestARetry:
    @pytest.fixture
    def run(self, busy_desk):
        busy_desk.receiver.script("/b", 404, Answer(200, {"debt": "45 million"}))
        busy_desk.model.say("Half of it.", "All of it.")
        return busy_desk.run(filings())

    def test_it_replaces_the_proposal_its_warning_and_its_sources(self, desk, run):
        assert "1 of 2 items" in desk.warnings(run, "m")
        operation = desk.operation(tried_again(desk, run), "m")
        assert desk.payload(run, "m")["text"] == "All of it."
        assert (operation.version, operation.warnings) == (2, [])
        assert "45 million" in operation.current.sources
        assert desk.decide(run, "m").state == "done"

    def test_it_keeps_an_edit_by_hand(self, desk, run):
        desk.edit(run, "m", to=["joon@example.test"])
        payload = desk.payload(tried_again(desk, run), "m")
        assert (payload["to"], payload["text"]) == (["joon@example.test"], "All of it.")

    def test_it_leaves_what_is_approved(self, desk, run):
        desk.world.decide(desk.operation(run, "m"))
        assert desk.operation(tried_again(desk, run), "m").version == 1

    def test_it_asks_no_model_once_the_text_has_left(self, desk, run):
        tried_again(desk, desk.decide(run, "m"))
        assert len(desk.model.prompts) == 1

    def test_one_that_brings_nothing_new_voids_nothing_and_a_double_click_is_one(self, desk, run, visit):
        desk.receiver.script("/b", 404)
        for _ in range(2):
            visit(f"{run.path}try-again/", {"retries": 0})
            desk.advance(run)
        assert len(desk.receiver.to("/b")) == 2
        assert (desk.operation(run, "m").version, len(desk.model.prompts)) == (1, 1)


def test_an_optional_source_that_is_back_takes_its_note_away(desk):
    desk.receiver.script("/a", 401, Answer(200, {"n": 7}))
    run = tried_again(desk, desk.run(flow(read("a", optional=True), send("m", "It is {{a.output.n}}"))))
    assert desk.payload(run, "m")["text"] == "It is 7"
    assert desk.warnings(run, "m") == ""


class TestTheConsole:
    def pages(self, visit):
        return visit("/console/runs/").text, visit(f"/console/runs/{Run.objects.latest('id').id}/").text

    @pytest.mark.parametrize(
        "failing", [send("m", "{{a.output.nope}}"), node("m", "condition", left="{{a.output}}", operator=">", right=1)]
    )
    def test_a_failed_node_of_any_type_is_a_failure_there(self, desk, visit, failing):
        run = desk.run(flow(read("a"), failing))
        listed, page = self.pages(visit)
        assert "A step failed" in listed
        assert "No failures" not in page
        assert run.path in page

    def test_it_is_none_once_a_retry_has_mended_it(self, desk, visit):
        first, second = desk.run(flow(send("m"))), desk.run(flow(send("m")))
        runs.cancel(SET_UP, first)
        tried_again(desk, second)
        assert "No failures" in self.pages(visit)[1]

    def test_the_failures_of_the_last_release_are_recorded_by_its_migration(self, desk, visit):
        desk.run(flow(read("a"), send("m", "{{a.output.nope}}")))
        Step.objects.filter(name="m").delete()
        import_module("workflows.migrations.0003_record_earlier_failures").record(apps, None)
        assert "A step failed" in self.pages(visit)[1]


class TestAFailureAfterSending:
    def report_failure(self, desk, run, name="a"):
        report = Report("undelivered", failed=True, detail="The handset is off.")
        assert take_report("mail", desk.operation(run, name).request_id, report)

    def test_nothing_that_depends_on_it_is_proposed(self, desk, visit):
        run = desk.run(flow(send("a"), send("b")))
        desk.world.reaches(desk.world.decide(desk.operation(run, "a")), "sent")
        self.report_failure(desk, run)
        assert desk.advance(run).state == "failed"
        assert Operation.objects.count() == 1
        page = visit(run.path).text
        assert "The handset is off." in page
        assert "Try the failed nodes again" not in page

    def test_what_was_proposed_meanwhile_is_withdrawn(self, desk):
        run = desk.decide(desk.run(flow(send("a"), read("between"), send("b"), send("c"))), "a")
        self.report_failure(desk, run)
        assert desk.advance(run).state == "failed"
        assert desk.operation(run, "b").state == "cancelled"
        assert desk.states(run)["c"] == "stopped"

    def test_what_was_approved_meanwhile_does_not_leave_though_no_job_has_run(self, desk):
        run = desk.decide(desk.run(flow(send("a"), send("b"))), "a")
        following = desk.world.decide(desk.operation(run, "b"))
        self.report_failure(desk, run)
        desk.world.work_until(lambda: desk.world.get(following).state != "approved")
        assert len(desk.mailbox.mails) == 1

    def test_a_run_that_was_done_becomes_failed(self, desk, visit):
        run = desk.decide(desk.run(flow(send("a"))), "a")
        self.report_failure(desk, run)
        assert desk.advance(run).state == "failed"
        assert "1 failed after sending" in visit("/console/runs/").text
        assert "1 sent" not in visit(f"/console/runs/{Run.objects.get().id}/").text.partition("<h2>Operations")[2]

    def test_a_summary_after_a_loop_no_longer_counts_the_item(self, desk):
        nodes = node("each", "loop", items=[1, 2]), send("m", "{{item}}"), send("z", "{{each.output}}")
        run = desk.run(flow(*nodes, edges="start>each each>m each>z:done"))
        desk.decide(desk.decide(run, "m[0]"), "m[1]")
        self.report_failure(desk, run, "m[1]")
        assert "1 of 2 items" in desk.warnings(desk.advance(run), "z")


class TestResetBreaker:
    BUSY = Answer(429, {}, {"Retry-After": "120"})

    def test_it_ends_the_wait_of_a_read_on_that_channel_alone(self, desk):
        desk.receiver.script("/a", self.BUSY, 200)
        run = desk.run(flow(read("a")))
        due = desk.result(run, "a").due_at
        controls.reset_breaker(SET_UP, "mail")
        assert desk.result(desk.advance(run), "a").due_at == due
        controls.reset_breaker(SET_UP, "crm")
        assert desk.advance(run).state == "done"

    def test_it_ends_the_wait_for_a_model(self, desk):
        desk.model.say(self.BUSY, "A good week.")
        run = desk.run(flow(node("write", "ai", prompt="Write a memo")))
        assert run.state == "waiting"
        controls.reset_breaker(SET_UP, "model:local")
        assert desk.advance(run).state == "done"
