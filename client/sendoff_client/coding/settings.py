"""The settings files of Claude Code and Cursor. Whatever else they hold is kept."""

import json
import os
import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from sendoff_client.errors import SendoffError

Entry = dict[str, Any]


class Installed(NamedTuple):
    command: str
    matcher: str


class Settings(ABC):
    agent: ClassVar[str]
    subcommand: ClassVar[str]
    deciding_event: ClassVar[str]
    command_tools: ClassVar[list[str]]  # as parts of a matcher
    edit_tools: ClassVar[list[str]]

    def __init__(self, *, project: bool) -> None:
        self.project = project
        self.path = self.locate()

    @abstractmethod
    def locate(self) -> Path: ...

    @abstractmethod
    def add(self, document: dict[str, Any], command: str, matcher: str, timeout: int) -> None: ...

    @abstractmethod
    def sample_event(self, command: str, conversation: str) -> dict[str, Any]: ...

    def read(self) -> dict[str, Any]:
        try:
            text = self.path.read_text(encoding="utf-8-sig") if self.path.exists() else ""
            document = json.loads(text.strip() or "{}")
        except (OSError, ValueError) as error:
            raise SendoffError(f"Nothing was changed: {self.path} cannot be read as JSON ({error}).") from None
        hooks = document.get("hooks", {}) if isinstance(document, dict) else None
        if not isinstance(hooks, dict) or not all(map(_is_list_of_entries, hooks.values())):
            raise SendoffError(f"Nothing was changed: in {self.path}, `hooks` must give a list for each event.")
        return document

    def installed(self) -> Installed | None:
        """The hook that decides, whether it was installed or written by hand."""
        hooks = self.read().get("hooks", {})
        for entry in hooks.get(self.deciding_event, []):
            for hook in entry.get("hooks") or [entry]:
                if self._is_ours(hook):
                    return Installed(hook["command"], str(entry.get("matcher") or "*"))
        return None

    def matcher(self, *, edits: bool) -> str:
        """Whatever tools asked before go on asking."""
        earlier = self.installed()
        tools = earlier.matcher.split("|") if earlier else []
        if tools == ["*"]:
            return "*"
        tools += [tool for tool in self.command_tools if tool not in tools]
        if edits:
            tools += [tool for tool in self.edit_tools if tool not in tools]
        return "|".join(tools)

    def replace_hook(self, command: str | None, *, matcher: str = "", timeout: int = 0) -> None:
        document = self.read()
        hooks = document.setdefault("hooks", {})
        for event, entries in list(hooks.items()):
            hooks[event] = self._without_ours(entries)
            if entries and not hooks[event]:
                del hooks[event]
        if command:
            self.add(document, command, matcher, timeout)
        write_whole(self.path, document)

    def _without_ours(self, entries: list[Entry]) -> list[Entry]:
        kept = []
        for entry in entries:
            if entry.get("hooks"):  # a group of Claude Code's
                others = self._without_ours(entry["hooks"])
                if others:
                    kept.append(entry | {"hooks": others})
            elif not self._is_ours(entry):
                kept.append(entry)
        return kept

    def _is_ours(self, hook: Entry) -> bool:
        return bool(re.search(rf"sendoff[-_]client\S* {self.subcommand}\b", str(hook.get("command"))))


class ClaudeSettings(Settings):
    agent = "Claude Code"
    subcommand = "claude-hook"
    deciding_event = "PreToolUse"
    command_tools = ["Bash", "Monitor", "PowerShell"]
    edit_tools = ["Edit", "MultiEdit", "NotebookEdit", "Write"]

    def locate(self) -> Path:
        if self.project:
            return Path.cwd() / ".claude/settings.local.json"
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").absolute() / "settings.json"

    def add(self, document: dict[str, Any], command: str, matcher: str, timeout: int) -> None:
        hook = {"type": "command", "command": command}
        before = hook | {"timeout": timeout, "onFailure": "block", "statusMessage": "Checking with Sendoff"}
        hooks = {"PreToolUse": before, "PostToolUse": hook, "PostToolUseFailure": hook, "PermissionDenied": hook}
        for event, each in hooks.items():
            document["hooks"].setdefault(event, []).append({"matcher": matcher, "hooks": [each]})

    def sample_event(self, command: str, conversation: str) -> dict[str, Any]:
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "test", "cwd": str(Path.cwd())}
        return call | {"hook_event_name": "PreToolUse", "session_id": conversation}


class CursorSettings(Settings):
    agent = "Cursor"
    subcommand = "cursor-hook"
    deciding_event = "preToolUse"
    command_tools = ["^Shell$"]
    edit_tools = ["^Write$", "^StrReplace$", "^Delete$"]

    def locate(self) -> Path:
        return (Path.cwd() if self.project else Path.home()) / ".cursor/hooks.json"

    def add(self, document: dict[str, Any], command: str, matcher: str, timeout: int) -> None:
        document.setdefault("version", 1)
        hook = {"command": command, "matcher": matcher}
        before = hook | {"timeout": timeout, "failClosed": True}
        for event, each in {"preToolUse": before, "postToolUse": hook, "postToolUseFailure": hook}.items():
            document["hooks"].setdefault(event, []).append(each)

    def sample_event(self, command: str, conversation: str) -> dict[str, Any]:
        call = {"tool_name": "Shell", "tool_input": {"command": command}, "tool_use_id": "test", "cwd": str(Path.cwd())}
        return call | {"hook_event_name": "preToolUse", "conversation_id": conversation}


AGENTS: dict[str, type[Settings]] = {"claude": ClaudeSettings, "cursor": CursorSettings}


def _is_list_of_entries(value: Any) -> bool:
    if not isinstance(value, list):
        return False
    return all(isinstance(entry, dict) and _is_list_of_entries(entry.get("hooks", [])) for entry in value)


def write_whole(path: Path, document: dict[str, Any], mode: int | None = None) -> None:
    """All or nothing. A link stays a link, and a file keeps its permissions unless `mode` is given."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode is None and path.exists():
            mode = path.stat().st_mode & 0o777
        draft.touch(mode=mode or 0o644)
        draft.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise SendoffError(f"Cannot write {path}: {error.strerror}.") from None
