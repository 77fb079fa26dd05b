"""What counts as a source's answer, who hears when there is none, and the secrets in one."""

import re

import pytest

from content.secrets.secret_shapes import MASK
from ledger.models import Operation
from tests.fakes.http import Answer
from tests.workflows.graphs import flow, memo, node, read, send
from tests.world import SET_UP
from workflows.engine import runs

PAGE = Answer(200, b"<!DOCTYPE html><html><body>Please sign in</body></html>", {"Content-Type": "text/html"})
TOKEN = "k8Hq2LmZ7vTn4Rb9"
LINK = f"https://files.example/report?id=7&token={TOKEN}"


def text(body):
    return Answer(200, body, {"Content-Type": "text/plain"})


def digest(**config):
    write = node("write", "ai", prompt="Sum up {{a.output}} and {{b.output}}")
    return flow(read("a", optional=True, **config), read("b", optional=True), write, send("m", "{{write.output}}"))


class TestReplies:
    @pytest.mark.parametrize(
        "answer", [Answer(200, b""), text(b" \n"), Answer(200, b"null"), PAGE, text(b"<h1>Maintenance</h1>")]
    )
    def test_an_empty_one_or_a_page_is_no_answer(self, desk, answer):
        desk.receiver.script("/figures", answer)
        assert desk.states(desk.run(memo()))["figures"] == "failed"
        assert not desk.model.prompts

    @pytest.mark.parametrize(
        ("answer", "config"),
        [
            (Answer(200, []), {}),
            (Answer(204, b""), {}),
            (text(b"week,orders\n2,41"), {}),
            (text(b"<rss><item><![CDATA[<html>x</html>]]></item></rss>"), {}),
            (PAGE, {"expect": "text"}),
            (PAGE, {"path": "/a.html"}),
        ],
    )
    def test_data_and_a_page_that_was_asked_for_are(self, desk, answer, config):
        desk.receiver.answer = lambda request: answer
        assert desk.states(desk.run(flow(read("a", **config))))["a"] == "done"

    def test_text_where_a_field_is_referred_to_brings_in_the_fallback(self, desk):
        desk.receiver.script("/a", text(b"Try again later"))
        desk.receiver.script("/cached", text(b'{"n": 7}'))
        run = desk.run(flow(read("a", fallback={"channel": "crm", "path": "/cached"}), send("m", "{{a.output.n}}")))
        assert desk.payload(run, "m")["text"] == "7"
        assert "where JSON is expected" in desk.warnings(run, "m")

    def test_an_optional_one_is_named_as_missing(self, desk):
        desk.receiver.script("/a", PAGE)
        assert desk.payload(desk.run(digest()), "m")["text"].endswith("Note: A was unavailable.")


class TestRefusals:
    @pytest.mark.parametrize("config", [{}, {"fallback": {"channel": "crm", "path": "/cached"}}])
    def test_the_owner_hears_of_a_401_though_the_run_goes_on(self, desk, visit, config):
        desk.configure(crm=['owner = "finance"'])
        desk.receiver.script("/a", 401)
        run, joon = desk.run(digest(**config)), desk.world.add_person("joon", groups=["finance"])
        assert desk.operation(run, "m").state == "pending"
        assert [(facts["channel"], facts["path"]) for facts in desk.hand_overs()] == [("crm", run.path)]
        assert "401" in visit(run.path, by=joon).text

    def test_with_every_source_down_nothing_is_written_until_one_is_back(self, busy_desk):
        desk = busy_desk
        desk.receiver.script("/a", 404, 200)
        desk.receiver.script("/b", 404)
        run = desk.run(digest())
        assert run.state == "failed"
        assert "every source was unavailable" in desk.result(run, "write").detail
        assert (desk.model.prompts, Operation.objects.count(), len(desk.hand_overs())) == ([], 0, 1)
        runs.try_again(SET_UP, run)
        assert desk.payload(desk.advance(run), "m")["text"] == "OK\n\nNote: B was unavailable."

    def test_nor_if_its_only_source_is_optional_and_down(self, desk):
        desk.receiver.script("/a", 404)
        write = node("write", "ai", prompt="Sum up {{a.output}} for {{trigger.date}}")
        run = desk.run(flow(read("a", optional=True), write, send("m", "{{write.output}}")))
        assert "every source was unavailable: A" in desk.result(run, "write").detail
        assert desk.model.prompts == []
        assert not Operation.objects.exists()

    def test_nor_is_a_digest_without_a_model_proposed(self, desk):
        desk.receiver.answer = lambda request: 404
        run = desk.run(flow(read("a", optional=True), read("b", optional=True), send("m", "{{a.output}} {{b.output}}")))
        assert desk.states(run)["m"] == "failed"

    def test_nor_one_of_a_loop_whose_reads_were_all_down(self, busy_desk):
        busy_desk.receiver.answer = lambda request: 404
        nodes = node("each", "loop", items=[1, 2]), read("a", optional=True), send("m", "{{each.output}}")
        assert busy_desk.states(busy_desk.run(flow(*nodes, edges="start>each each>a each>m:done")))["m"] == "failed"


class TestSecrets:
    def run(self, desk, *replies):
        desk.receiver.script("/figures", Answer(200, {"link": LINK, "password": "Tr0ub4dor-9x"}))
        desk.model.say(*replies)
        return desk.run(memo())

    def link_in(self, prompt):
        return re.search(r'https://files\.example[^"]+', prompt)[0]

    def test_a_link_with_a_token_arrives_as_it_is_and_no_model_sees_the_token(self, desk):
        desk.configure('[judge]\nmodel = "local"')
        run = self.run(desk, lambda prompt: f"See ({self.link_in(prompt)}).")
        desk.decide(desk.decide(run, "memo", "request_changes", comment="Again."), "memo")
        assert desk.mailbox.mails[0].text.strip() == f"See ({LINK})."
        assert TOKEN not in " ".join(desk.model.prompts)

    def test_also_if_the_model_escapes_the_masks_brackets(self, desk):
        run = self.run(desk, lambda prompt: self.link_in(prompt).replace("[", "\\[").replace("]", "\\]"))
        assert desk.payload(run, "memo")["text"] == LINK

    def test_a_token_may_go_into_a_link_that_the_workflows_author_names(self, desk):
        desk.receiver.script("/a", Answer(200, {"token": TOKEN}))
        desk.model.say(lambda prompt: f"https://app.example/open?token={MASK.search(prompt)[0]}")
        write = node("w", "ai", prompt="Link to https://app.example/open with the token in {{a.output}}")
        run = desk.run(flow(read("a"), write, send("m", "{{w.output}}")))
        assert desk.payload(run, "m")["text"] == f"https://app.example/open?token={TOKEN}"

    @pytest.mark.parametrize(
        "reply", ["https://other.example/?token={link}", "Use {password} today.", "Use [masked-0123456789ab] today."]
    )
    def test_a_mask_that_was_moved_or_made_up_is_asked_for_again_and_never_proposed(self, desk, reply):
        def answer(prompt):
            link, password = MASK.findall(prompt)[:2]
            return reply.format(link=link, password=password)

        assert desk.states(self.run(desk, answer))["write"] == "failed"
        assert len(desk.model.prompts) == 2
