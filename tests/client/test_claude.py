"""The hooks, under the real Claude Code that the SDK bundles, against a scripted model on loopback."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import pytest

from sendoff_client.cli import main
from tests.client.conftest import ROOT
from tests.fakes.claude import ScriptedClaude
from tests.fakes.http import DROP, refusing_socket
from tests.helpers import missing, until

HOOK = ["-m", "sendoff_client", "claude-hook"]


@pytest.fixture
def claude(server, tmp_path):
    """Starts a program in `tmp_path` with an environment that holds nothing of ours and leads nowhere else."""
    if not find_spec("claude_agent_sdk"):
        missing("claude-agent-sdk")
    started = []

    def start(*command, url=server.url):
        trap = f"http://127.0.0.1:{elsewhere.getsockname()[1]}"
        env = {"PATH": os.defpath, "HOME": str(tmp_path), "TMPDIR": str(tmp_path), "SHELL": "/bin/bash"}
        env |= {"CLAUDE_CONFIG_DIR": str(tmp_path / "config"), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        env |= {"ANTHROPIC_BASE_URL": start.model.url, "ANTHROPIC_API_KEY": "dummy"}
        env |= {"HTTP_PROXY": trap, "HTTPS_PROXY": trap, "NO_PROXY": "127.0.0.1"}
        env |= {"SENDOFF_URL": url, "SENDOFF_TOKEN": server.agent}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True, **streams))
        return started[-1]

    with socket.create_server(("127.0.0.1", 0)) as elsewhere, ScriptedClaude() as start.model:
        yield start
        for process in started:
            with process, suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()


def example(*arguments):
    return sys.executable, str(ROOT / "examples/claude_agent.py"), "Go.", *arguments


def claude_code(*hook_options):
    """With Bash allowed outright, so that only the hook stands in its way."""
    program = Path(find_spec("claude_agent_sdk").origin).parent / "_bundled/claude"
    hook = {"type": "command", "command": shlex.join([sys.executable, *HOOK, *hook_options]), "onFailure": "block"}
    hooks = {
        event: [{"matcher": "Bash", "hooks": [hook]}] for event in ("PreToolUse", "PostToolUse", "PostToolUseFailure")
    }
    return (
        str(program),
        "-p",
        "Go.",
        "--tools",
        "Bash",
        "--allowedTools",
        "Bash",
        "--settings",
        json.dumps({"hooks": hooks}),
    )


@pytest.mark.parametrize("command", [example, lambda: claude_code("--timeout", "50")], ids=["sdk", "claude-code"])
def test_commands_run_only_as_approved_and_only_once(claude, command, mira, tmp_path, tag):
    approved, edited, rejected = (f"echo {word} >> {tag}" for word in ("approved", "mine", "rejected"))
    claude.model.commands = [approved, edited, rejected, rejected, approved, f"echo failing >> {tag}; exit 3"]
    process = claude(*command())
    mira.decides()
    mira.decides(arguments={"command": f"echo edited >> {tag}"})
    mira.decides("reject", comment="Not that one")
    mira.decides()
    assert process.wait() == 0, process.stdout.read()
    assert (tmp_path / tag).read_text().split() == ["approved", "edited", "failing"]
    assert [operation["state"] for operation in mira.operations()] == ["unknown", "rejected", "sent", "sent"]
    results = claude.model.results()
    assert "Not that one" in results[2] and "Not that one" in results[3] and "Do not repeat it" in results[4]
    assert "replaces your version on purpose" in claude.model.requests[-1].body.decode()


def test_a_session_killed_after_its_command_and_resumed_does_not_run_it_again(
    claude, proxy, server, mira, tmp_path, tag
):
    proxy.before = lambda request: (
        (os.killpg(first.pid, signal.SIGKILL) or DROP) if "/outcome" in request.path else None
    )
    claude.model.commands = [f"echo ran >> {tag}"] * 2
    first = claude(*example(), url=proxy.url)
    operation = mira.decides()
    session = first.communicate()[0].split()[0]
    server.reaches(operation, "unknown")
    resumed = claude(*example(session))
    assert resumed.wait() == 0, resumed.stdout.read()
    assert (tmp_path / tag).read_text() == "ran\n" and "may or may not" in claude.model.results()[-1]


def test_the_hook_fails_closed(python, mira, tmp_path, tag, capfd):
    event = {"hook_event_name": "PreToolUse", "session_id": tag, "tool_use_id": "1", "tool_name": "Bash"}

    def refusal(**env):
        stdin = SimpleNamespace(buffer=BytesIO(json.dumps(event | {"tool_input": {"command": tag}}).encode()))
        with patch.dict(os.environ, XDG_STATE_HOME=str(tmp_path), **env), patch("sys.stdin", stdin):
            code = main(["claude-hook", "--timeout", "0", "--patience", "0"])
        out, err = capfd.readouterr()
        if code == 2:
            return err
        assert json.loads(out)["hookSpecificOutput"]["permissionDecision"] == "deny"
        return out

    broken = python(*HOOK)
    assert "hook failed" in broken.communicate("{cut")[1] and broken.returncode == 2
    assert "Pending, not run yet" in refusal()
    assert "SENDOFF_TOKEN" in refusal(SENDOFF_TOKEN="")
    with refusing_socket() as closed:
        assert "gave no answer" in refusal(SENDOFF_URL=f"http://127.0.0.1:{closed.getsockname()[1]}")
    mira.decides(payload={"tool": "Read", "arguments": {"command": tag}})
    assert "names the tool 'Read'" in refusal()


def test_the_command_hook_keeps_its_claim_while_the_tool_runs(python, proxy, server, mira, tmp_path, tag):
    def hook(name, **fields):
        event = {"hook_event_name": name, "session_id": tag, "tool_use_id": "1", "tool_name": "Bash"} | fields
        process = python(*HOOK, env={"XDG_STATE_HOME": str(tmp_path), "SENDOFF_URL": proxy.url})
        return json.loads(process.communicate(json.dumps(event))[0])

    approved = mira.will()
    assert hook("PreToolUse", tool_input={"command": tag})["hookSpecificOutput"]["permissionDecision"] == "allow"
    until(lambda: proxy.to("/heartbeat"))
    assert hook("PostToolUse", tool_response={"stdout": "ok"}) == {}
    assert server.get(approved.result())["receipt"]["result"] == {"stdout": "ok"}
    commands = lambda: [str(process.info) for process in psutil.process_iter(["cmdline"])]  # noqa: E731
    until(lambda: not any(str(tmp_path) in command for command in commands()), "the keeper to end")
