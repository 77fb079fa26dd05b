import json

import pytest
from django.core.management import CommandError, call_command

from approvals.llm import regression
from tests.workflows.graphs import SECRET, flow, memo, node, send
from tests.world import SET_UP
from workflows import catalog, drafting
from workflows.models import Workflow


def faulty(errors):
    document = memo()
    document["edges"] += [{"from": "start", "to": f"ghost{n}"} for n in range(errors)]
    return document


@pytest.fixture
def draft(desk):
    def make(*replies, wish="A weekly memo.", base=None):
        desk.model.say(*replies)
        drafting.write(made := drafting.request(SET_UP, "weekly", wish, base))
        return made

    return make


def test_a_sound_draft_takes_one_call_and_is_saved_but_not_active(desk, draft):
    desk.configure(crm=['headers = { Authorization = "Bearer crm-key-77f1c0de" }'])
    made = draft(f"Here it is:\n```json\n{json.dumps(memo())}\n```\nEnjoy!")
    assert (made.report, made.saved.number, catalog.find("weekly").active) == ("no errors", 1, None)
    [prompt] = desk.model.prompts
    assert all(words in prompt for words in ("# Format", "Before you reply, check", "## crm (http", '"subject"'))
    assert "77f1c0de" not in prompt and "## tools" not in prompt


def test_a_repair_gets_the_numbered_errors_and_is_validated_again(desk, draft):
    made = draft(faulty(2), memo())
    assert (made.report, len(desk.model.prompts), bool(made.saved)) == ("2 fixed", 2, True)
    assert "2. edges[4].to: there is no node 'ghost1'" in desk.model.prompts[1]


@pytest.mark.parametrize(("repairs", "calls"), [([faulty(3)], 3), (['{"nodes": ['], 3), ([400], 2)])
def test_a_failed_repair_keeps_the_draft_and_says_so(desk, draft, repairs, calls):
    made = draft(faulty(2), *repairs)
    assert (made.report, json.loads(made.text), len(desk.model.prompts)) == ("2 unresolved", faulty(2), calls)
    assert not Workflow.objects.exists()


def test_the_kinds_of_error_and_the_rate_of_repair_are_counted(draft):
    for replies in ([memo()], [faulty(2), memo()], ["Sorry, no.", memo()], [faulty(1)], [400]):
        draft(*replies)
    counted = drafting.statistics()
    expected = {"drafts": 4, "clean": 1, "repaired": 2, "unresolved": 1, "repair_rate": 67}
    assert {key: counted[key] for key in expected} == expected
    assert counted["kinds"] == [("unknown_node", 3, 1), ("json", 1, 0)]


def test_a_change_hides_secrets_and_addresses_from_the_model_and_gets_them_back(desk, draft):
    call = node("call", "send", channel="crm", payload={"json": {"token": SECRET}})
    base = desk.save(flow(send("m"), call))

    def change(prompt):
        return prompt.partition("This is the workflow now:\n")[2].partition("\n")[0].replace("Hello.", "Good day.")

    made = draft(change, wish="Be formal.", base=base)
    assert SECRET not in desk.model.prompts[0] and "hana@" not in desk.model.prompts[0]
    assert made.saved.number == 2 and made.saved.text == base.text.replace("Hello.", "Good day.")


def test_the_command_reports_what_is_unresolved(desk):
    desk.model.say(faulty(1))
    with pytest.raises(CommandError, match=r"(?s)1 unresolved.*ghost0.*/workflows/drafts/"):
        call_command("workflow", "draft", "weekly", "A weekly memo.")


def test_the_prompts_match_their_golden_files_and_a_users_prompt_is_covered(desk):
    desk.save(memo())
    compared = {each.subject: each for each in regression.compare_prompts(regression.all_cases())}
    assert [name for name, each in compared.items() if each.diff()] == ["prompt workflow/weekly/write"]
    assert {"prompt workflows/draft", "prompt workflows/repair"} <= compared.keys()
