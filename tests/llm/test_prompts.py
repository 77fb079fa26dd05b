import shutil
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from approvals.llm import regression
from approvals.llm.prompts import Prompt
from approvals.llm.regression import Case
from tests.fakes.models import KEY


def test_every_built_in_prompt_matches_its_golden_file(world):
    """If this fails and the change is intended, run `sendoff prompts check --no-model --accept`."""
    cases = regression.all_cases()
    assert any(case.built_in for case in cases)
    assert "".join(comparison.diff() for comparison in regression.compare_prompts(cases)) == ""


@pytest.fixture
def own_cases(world, monkeypatch, tmp_path):
    """The only cases there are, with no built-in golden file within reach."""
    listed = [Case("workflows/memo/write", Prompt("Write a memo."))]
    monkeypatch.setattr(regression, "all_cases", lambda: listed)
    monkeypatch.setattr(regression, "BUILT_IN", tmp_path / "built-in")
    return listed


def check(*options):
    out = StringIO()
    try:
        call_command("prompts", "check", *options, stdout=out)
    except CommandError:
        return False, out.getvalue()
    return True, out.getvalue()


def test_a_new_changed_or_removed_prompt_fails_until_it_is_accepted(world, own_cases):
    passed, said = check()
    assert not passed and "new: prompt workflows/memo/write" in said
    assert check("--accept")[0] and check() == (True, "1 case: 1 unchanged\n")
    own_cases[0] = Case("workflows/memo/write", Prompt("Write a poem."))
    passed, said = check()
    assert not passed and "-Write a memo.\n+Write a poem.\n" in said
    own_cases[0] = Case("other", Prompt("Hello"))
    assert "gone: prompt workflows/memo/write" in check("--accept")[1]
    assert [path.name for path in (world.home / "prompts").rglob("*.txt")] == ["other.txt"]


def test_replies_are_compared_when_a_model_is_configured(world, model, own_cases):
    world.configure(model.table())
    model.say("Dear all", "Dear all", "Hey", 401)
    assert check("--accept")[0] and check()[0]
    passed, said = check()
    assert not passed and "changed: reply of local to workflows/memo/write" in said and "-Dear all\n+Hey\n" in said
    passed, said = check("--accept")
    assert not passed and "not compared" in said and "401" in said
    assert (world.home / "prompts/replies/local/workflows/memo/write.txt").read_text() == "Dear all\n"
    assert check("--no-model")[0] and len(model.requests) == 4


def test_a_golden_file_stays_in_its_folder_and_holds_no_secret(world, model, own_cases):
    world.configure(model.table())
    prompt = Prompt(f"{KEY}\r\nhana@example.test")
    own_cases[:] = [Case(name, prompt) for name in ("../../a", "/b", "주간 보고", "x" * 300)]
    assert check("--accept", "--no-model")[0] and check("--no-model")[0]
    written = [path.read_text() for path in (world.home / "prompts" / "rendered").rglob("*.txt")]
    assert len(written) == 4 and not [text for text in written if KEY in text or "hana@" in text]


def test_a_configured_rubric_is_a_case_whose_golden_file_is_in_the_home(world, model, monkeypatch, tmp_path):
    monkeypatch.setattr(regression, "BUILT_IN", shutil.copytree(regression.BUILT_IN, tmp_path / "built-in"))
    world.configure(model.table(), '[judge]\nmodel = "local"\nrubric = { tone = "Is it polite?" }')
    assert check("--accept", "--no-model")[0]
    assert "tone: Is it polite?" in (world.home / "prompts/rendered/judge/rubric.txt").read_text()
