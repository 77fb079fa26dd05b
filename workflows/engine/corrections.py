"""How a hand edit of one send bears on the other sends of its run."""

from typing import Any

from content import intake
from workflows.engine.edits import MAX_CORRECTIONS, Correction, Edit, value_at
from workflows.engine.node_tasks import NodeTask
from workflows.language.references import spelled, strings_in
from workflows.models import ONCE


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
