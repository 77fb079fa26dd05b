"""What a `send` node proposes: its payload, the line about missing sources, and the material behind it."""

import html
from collections import defaultdict
from typing import Any

from adapters import exact
from adapters.base import Adapter
from approvals.explanations import POSSIBLY_SENT
from content import intake, masking
from content.html import markup
from workflows.engine.edits import MAX_CORRECTIONS, Correction, Edit, value_at
from workflows.engine.node_tasks import NodeTask
from workflows.language import escaping, filling
from workflows.language.references import Absent, BadValue, spelled, strings_in
from workflows.models import ONCE

MAX_SOURCES = 100
MAX_SOURCE_TEXT = 2_000_000  # characters, for all of them together
NOT_STATED = "This payload has no text in which to say that data is missing, so its recipient is not told."


def payload_and_warnings(task: NodeTask, adapter: Adapter[Any, Any]) -> tuple[dict[str, Any], list[str]]:
    """Raises `intake.Invalid`."""
    attempt = filling.Filling(task.resolve, adapter)
    payload = attempt.payload(task.node.config.payload)
    if attempt.faults:
        raise intake.Invalid(intake.fault(("payload", *at), message) for at, message in attempt.faults)
    payload = exact.loads(exact.dumps(payload).decode())  # a copy: parts of it are other nodes' outputs
    warnings = follow_other_sends(task, payload)
    if task.progress.spans_a_restore:
        warnings.insert(0, POSSIBLY_SENT)
    gaps = task.gaps()
    note = " ".join(dict.fromkeys(line for line, _ in gaps if line))
    if note:
        noted = _with_note(payload, task.node.config.payload, adapter, f"Note: {note}")
        if not noted:
            warnings.append(NOT_STATED)
        payload |= noted
    return payload, within_limits([*warnings, *(warning for _, warning in gaps)])


def within_limits(warnings: list[str]) -> list[str]:
    return [warning[:2000] for warning in dict.fromkeys(warnings)][:50]


def _with_note(
    payload: dict[str, Any], template: dict[str, Any], adapter: Adapter[Any, Any], note: str
) -> dict[str, Any]:
    """The fields that can take the note, with it added."""
    noted: dict[str, Any] = {}
    for name in adapter.form_layout.multiline:
        text = payload.get(name)
        if not text or not isinstance(text, str):
            continue
        syntax = filling.syntax_of(name, template)
        if syntax in (escaping.prose, escaping.markdown):
            ending = "\n" if text.endswith("\n") else ""
            noted[name] = f"{text.rstrip()}\n\n{note}{ending}"
        elif syntax is escaping.markup:
            noted[name] = markup.appended(text, f"<p>{html.escape(note)}</p>")
    body = payload.get("json")
    if isinstance(body, dict) and isinstance(body.get("text"), str):  # as chat webhooks take it
        noted["json"] = body | {"text": f"{body['text'].rstrip()}\n\n{note}"}
    return noted


def sources(task: NodeTask) -> list[dict[str, str]]:
    """Only the values that went into the payload or its prompts: the rest of a read is not the reviewer's to see."""
    if not task.node.config.attach_sources:
        return []
    texts = {name: "\n\n".join(parts) for name, parts in list(_material(task).items())[:MAX_SOURCES]}
    share = MAX_SOURCE_TEXT // max(len(texts), 1)
    texts |= {name: f"{text[:share]}\n(cut off)" for name, text in texts.items() if len(text) > share}
    return [{"name": name, "text": text} for name, text in texts.items()]


def _material(start: NodeTask) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    waiting, seen = [start], {str(start.result)}

    def trace(task: NodeTask) -> None:
        if task.node.type in ("read", "ai") and task.result.has_output and str(task.result) not in seen:
            seen.add(str(task.result))
            waiting.append(task)

    def keep(task: NodeTask, value: Any) -> None:
        if not isinstance(value, Absent):
            found[task.node.name][spelled(masking.mask_value(value))] = None

    while waiting:
        task = waiting.pop()
        if task.node.type == "read":  # the end of a loop, which passes on its whole output
            keep(task, task.output())
            continue
        for reference in task.node.references:
            try:
                origin, value = task.origin(reference), task.resolve(reference)
            except BadValue:
                continue
            is_its_loop = origin.node is task.node.loop
            if origin.node.type in ("read", "trigger") or (is_its_loop and not origin.writers()):
                keep(origin, value)
            elif not is_its_loop:
                for each in (origin, *origin.of_last_nodes()):
                    trace(each)
    return found


def _edited_sends(task: NodeTask) -> list[tuple[NodeTask, list[Edit]]]:
    """In a loop, what was edited for one item is no concern of another."""
    found = []
    for result, edits in task.progress.hand_edits:
        node = task.progress.graph.nodes[result.node]
        other_item = node.loop is task.node.loop and result.item not in (ONCE, task.result.item)
        if node is not task.node and not other_item:
            found.append((NodeTask(task.progress, node, result), edits))
    return found


def edits_mark(task: NodeTask) -> int:
    """Changes whenever another send is edited."""
    return sum(edits[-1].version for _, edits in _edited_sends(task))


def follow_other_sends(task: NodeTask, payload: dict[str, Any]) -> list[str]:
    """Correct the figures of a model's text that were corrected in another send. Returns the warnings.

    Other edits are only pointed out: words that were added for one recipient may not be meant for the next.
    """
    warnings = []
    for other, edits in _edited_sends(task):
        shared = {str(writer.result) for writer in task.writers()} & {str(w.result) for w in other.writers()}
        places = [path for path, _ in strings_in(payload) if shared and task.is_written_by_a_model(path)]
        name, made = other.node.name, [(edit, correction) for edit in edits for correction in edit.corrections]
        if len(made) > MAX_CORRECTIONS:
            warnings.append(f'"{name}" was edited by hand in many places, and this was not.')
            continue
        for edit, correction in made:
            if correction.is_of_a_figure and edit.may_quote(correction):
                warnings += _correct_figure(correction, payload, places, name)
            elif any(correction.is_due_in(value_at(payload, path)) for path in places):
                warnings.append(f'The same text was edited by hand in "{name}", but not here.')
    return warnings


def _correct_figure(correction: Correction, payload: dict[str, Any], places: list[intake.Path], name: str) -> list[str]:
    done = f'In "{name}", a reviewer corrected “{correction.old.strip()}” to “{correction.new.strip()}”.'
    warnings = []
    for path in places:
        text = value_at(payload, path)
        corrected = correction.applied_to(text)
        if corrected != text:
            value_at(payload, path[:-1])[path[-1]] = corrected
            warnings = [f"{done} The same correction has been made here."]
    texts = [text for _, text in strings_in(payload)] + [spelled(payload.get("json", ""))]
    if any(map(correction.leaves_a_figure_in, texts)):
        warnings = [f"{done} The old figure still appears here."]
    return warnings
