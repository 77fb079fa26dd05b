"""What a reviewer edits by hand is neither thrown away nor contradicted in silence."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fakes.http import Answer
from tests.helpers import http_channel
from tests.workflows.graphs import SECRET, example, flow, memo, node, read, send
from tests.workflows.stand_ins import MEMO, serve_data
from tests.world import SET_UP
from workflows.engine import rewrites, runs
from workflows.engine.edits import corrections_between

pytestmark = pytest.mark.database

TEXT = "Revenue was 120 million in Q3. Debt is low."


class TestRequestingChangesAfterAnEdit:
    def rewritten(self, desk, edited, *replies):
        desk.model.say(TEXT, *replies)
        run = desk.edit(desk.run(memo()), "memo", text=edited)
        for _ in replies:
            desk.decide(run, "memo", "request_changes", comment="Warmer.")
        return run

    def test_the_model_is_shown_the_edit(self, desk):
        run = self.rewritten(desk, f"{TEXT}\nCall me on Friday.", f"Hi! {TEXT} Call me on Friday.")
        assert "It is now: <data>Call me on Friday.</data>" in desk.model.prompts[1]
        assert desk.payload(run, "memo")["text"] == f"Hi! {TEXT} Call me on Friday."
        assert desk.warnings(run, "memo") == ""

    def test_a_figure_that_the_model_puts_back_is_corrected_again_each_time(self, desk):
        run = self.rewritten(desk, TEXT.replace("120", "125"), f"Hi! {TEXT}", "We made 120 million!")
        assert desk.payload(run, "memo")["text"] == "We made 125 million!"

    def test_an_edit_to_markdown_is_kept_and_rendered(self, desk):
        desk.model.say("Revenue was **120** million.", "Hi! Revenue was **120** million.")
        write = node("write", "ai", prompt="Write a memo.")
        run = desk.run(flow(write, send("memo", "", markdown="{{write.output}}")))
        desk.edit(run, "memo", markdown="Revenue was **125** million.")
        desk.decide(run, "memo", "request_changes", comment="Warmer.")
        assert desk.payload(run, "memo")["html"] == "<p>Hi! Revenue was <strong>125</strong> million.</p>\n"

    def test_a_sentence_that_was_removed_stays_out(self, desk):
        run = self.rewritten(desk, TEXT.removesuffix(" Debt is low."), f"Hi! {TEXT}")
        assert desk.payload(run, "memo")["text"] == "Hi! Revenue was 120 million in Q3."

    def test_an_edit_that_has_no_place_in_the_new_text_is_quoted_in_a_warning(self, desk):
        run = self.rewritten(desk, TEXT.replace("low", "worrying"), "All is well.")
        assert "“low” had been changed to “worrying”" in desk.warnings(run, "memo")

    def test_no_part_of_a_secret_is_quoted_or_shown_to_the_model(self, desk):
        run = self.rewritten(desk, f"{TEXT} Use {SECRET}", "All is well.")
        assert "by hand" in desk.warnings(run, "memo")
        assert SECRET[4:] not in desk.warnings(run, "memo") + desk.model.prompts[1]

    def test_a_field_beside_the_models_inside_json_keeps_its_edit_and_the_keys_their_order(self, desk):
        desk.model.say("First.", "Second.")
        call = node("p", "send", channel="crm", payload={"json": {"z": "{{w.output}}", "gone": 1, "amount": 50}})
        run = desk.run(flow(node("w", "ai", prompt="Hi."), call))
        assert list(desk.payload(run, "p")["json"]) == ["z", "gone", "amount"]
        desk.edit(run, "p", json={"z": "First.", "amount": 40})
        desk.decide(run, "p", "request_changes", comment="Shorter.")
        assert list(desk.payload(run, "p")["json"].items()) == [("z", "Second."), ("amount", 40)]


class TestOtherSends:
    def filed(self, desk, edges="start>w w>file file>mail"):
        desk.model.say(TEXT)
        file = node("file", "send", channel="reports", payload={"path": "memo.md", "content": "# Memo\n{{w.output}}\n"})
        return desk.run(flow(node("w", "ai", prompt="Hi."), file, send("mail", "Dear all, {{w.output}}"), edges=edges))

    def correct(self, desk, run, old, new, decision="approve"):
        desk.edit(run, "file", decision, content=desk.payload(run, "file")["content"].replace(old, new))

    def test_a_figure_corrected_in_the_filed_memo_is_corrected_in_the_mail(self, desk):
        self.correct(desk, run := self.filed(desk), "120", "125")
        assert "Revenue was 125 million" in desk.payload(run, "mail")["text"]
        assert "corrected “120” to “125”" in desk.warnings(run, "mail")

    def test_also_when_the_mail_already_waits_and_when_the_edit_is_taken_back(self, desk):
        self.correct(desk, run := self.filed(desk, "start>w w>file w>mail"), "120", "125", "edit")
        assert "125 million" in desk.payload(run, "mail")["text"]
        self.correct(desk, run, "125", "120", "edit")
        assert "120 million" in desk.payload(run, "mail")["text"]
        assert desk.warnings(run, "mail") == ""

    def test_an_approved_one_is_left_alone(self, desk):
        run = self.filed(desk, "start>w w>file w>mail")
        desk.world.decide(desk.operation(run, "mail"))
        self.correct(desk, run, "120", "125", "edit")
        assert desk.operation(run, "mail").version == 1

    def test_words_added_for_one_reader_are_pointed_out_but_not_copied(self, desk):
        self.correct(desk, run := self.filed(desk), "is low", "is (between us) low")
        assert "between us" not in desk.payload(run, "mail")["text"] + desk.warnings(run, "mail")
        assert 'edited by hand in "File"' in desk.warnings(run, "mail")

    def test_an_edit_outside_the_shared_text_raises_no_alarm(self, desk):
        self.correct(desk, run := self.filed(desk), "# Memo", "# Note")
        assert desk.warnings(run, "mail") == ""

    def test_a_figure_that_came_straight_from_a_source_gets_a_warning(self, desk):
        desk.receiver.script("/a", Answer(200, {"total": 120}))
        run = desk.run(flow(read("a"), send("one", "It is {{a.output.total}}."), send("two", "{{a.output.total}} net")))
        desk.edit(run, "one", "approve", text="It is 125.")
        assert desk.payload(run, "two")["text"] == "120 net"
        assert "The old figure still appears here" in desk.warnings(run, "two")

    def test_in_the_example_a_corrected_risk_and_headline_reach_the_mail(self, busy_desk):
        desk = busy_desk
        desk.configure(http_channel(desk.receiver, name="filings"))
        serve_data(desk.receiver)
        desk.model.say(MEMO)
        run = desk.run(example("filings_memo"), company="ACME")
        content = desk.payload(run, "file")["content"].replace("8%", "9%").replace("45", "54")
        mail = desk.payload(desk.edit(run, "file", "approve", content=content), "mail")
        assert mail["subject"] == "ACME: Revenue up 9%"
        assert "Debt of 54 million" in mail["text"]

    def test_one_items_edit_does_not_touch_the_next(self, desk):
        run = desk.run(flow(node("each", "loop", items=["a", "b"]), send("m", "{{item}} gets 10 percent")))
        desk.edit(run, "m[0]", text="a gets 20 percent")
        assert desk.operation(run, "m[1]").version == 1


class TestWhenNoRewriteComes:
    def obstacle(self, desk, run, name="memo"):
        return rewrites.outlook(desk.operation(run, name)).obstacle

    def page(self, desk, visit, run):
        return visit(f"/operations/{desk.operation(run, 'memo').id}/").text

    def test_with_no_model_the_reviewer_is_told_before_and_after(self, desk, visit):
        run = desk.run(flow(send("memo")))
        assert "Request changes will not bring a new version" in self.page(desk, visit, run)
        desk.decide(run, "memo", "request_changes", comment="Shorter.")
        assert "No new version is coming" in self.page(desk, visit, run)

    def test_the_last_rewrite_is_announced_and_then_used_up(self, desk, visit):
        run = desk.run(memo(rewrites=1))
        assert "1 rewrite left" in self.page(desk, visit, run)
        desk.world.decide(desk.operation(run, "memo"), "request_changes", comment="Shorter.")
        assert "is rewriting it" in self.page(desk, visit, run)
        assert self.obstacle(desk, desk.advance(run)) == "used_up"

    def test_a_failed_rewrite_is_shown_until_it_is_tried_again(self, desk, visit):
        desk.model.say("First.", 400, "Second.")
        run = desk.decide(desk.run(memo()), "memo", "request_changes", comment="Shorter.")
        assert "model failed to rewrite it" in self.page(desk, visit, run)
        runs.try_again(SET_UP, run)
        assert self.obstacle(desk, run) is None

    def test_an_edit_by_hand_gets_the_run_past_a_failed_rewrite(self, desk):
        desk.model.say("First.", 400)
        run = desk.run(flow(node("w", "ai", prompt="Hi."), send("a", "{{w.output}}"), send("b", "{{w.output}}")))
        desk.decide(run, "a", "request_changes", comment="Shorter.")
        assert self.obstacle(desk, desk.edit(run, "a", text="By hand."), "a") is None
        desk.decide(run, "a")
        assert desk.decide(run, "b").state == "done"

    def test_an_agents_operation_gets_no_such_note(self, desk):
        assert rewrites.outlook(desk.world.submit("reports", {"path": "a.md", "content": "A"})) is None


@pytest.mark.parametrize("text", ["It was 1120 million.", "It was 120.5 million.", "It was 1,120 million."])
def test_a_correction_never_changes_a_part_of_another_figure(text):
    [correction] = corrections_between("It was 120 million.", "It was 125 million.")
    assert correction.applied_to(text) == text


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.integers(0, 999), min_size=2, max_size=40, unique=True), st.data())
def test_a_corrected_figure_is_found_again_in_a_longer_text(figures, data):
    before = "\n".join(f"row{'x' * n} has {figure} items" for n, figure in enumerate(figures))
    after = before.replace(f" {data.draw(st.sampled_from(figures))} ", " 1,000.50 ")
    [correction] = corrections_between(before, after)
    assert correction.applied_to(f"Dear all, {before}\nBye") == f"Dear all, {after}\nBye"
