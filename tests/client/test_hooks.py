"""The command hooks and their installer, given the events that Claude Code and Cursor document."""

import json
import subprocess
import sys
from io import BytesIO, StringIO
from itertools import count
from types import SimpleNamespace

import pytest

from sendoff_client.cli import main
from sendoff_client.coding import keeper, patterns, running
from tests.fakes.http import refusing_socket


@pytest.fixture(autouse=True)
def home(sendoff, tmp_path, monkeypatch):
    """Nothing of the user's own. No keeper is started: a test that needs one drives it."""
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_PID"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keeper, "start", lambda id: None)
    return tmp_path


class Agent:
    """Gives events about one call at a time to the hook."""

    def __init__(self, command, conversation, capfd, monkeypatch, **fields):
        self.command, self.capfd, self.monkeypatch = command, capfd, monkeypatch
        self.fields, self.ids, self.id = fields | conversation, count(), ""

    def tell(self, event, *options, **fields):
        text = json.dumps(self.fields | {"hook_event_name": event, "tool_use_id": self.id} | fields)
        self.monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=BytesIO(text.encode())))
        code = main([self.command, "--timeout", "0", *options])
        self.out, self.err = self.capfd.readouterr()
        return json.loads(self.out) if code == 0 else code

    def asks(self, *options, **fields):
        """The decision on a new call."""
        self.id = f"call-{next(self.ids)}"
        if self.command == "cursor-hook":
            return self.tell("preToolUse", *options, **fields).get("permission")
        return self.tell("PreToolUse", *options, **fields).get("hookSpecificOutput", {}).get("permissionDecision")

    def runs(self, mira, **fields):
        assert self.asks(**fields) == "deny"
        operation = mira.decides()
        assert self.asks(**fields) == "allow"
        return operation


@pytest.fixture
def claude(tag, capfd, monkeypatch):
    call = {"tool_name": "Bash", "tool_input": {"command": "terraform apply"}, "cwd": "/srv/staging"}
    return Agent("claude-hook", {"session_id": tag}, capfd, monkeypatch, **call)


@pytest.fixture
def cursor(tag, capfd, monkeypatch):
    call = {"tool_name": "Shell", "tool_input": {"command": "make deploy"}, "cwd": "", "workspace_roots": ["/srv/app"]}
    return Agent("cursor-hook", {"conversation_id": tag}, capfd, monkeypatch, **call)


def keep(sendoff):
    calls = running.CallFiles()
    [id] = calls
    sendoff.link.drive(running.keep(sendoff.link, calls, id))


def ending(operation):
    return "error" if (operation["receipt"] or {}).get("failed") else operation["state"]


def test_an_approval_holds_for_its_directory_host_and_conversation_only(claude, mira, monkeypatch):
    claude.asks()
    mira.decides()
    assert claude.asks(cwd="/srv/prod") == "deny"
    assert claude.asks(session_id="another") == "deny"
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "another")
        assert claude.asks() == "deny"
    assert claude.asks() == "allow"


@pytest.mark.parametrize(
    ("change", "words"), [({"tool": "Read"}, "tool 'Read'"), ({"directory": "/"}, "directory '/'")]
)
def test_an_edit_cannot_move_the_call(claude, mira, change, words):
    claude.asks()
    mira.decides(payload=mira.operations()[0]["payload"] | change)
    assert claude.asks() == "deny"
    assert words in claude.out


