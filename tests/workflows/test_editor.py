"""The editor keeps what was typed, and two people do not overwrite each other."""

import html
import json
import re

import pytest

from ledger.models import Event
from tests.workflows.graphs import SECRET, flow, memo, node, read, send
from tests.world import SET_UP
from workflows import catalog
from workflows.models import Workflow, WorkflowDraft, WorkflowVersion
from workflows.pages.editor import BLANK

pytestmark = pytest.mark.database


def form_of(page, intent, **typed):
    """The editor's form as a browser would post it."""
    editor = page.text.partition('<form method="post" data-drafts>')[2]
    fields = re.findall(r'<input[^>]* name="(\w+)" value="([^"]*)"', editor)
    fields += re.findall(r'<textarea[^>]* name="(\w+)"[^>]*>\n?(.*?)</textarea>', editor, re.DOTALL)
    return {name: html.unescape(value) for name, value in fields} | {"intent": intent} | typed


def saying(text):
    return json.dumps(flow(send("m", text)))


def editor_of(version):
    return f"{version.workflow.id}/versions/{version.number}/edit/"


class TestSaving:
    @pytest.mark.parametrize("definition", [json.dumps(BLANK), saying("Hello.")])
    def test_a_description_is_not_discarded(self, visit, definition):
        form = form_of(visit("new/"), "save", name="memo", wish="Mail Hana on Mondays.", definition=definition)
        page = visit("new/", form)
        assert "Nothing was saved" in page.text
        assert form_of(page, "save")["wish"] == "Mail Hana on Mondays."
        assert not Workflow.objects.exists()

    def test_a_workflow_that_does_nothing_is_not_saved(self, visit):
        page = visit("new/", form_of(visit("new/"), "save", name="memo"))
        assert "only a trigger" in page.text
        assert not Workflow.objects.exists()

    def test_a_double_click_creates_one_and_both_lead_to_it(self, visit):
        form = form_of(visit("new/"), "save", name="memo", definition=saying("Hello."))
        first, second = visit("new/", form), visit("new/", form)
        assert first.redirect_chain == second.redirect_chain != []
        assert WorkflowVersion.objects.count() == 1

    def test_a_double_click_on_a_change_is_no_conflict(self, desk, visit):
        path = editor_of(desk.save(flow(send("m"))))
        form = form_of(visit(path), "save", definition=saying("Changed."))
        assert visit(path, form).redirect_chain == visit(path, form).redirect_chain != []
        assert WorkflowVersion.objects.count() == 2

    def test_another_order_of_keys_is_another_version_and_shows_as_a_change(self, desk, visit):
        def sorting(**order):
            return flow(node("p", "send", channel="crm", payload={"json": {"sort": order}}))

        desk.activate(sorting(z=1, a=-1))
        second = desk.save(sorting(a=-1, z=1))
        assert second.number == 2
        assert "<ins>" in visit(f"{second.workflow.id}/versions/2/").text


class TestTwoTabs:
    def test_the_second_to_save_sees_the_firsts_change_and_keeps_its_own(self, desk, visit):
        path = editor_of(desk.save(flow(send("m"))))
        first, second = visit(path), visit(path)
        visit(path, form_of(first, "save", definition=saying("From the first.")))
        validated = visit(path, form_of(second, "validate", definition=saying("From the second.")))
        refused = visit(path, form_of(validated, "save"))
        assert refused.status_code == 409
        assert "From the first." in refused.text
        assert WorkflowVersion.objects.count() == 2
        visit(path, form_of(refused, "save"))
        assert "From the second." in WorkflowVersion.objects.get(number=3).text

    def test_changing_an_old_version_says_so_and_saves(self, desk, visit):
        path = editor_of(desk.save(flow(send("m"))))
        desk.save(flow(send("m", "Newer.")))
        page = visit(path)
        assert "Version 2 is newer" in page.text
        assert visit(path, form_of(page, "save")).redirect_chain

    def test_a_draft_does_not_bury_what_was_saved_while_the_model_wrote(self, desk, visit):
        path = editor_of(desk.save(flow(send("m"))))
        visit(path, form_of(visit(path), "draft", wish="Be formal."))
        desk.save(flow(send("m", "By hand.")))
        desk.model.say(saying("By the model."))
        desk.world.run_jobs()
        page = visit(f"drafts/{WorkflowDraft.objects.get().id}/")
        assert WorkflowVersion.objects.count() == 2
        assert "saved in the meantime" in page.text
        assert "By the model." in form_of(page, "save")["definition"]

    def test_an_old_page_does_not_replace_a_version_that_it_never_showed(self, desk, visit):
        workflow = desk.activate(flow(send("m")))
        desk.save(flow(send("m", "Second.")))
        desk.activate(flow(send("m", "Third.")))
        assert "in the meantime" in visit(f"{workflow.id}/versions/2/activate/", {"replacing": 1}).text
        assert catalog.find("weekly").active.number == 3

    def test_a_double_click_activates_once(self, desk, visit):
        path = f"{desk.save(flow(send('m'))).workflow.id}/versions/1/activate/"
        visit(path, {"replacing": 0})
        assert "Version 1 is active." in visit(path, {"replacing": 0}).text
        assert Event.objects.filter(kind="workflow.activated").count() == 1

    def test_an_old_page_does_not_let_an_agent_start_it_again(self, desk, visit):
        workflow = desk.activate(flow(send("m")))
        desk.world.add_agent("other")
        catalog.set_allowed_agents(SET_UP, workflow, [])
        visit(f"{workflow.id}/starters/", {"was": "reporter", "agent": ["reporter", "other"]})
        assert [agent.name for agent in workflow.allowed_agents.all()] == ["other"]


