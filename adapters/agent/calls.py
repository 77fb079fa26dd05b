"""The calls that have a form of their own on a page: a command, a change to a file and a confirmation.

Each reader takes only a call of exactly its shape. Any other is shown as a tool with its arguments.
"""

import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Self

from adapters import exact
from adapters.agent.payload import AgentCall
from adapters.labels import Layout
from adapters.preview import Body, Preview
from content import diff
from content.masking import Hide, mask, mask_of

CONFIRM = "Confirm: "  # starts its headline, by which a list knows a confirmation without reading the payload
LONGEST_HEADLINE = 10_000  # before masking, which needs to see a secret whole
LONGEST_QUOTED_DIFF = 200_000  # quoting takes masking, which must not hold up a submission
_LABELS = {
    **dict.fromkeys(["directory", "working_directory", "cwd"], "Started in"),
    "run_in_background": "In the background",
    "timeout": "Time-out (ms)",
    "replace_all": "Replaces every occurrence",
    "dangerouslyDisableSandbox": "Outside the sandbox",
}


@dataclass(frozen=True)
class Shown:
    headline: str
    preview: Preview


@dataclass(frozen=True)
class Diff(Body):
    """Masked before its lines get their signs, which would hide a secret of several lines from the masks."""

    old: str = ""
    new: str = ""

    @classmethod
    def of(cls, label: str, old: str, new: str, *, is_metadata: bool = False) -> Self:
        """`is_metadata` says that another body holds the new text. Otherwise every line is shown."""
        return cls(label, _unified(old, new, whole=not is_metadata), "diff", is_metadata, old=old, new=new)

    def masked(self, hide: Hide = mask_of) -> Self:
        old, new = mask(self.old, hide), mask(self.new, hide)
        if (old, new) == (self.old, self.new):
            return self
        return self.of(self.label, old, new, is_metadata=self.is_metadata)


def _unified(old: str, new: str, *, whole: bool) -> str:
    if not whole:
        return diff.unified(old, new)
    if old == new:
        return "".join(f" {line}\n" for line in new.split("\n"))
    if old and new and not old.endswith("\n") and not new.endswith("\n"):  # else each side gets a note on that
        old, new = f"{old}\n", f"{new}\n"
    # Without the line numbers, since those of a passage are not those of its file.
    return diff.unified(old, new, context=len(old) + len(new)).partition("\n")[2]


def _command(call: AgentCall) -> Shown | None:
    command = call.arguments.get("command")
    if call.tool == "exec" and isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = shlex.join(command)
    if not isinstance(command, str):
        return None
    headline = f"$ {_on_one_line(command)}"
    directory = call.directory or call.arguments.get("directory")
    if isinstance(directory, str) and directory:
        headline += f" (in {directory})"
    body = Body("Command", command, "command")
    return Shown(headline, Preview("tool", "Run this command", facts=_facts(call, shown=["command"]), bodies=[body]))


def _edit(call: AgentCall) -> Shown | None:
    edits = call.arguments.get("edits")
    if call.tool != "MultiEdit":
        edits = [{name: call.arguments.get(name) for name in ("old_string", "new_string")}]
    if not isinstance(edits, list) or not edits or not all(map(_is_edit, edits)):
        return None
    diffs = []
    for number, edit in enumerate(edits, 1):
        label = "Change" if len(edits) == 1 else f"Change {number} of {len(edits)}"
        if edit.get("replace_all"):
            label += ", at every occurrence"
        diffs.append(Diff.of(label, edit["old_string"], edit["new_string"]))
    shown = ["edits"] if call.tool == "MultiEdit" else ["old_string", "new_string"]
    return _file_change(call, "Edit", diffs, [], shown)


def _is_edit(edit: Any) -> bool:
    if not isinstance(edit, dict) or edit.keys() - {"old_string", "new_string", "replace_all"}:
        return False
    texts = isinstance(edit.get("old_string"), str) and isinstance(edit.get("new_string"), str)
    return texts and isinstance(edit.get("replace_all", False), bool)