def test_the_hook_fails_closed_but_needs_no_server_for_what_does_not_ask(claude, monkeypatch):
    assert claude.tell("PreToolUse", tool_input=None) == 2
    assert claude.tell("PreToolUse", "--credentials", "missing.json") == 2
    with refusing_socket() as closed:
        monkeypatch.setenv("SENDOFF_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert claude.asks("--patience", "0") == "deny"
        assert "gave no answer" in claude.out
        monkeypatch.setenv("SENDOFF_TOKEN", "")
        assert claude.asks() == "deny"
        assert "SENDOFF_TOKEN" in claude.out
        assert claude.asks("--only", "git push*") is None


@pytest.mark.parametrize(
    ("tool", "event", "fields", "expected"),
    [
        ("Bash", "PostToolUseFailure", {"error": "Exit code 1\nNo", "is_interrupt": True}, "unknown"),
        ("Bash", "PostToolUseFailure", {"error": "The shell is gone"}, "unknown"),
        ("Bash", "PostToolUse", {"tool_response": {"interrupted": True}}, "unknown"),
        ("Bash", "PostToolUse", {"tool_response": {"backgroundTaskId": "b1"}}, "sending"),
        ("Bash", "PermissionDenied", {"reason": "Blocked by a rule"}, "cancelled"),
        ("mcp__crm__add", "PostToolUseFailure", {"error": "No such customer"}, "error"),
        ("mcp__crm__add", "PostToolUseFailure", {"error": "Request timed out"}, "unknown"),
    ],
)
def test_only_an_ending_that_was_seen_is_recorded_as_known(claude, mira, server, tool, event, fields, expected):
    operation = claude.runs(mira, tool_name=tool)
    claude.tell(event, tool_name=tool, **fields)
    assert ending(server.get(operation)) == expected


def test_a_call_that_was_denied_afterwards_never_ran_and_may_ask_again(claude, mira, server):
    operation = claude.runs(mira)
    denial = "Permission to use Bash with command terraform apply has been denied."
    claude.tell("PostToolBatch", tool_calls=[{"tool_use_id": claude.id, "tool_response": denial}])
    assert server.get(operation)["state"] == "cancelled"
    assert claude.runs(mira)["id"] != operation["id"]


def test_a_tool_that_is_no_command_is_not_repeated(claude, mira):
    claude.runs(mira, tool_name="mcp__mail__send")
    claude.tell("PostToolUse", tool_name="mcp__mail__send", tool_response="Sent")
    assert claude.asks(tool_name="mcp__mail__send") == "deny"
    assert "Do not repeat it" in claude.out


@pytest.mark.parametrize(("last_line", "expected"), [("[exited with code 0]", "sent"), ("[killed]", "error")])
def test_a_background_command_ends_as_its_output_says(claude, mira, server, sendoff, home, last_line, expected):
    operation = claude.runs(mira)
    (home / "output").write_text(f"Applying\n\n{last_line}\n")
    claude.tell("PostToolUse", tool_response={"backgroundTaskId": "b1", "backgroundOutputPath": str(home / "output")})
    keep(sendoff)
    assert ending(server.get(operation)) == expected


def test_a_call_whose_agent_has_died_is_unknown(claude, mira, server, sendoff, monkeypatch):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as agent:
        monkeypatch.setenv("CLAUDE_PID", str(agent.pid))
    operation = claude.runs(mira)
    keep(sendoff)
    assert server.get(operation)["state"] == "unknown"


def test_an_ending_that_could_not_be_reported_is_reported_later(claude, mira, server, sendoff, monkeypatch):
    operation = claude.runs(mira)
    with refusing_socket() as closed, monkeypatch.context() as outage:
        outage.setenv("SENDOFF_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        claude.tell("PostToolUseFailure", "--patience", "0", error="Exit code 2\nÉchec \ud800")
    keep(sendoff)
    assert "status 2" in server.get(operation)["message"]


def test_a_whole_file_is_proposed_with_what_it_replaces(claude, mira, home):
    (home / "a.txt").write_text("old\n")
    claude.asks(tool_name="Write", tool_input={"file_path": "a.txt", "content": "new\n"}, cwd=str(home))
    assert mira.operations()[0]["payload"]["replaces"] == "old\n"


@pytest.mark.parametrize(
    ("event", "fields", "expected"),
    [
        ("postToolUse", {"tool_output": '{"exitCode":0,"stdout":"ok"}'}, "sent"),
        ("postToolUse", {"tool_output": '{"exitCode":2,"output":"No rule"}'}, "error"),
        ("postToolUse", {"tool_output": "{}"}, "unknown"),
        ("postToolUseFailure", {"failure_type": "error", "error_message": "No rule"}, "error"),
        ("postToolUseFailure", {"failure_type": "timeout", "error_message": "Timed out"}, "unknown"),
        ("postToolUseFailure", {"failure_type": "permission_denied", "error_message": "No"}, "cancelled"),
    ],
)
def test_cursors_endings(cursor, mira, server, event, fields, expected):
    operation = cursor.runs(mira)
    cursor.tell(event, **fields)
    assert ending(server.get(operation)) == expected


def test_cursor_runs_an_edit_only_when_its_model_makes_that_call(cursor, mira):
    cursor.asks()
    assert mira.decides(arguments={"command": "make check"})["payload"]["directory"] == "/srv/app"
    assert cursor.asks() == "deny"
    assert "make check" in cursor.out
    assert cursor.asks(tool_input={"command": "make check"}) == "allow"


# The installer

OWN_HOOK = {"type": "command", "command": "lint.sh"}
BY_HAND = {"type": "command", "command": "sendoff-client claude-hook --only 'make deploy*' --repeats"}


@pytest.fixture
def install_hook(home, capfd, monkeypatch):
    def run(*arguments, version="2.1.295 (Claude Code)", typed=None):
        (home / "claude").write_text(f"#!/bin/sh\necho '{version}'\n")
        (home / "claude").chmod(0o755)
        monkeypatch.setattr(sys, "stdin", StringIO(typed))
        sys.stdin.isatty = lambda: typed is not None
        code = main(["install-hook", "--program", str(home / "claude"), *arguments])
        run.said = capfd.readouterr().err
        return code

    return run


def test_installing_keeps_the_users_settings_and_can_be_undone(install_hook, home, server):
    path = home / ".claude/settings.json"
    path.parent.mkdir()

    def settings(*hooks):
        return {"model": "ünï", "hooks": {"PreToolUse": [{"matcher": "Bash|mcp__crm__.*", "hooks": list(hooks)}]}}

    path.write_text(json.dumps(settings(OWN_HOOK, BY_HAND)))
    assert install_hook("claude") == 0
    installed = path.read_text()
    users, ours = json.loads(installed)["hooks"]["PreToolUse"]
    [credentials] = home.glob(".config/sendoff-client/*")
    assert users["hooks"] == [OWN_HOOK]
    assert ours["matcher"] == "Bash|mcp__crm__.*|Monitor|PowerShell"
    assert ours["hooks"][0]["onFailure"] == "block"
    assert "--repeats --channel tools --only 'make deploy*' --timeout 3500" in ours["hooks"][0]["command"]
    assert server.agent not in installed
    assert credentials.stat().st_mode & 0o077 == 0

    assert install_hook("claude") == 0
    assert path.read_text() == installed
    assert install_hook("claude", "--remove") == 0
    assert json.loads(path.read_text()) == settings(OWN_HOOK)
    assert not credentials.exists()


def test_the_installer_offers_a_list_and_leaves_no_test_waiting(install_hook, home, sendoff):
    assert install_hook("cursor", "--project", typed="\n") == 0
    [hook] = json.loads((home / ".cursor/hooks.json").read_text())["hooks"]["preToolUse"]
    assert hook["failClosed"] is True
    assert hook["command"].count("--only") == len(patterns.SUGGESTED)
    assert "guards against mistakes" in install_hook.said
    assert sendoff.list(limit=1)[0].state == "cancelled"


@pytest.mark.parametrize(
    ("text", "options", "version", "words"),
    [
        ("{}", [], "2.1.294 (Claude Code)", "Update it to 2.1.295"),
        ("{}", [], "2.0.999", "Update it to 2.1.295"),
        ("{}", [], "Hello", "names no version"),
        ("{}", ["--program", "./absent"], "", "cannot ask Claude Code"),
        ("{}", ["--channel", "mail"], "3.0.0", "one of: tools"),
        ("{ // mine", [], "3.0.0", "cannot be read as JSON"),
        ('{"hooks": []}', [], "3.0.0", "must give a list"),
        ('{"disableAllHooks": true}', [], "3.0.0", "disableAllHooks"),
    ],
)
def test_a_hook_that_would_not_hold_is_not_installed(install_hook, home, text, options, version, words):
    path = home / ".claude/settings.json"
    path.parent.mkdir()
    path.write_text(text)
    assert install_hook("claude", *options, version=version) == 1
    assert words in install_hook.said
    assert path.read_text() == text