class TestDrafting:
    def draft(self, desk, visit, path, *replies, **typed):
        desk.model.say(*replies)
        visit(path, form_of(visit(path), "draft", **{"name": "memo", "wish": "Be formal."} | typed))
        desk.world.run_jobs()
        return f"drafts/{WorkflowDraft.objects.latest('id').id}/"

    @pytest.mark.parametrize("typed", [saying("Typed by hand."), '{"nodes": ["Typed by hand."'])
    def test_it_starts_from_the_json_box(self, desk, visit, typed):
        self.draft(desk, visit, editor_of(desk.save(flow(send("m")))), memo(), definition=typed)
        assert "Typed by hand." in desk.model.prompts[0]

    def test_an_untouched_box_is_not_shown_to_the_model(self, desk, visit):
        self.draft(desk, visit, "new/", memo())
        assert "This is the workflow now" not in desk.model.prompts[0]

    def test_it_goes_on_from_a_failed_draft_and_its_errors(self, desk, visit):
        failed = self.draft(desk, visit, "new/", flow(send("m", "Nearly {{ghost.output}}")))
        self.draft(desk, visit, failed, memo(), wish="Fix it.")
        assert "Nearly {{ghost.output}}" in desk.model.prompts[-1]
        assert "there is no id 'ghost'" in desk.model.prompts[-1]

    def test_a_failed_draft_can_be_mended_and_saved_under_its_description(self, desk, visit):
        failed = self.draft(desk, visit, "new/", "Sorry.")
        assert visit(failed, form_of(visit(failed), "save", definition=saying("Mended."))).redirect_chain

    def test_when_the_model_is_down_the_words_and_the_json_are_kept(self, desk, visit):
        kept = form_of(visit(self.draft(desk, visit, "new/", 400, definition=saying("Typed by hand."))), "draft")
        assert kept["wish"] == "Be formal."
        assert "Typed by hand." in kept["definition"]

    def test_a_draft_that_does_nothing_is_repaired(self, desk, visit):
        self.draft(desk, visit, "new/", BLANK, memo())
        assert WorkflowDraft.objects.get().report == "1 fixed"

    def test_a_secret_typed_in_the_box_survives_two_drafts_unseen(self, desk, visit):
        def same(prompt):
            return prompt.partition("This is the workflow now:\n")[2].partition("\n")[0]

        typed = json.dumps(flow(read("a", query={"token": SECRET})))
        failed = self.draft(desk, visit, "new/", 400, definition=typed)
        self.draft(desk, visit, failed, same)
        assert SECRET not in " ".join(desk.model.prompts)
        assert SECRET in WorkflowVersion.objects.get().text

    def test_a_mask_that_stands_for_nothing_is_never_saved(self, desk, visit):
        failed = self.draft(desk, visit, "new/", flow(read("a", query={"token": "[masked-0123456789ab]"})))
        assert visit(failed, form_of(visit(failed), "save")).status_code == 422

    def test_a_double_click_or_a_reload_asks_the_model_once(self, desk, visit):
        desk.model.say(memo())
        form = form_of(visit("new/"), "draft", name="memo", wish="A memo.")
        visit("new/", form)
        visit("new/", form)
        desk.world.run_jobs()
        assert "A memo." in visit("new/", form).text
        assert WorkflowDraft.objects.count() == 1
        assert len(desk.model.prompts) == 1
