"""The REST API, the MCP tool and the command line."""

import json

import pytest
from django.core.checks import ERROR
from django.core.management import CommandError, call_command

from approvals.actions import Refusal
from sendoff.mcp import endpoint
from tests.fakes.http import Answer
from tests.workflows.graphs import flow, memo, read, send
from tests.world import SET_UP
from workflows import catalog, checks
from workflows.models import WorkflowRun

RUNS = "/workflows/weekly/runs"


@pytest.fixture
def api(desk, client):
    def call(path, body=None, by=None, channels=()):
        headers = {"Authorization": f"Bearer {desk.world.token(by or desk.world.agent, *channels)}"}
        content = body if isinstance(body, bytes) else json.dumps(body)
        return client.generic("GET" if body is None else "POST", f"/api/v1{path}", content, headers=headers)

    return call


@pytest.mark.parametrize("body", [b"null", b"[]", b"7", b'"x"', b"{}", b'{"nodes": 1', b"[" * 5000, b"\xff", b""])
def test_anything_that_is_no_workflow_is_answered_with_errors(api, body):
    response = api("/workflows/validate", body)
    assert response.status_code == 200 and {"path", "message"} <= response.json()["errors"][0].keys()


def test_validation_shows_a_limited_token_only_its_channels(api):
    assert api("/workflows/validate", memo()).json() == {"errors": [], "warnings": []}
    [error] = api("/workflows/validate", memo(), channels=["crm"]).json()["errors"]
    assert error["message"].endswith("those are: crm (node 'memo')")


def test_the_mcp_tool_validates(desk):
    validate = endpoint.tools.TOOLS["validate_workflow"]
    assert "anyOf" not in str(validate.listing) and validate.function(desk.world.agent, memo())["errors"] == []
    assert validate.function(desk.world.agent, {"workflow": json.dumps(flow(send("a", "{{b.output}}")))})["errors"]


def test_only_admins_and_the_agents_that_they_chose_may_start_it(desk, api):
    workflow, other = desk.activate(memo()), desk.world.add_agent("other")
    refused = [api(RUNS, {}), api(RUNS, {}, desk.world.add_person("joon"))]
    catalog.set_allowed_agents(SET_UP, workflow, ["reporter"])
    refused += [api(RUNS, {}, other), api(RUNS, {}, channels=["mail"])]
    assert [response.status_code for response in refused] == [404, 404, 404, 403] and not WorkflowRun.objects.exists()
    assert api(RUNS, {}).status_code == api(RUNS, {}, desk.world.admin).status_code == 201
    catalog.deactivate(SET_UP, workflow)
    assert api(RUNS, {}).json()["code"] == "inactive"


def test_a_key_starts_one_run_and_its_starter_sees_no_data(desk, api):
    desk.receiver.script("/a", Answer(200, {"plan": "canary"}))
    catalog.set_allowed_agents(
        SET_UP, desk.activate(flow(read("a"), send("m", "{{a.output}} {{trigger.n}}"))), ["reporter"]
    )
    answers = [api(RUNS, {"key": "k", "input": {"n": n}}) for n in (1, 1, 2)]
    assert [answer.status_code for answer in answers] == [201, 200, 409]
    run = desk.advance(WorkflowRun.objects.get())
    seen = api(f"{RUNS}/{run.id}")
    assert seen.json()["state"] == "waiting" and b"canary" not in seen.content
    assert api(f"/operations/{desk.operation(run, 'm').id}").status_code == 404
    of_the_admin = api(RUNS, {"input": {"n": 3}}, desk.world.admin).json()
    assert api(f"{RUNS}/{of_the_admin['id']}").status_code == 404


def test_a_run_that_lacks_its_input_is_refused_with_the_field(desk, api):
    desk.activate(flow(send("m", "Dear {{trigger.name}}")))
    answer = api(RUNS, {}, desk.world.admin)
    assert answer.status_code == 422
    assert "input.name" in answer.text
    assert not WorkflowRun.objects.exists()


def test_a_workflow_never_adopts_an_agent_that_exists(desk):
    desk.world.add_agent("workflow.weekly")
    with pytest.raises(Refusal, match="already an agent"):
        desk.save(memo())


def test_the_command_line_takes_a_file_to_a_run(desk, tmp_path):
    (file := tmp_path / "memo.json").write_text(json.dumps(flow(send("m", "{{nothing.output}}"))))
    with pytest.raises(CommandError, match=r"nodes\[1\].config.payload.text: \{\{nothing.output\}\}"):
        call_command("workflow", "validate", file)
    file.write_text(json.dumps(flow(send("m", "Dear {{trigger.who}}"))), "utf-8-sig")
    assert call_command("workflow", "validate", file) == "No errors."
    assert all("version 1" in call_command("workflow", "add", "Weekly", file) for _ in range(2))
    with pytest.raises(CommandError, match="no version of this workflow is active"):
        call_command("workflow", "start", "weekly")
    call_command("workflow", "activate", "weekly", "1")
    call_command("workflow", "start", "weekly", "--input", '{"who": "하나"}')
    assert desk.payload(desk.advance(WorkflowRun.objects.get()), "m")["text"] == "Dear 하나"


def test_a_channel_that_was_removed_shows_in_the_doctor_and_fails_the_run(desk):
    workflow = desk.activate(memo())
    desk.world.configure()
    assert [(found.level, "crm" in found.msg) for found in checks.workflows()] == [(ERROR, True)]
    call_command("workflow", "start", workflow.name)
    assert desk.advance(WorkflowRun.objects.get()).state == "failed" and len(desk.hand_overs()) == 1
