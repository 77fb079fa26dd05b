"""The hooks, under the real Claude Code that the SDK bundles, against a scripted model on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from sendoff_client.coding.calls import call_id
from tests.client.conftest import ROOT
from tests.fakes.claude import ScriptedClaude
from tests.fakes.http import DROP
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
        if url:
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


def program():
    return str(Path(find_spec("claude_agent_sdk").origin).parent / "_bundled/claude")


def installed(claude, tmp_path, *options):
    """Claude Code after `install-hook`. Its own rules allow Bash outright, but for one command."""
    (tmp_path / "config").mkdir()
    rules = {"allow": ["Bash"], "deny": ["Bash(touch forbidden*)"]}
    (tmp_path / "config/settings.json").write_text(json.dumps({"permissions": rules}))
    installer = claude(
        sys.executable, "-m", "sendoff_client", "install-hook", "claude", "--program", program(), *options
    )
    assert installer.wait() == 0, installer.stdout.read()
    return claude(program(), "-p", "Go.", url=None)


def endings(mira):
    """The state of each operation, and whether it ran with an error, once none is running. Oldest first."""
    until(lambda: not mira.operations("sending,failed"), "every call to be reported", 60)
    return [(each["state"], "failed" in (each["receipt"] or {})) for each in mira.operations()[::-1]]


@pytest.mark.parametrize("way", ["sdk", "installed"])
def test_commands_run_only_as_approved_and_each_ending_is_recorded(claude, way, mira, tmp_path, tag):
    approved, edited, rejected = (f"echo {word} >> {tag}" for word in ("approved", "mine", "rejected"))
    failing = f"echo failing >> {tag}; echo No such target; exit 3"
    background = f"until [ -e go ]; do sleep 0.1; done; echo late >> {tag}; exit 4"
    claude.model.commands = [approved, edited, rejected, rejected, failing, failing]
    claude.model.commands += [{"command": background, "run_in_background": True}, approved]
    process = claude(*example()) if way == "sdk" else installed(claude, tmp_path, "--everything")
    mira.decides()
    mira.decides(arguments={"command": f"echo edited >> {tag}"})
    mira.decides("reject", comment="Not that one")
    mira.decides()
    mira.decides()
    in_background = mira.decides()
    repeated = until(lambda: mira.operations("pending"), "the last command", 120)[0]
    assert mira.server.get(in_background)["state"] == "sending"
    (tmp_path / "go").touch()
    assert mira.server.reaches(in_background, "sent")["receipt"]["result"]["exit_code"] == 4
    mira.decides()
    assert process.wait() == 0, process.stdout.read()

    assert (tmp_path / tag).read_text().split() == ["approved", "edited", "failing", "failing", "late", "approved"]
    done, error = ("sent", False), ("sent", True)
    assert endings(mira) == [done, done, ("rejected", False), error, error, error, done]
    assert repeated["repeat_of"] is not None
    assert (repeated["payload"]["directory"], repeated["payload"]["host"]) == (str(tmp_path), socket.gethostname())
    results, told = claude.model.results(), claude.model.requests[-1].body.decode()
    assert "Not that one" in results[2]
    assert "Not that one" in results[3]
    assert "No such target" in results[4]
    assert "replaces your version on purpose" in told
    assert "Part of it may have been done" in told


def test_only_named_commands_ask_and_the_users_own_rules_still_hold(claude, mira, tmp_path, tag):
    slow = {"command": f"touch {tag}; until [ -e go ]; do sleep 0.1; done; exit 5", "timeout": 100}
    write = {"tool": "Write", "file_path": str(tmp_path / f"{tag}.txt"), "content": "one\n"}
    claude.model.commands = [f"echo free > free-{tag}", f"touch forbidden-{tag}", slow, write]
    process = installed(claude, tmp_path, "--only", "touch *", "--edits")
    denied, timed_out = mira.decides(), mira.decides()
    mira.decides()
    (tmp_path / "go").touch()
    assert process.wait() == 0, process.stdout.read()

    assert {path.name for path in tmp_path.glob(f"*{tag}*")} == {f"free-{tag}", tag, f"{tag}.txt"}
    assert endings(mira) == [("cancelled", False), ("sent", True), ("sent", False)]
    assert "forbidden" in denied["payload"]["arguments"]["command"]
    assert mira.server.get(timed_out)["receipt"]["result"]["exit_code"] == 5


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
    id = call_id(tag, "1")
    until(lambda: not any(id in str(each.info) for each in psutil.process_iter(["cmdline"])), "the keeper to end")