def _write(call: AgentCall) -> Shown | None:
    content = call.arguments.get("content")
    if not isinstance(content, str):
        return None
    if not call.replaces:
        added = Diff.of("The whole file, replacing any that is there", "", content)
        return _file_change(call, "Write", [added], [], ["content"])
    changes = Diff.of("Changes to the file, as the agent read it", call.replaces, content, is_metadata=True)
    return _file_change(call, "Overwrite", [changes], [Body("The whole new file", content)], ["content"])


def _file_change(call: AgentCall, verb: str, diffs: list[Diff], bodies: list[Body], shown: list[str]) -> Shown | None:
    key = "file_path" if "file_path" in call.arguments else "path"
    path = call.arguments.get(key)
    if not isinstance(path, str):
        return None
    facts = [("File", path), *_facts(call, shown=[key, *shown])]
    if call.directory:
        path = path.removeprefix(f"{call.directory.rstrip('/')}/")
    preview = Preview("tool", "Apply this change", facts=facts, bodies=[*diffs, *bodies])
    return Shown(f"{verb} {path} {_changed_lines(diffs)}", preview)


def _changed_lines(diffs: list[Diff]) -> str:
    """How many lines come and go, and the first of each."""
    is_quoted = sum(len(each.old) + len(each.new) for each in diffs) <= LONGEST_QUOTED_DIFF
    if is_quoted:
        diffs = [each.masked() for each in diffs]
    lines = [line for each in diffs for line in each.text.split("\n")]
    removed = [line[1:].strip() for line in lines if line.startswith("-")]
    added = [line[1:].strip() for line in lines if line.startswith("+")]
    firsts = []
    for sign, side in (("−", removed), ("+", added)):
        first = next(filter(None, side), "")
        if first and is_quoted:
            firsts.append(f"{sign} {first[:60]}{'…' if len(first) > 60 else ''}")
    return f"(+{len(added)} −{len(removed)}): {' ↵ '.join(firsts)}".removesuffix(": ")


def _confirmation(call: AgentCall) -> Shown | None:
    question, details = call.arguments.get("question"), call.arguments.get("details")
    if not isinstance(question, str) or call.arguments.keys() - {"question", "details"}:
        return None
    bodies = []
    if isinstance(details, str):
        bodies.append(Body("Details", details))
    elif isinstance(details, dict | list):
        bodies.append(Body("Details", exact.pretty(details), "json", layout=Layout("details")))
    elif details is not None:
        bodies.append(Body("Details", _spelled(details)))
    facts = [("Summary", question), *call.place]
    return Shown(CONFIRM + question, Preview("confirmation", "Confirm", facts=facts, bodies=bodies))


def _facts(call: AgentCall, shown: Collection[str]) -> list[tuple[str, str]]:
    """Where it runs, and every argument that is not `shown` elsewhere. No argument can pose as another fact."""
    others = {name: value for name, value in call.arguments.items() if name not in shown}
    labelled = [(_LABELS.get(name, f"Argument {name}"), _spelled(value)) for name, value in others.items()]
    return [*call.place, *labelled, ("Tool", call.tool)]


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else exact.dumps(value).decode()


def _on_one_line(command: str) -> str:
    """Cut so that its directory still fits in a summary."""
    line = " ↵ ".join(mask(command[:LONGEST_HEADLINE]).strip().split("\n"))
    return line if len(line) <= 200 else f"{line[:200]}…"


_READERS: dict[str, Callable[[AgentCall], Shown | None]] = {
    **dict.fromkeys(["Bash", "Shell", "PowerShell", "Monitor", "exec"], _command),
    **dict.fromkeys(["Edit", "MultiEdit", "StrReplace"], _edit),
    "Write": _write,
    "confirm": _confirmation,
}


def shown(call: AgentCall) -> Shown | None:
    reader = _READERS.get(call.tool)
    if reader is None:
        return None
    return reader(call)
