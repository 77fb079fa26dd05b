"""What a `send` node proposes: its payload, the line about missing sources, and the material behind it."""

import html
import re
from collections import defaultdict
from typing import Any

from adapters import exact
from adapters.base import Adapter
from approvals.cautions import POSSIBLY_SENT
from content import intake, masking
from workflows.engine import corrections
from workflows.engine.node_tasks import NodeTask
from workflows.language import escaping, filling
from workflows.language.references import Absent, BadValue, spelled

MAX_SOURCES = 100
MAX_SOURCE_TEXT = 2_000_000  # characters, for all of them together
NOT_STATED = "This payload has no text in which to say that data is missing, so its recipient is not told."


def payload_and_warnings(task: NodeTask, adapter: Adapter[Any, Any]) -> tuple[dict[str, Any], list[str]]:
    """Raises `intake.Invalid`."""
    attempt, gaps = filling.Filling(task.resolve, adapter), task.gaps()
    payload = attempt.payload(task.node.config.payload)
    if attempt.faults:
        raise intake.Invalid(intake.fault(("payload", *at), message) for at, message in attempt.faults)
    payload = exact.loads(exact.dumps(payload).decode())  # a copy: parts of it are other nodes' outputs
    warnings = [POSSIBLY_SENT] * task.progress.spans_a_restore
    warnings += corrections.follow_other_sends(task, payload)
    if lines := list(dict.fromkeys(line for line, _ in gaps if line)):
        noted = _with_note(payload, task.node.config.payload, f"Note: {' '.join(lines)}")
        payload, warnings = noted, warnings + [NOT_STATED] * (noted == payload)
    return payload, within_limits([*warnings, *(warning for _, warning in gaps)])


def within_limits(warnings: list[str]) -> list[str]:
    return [warning[:2000] for warning in dict.fromkeys(warnings)][:50]


def _with_note(payload: dict[str, Any], template: dict[str, Any], note: str) -> dict[str, Any]:
    noted = dict(payload)
    for name in ("text", "html", "content", "body"):
        if not (text := payload.get(name)) or not isinstance(text, str):
            continue
        if (syntax := filling.syntax_of(name, template)) is escaping.prose:
            noted[name] = f"{text.rstrip()}\n\n{note}" + "\n" * text.endswith("\n")
        elif syntax is escaping.markup:
            end = closing.start() if (closing := re.search("</body|</html", text, re.IGNORECASE)) else len(text)
            noted[name] = f"{text[:end]}<p>{html.escape(note)}</p>{text[end:]}"
    if isinstance(body := payload.get("json"), dict) and isinstance(body.get("text"), str):  # as chat webhooks take it
        noted["json"] = body | {"text": f"{body['text'].rstrip()}\n\n{note}"}
    return noted


def sources(task: NodeTask) -> list[dict[str, str]]:
    """Only the values that went into the payload or its prompts: the rest of a read is not the reviewer's to see."""
    if not task.node.config.attach_sources:
        return []
    texts = {name: "\n\n".join(parts) for name, parts in list(_material(task).items())[:MAX_SOURCES]}
    share = MAX_SOURCE_TEXT // max(len(texts), 1)
    return [{"name": name, "text": text[:share] + "\n(cut off)" * (len(text) > share)} for name, text in texts.items()]


def _material(start: NodeTask) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    waiting, seen = [start], {str(start.result)}

    def trace(task: NodeTask | None) -> None:
        if task and task.result.has_output and str(task.result) not in seen:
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
            listed = origin.node is task.node.loop and all(each.node.type != "ai" for each in origin.inputs())
            if listed or origin.node.type in ("read", "trigger"):
                keep(origin, value)
            elif origin.node.type == "ai":
                trace(origin)
            elif origin.node.type == "loop" and origin.node is not task.node.loop:
                ends = [node for node in origin.node.body if not node.outgoing and node.type in ("read", "ai")]
                for end, item in ((end, item) for end in ends for item in range(origin.result.items)):
                    trace(origin.of(end, item))
    return found
