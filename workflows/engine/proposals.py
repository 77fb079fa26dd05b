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
from workflows.engine.turns import Turn
from workflows.language import escaping, filling
from workflows.language.references import Absent, Unfit, spelled

MAX_SOURCES = 100
MAX_SOURCE_TEXT = 2_000_000  # characters, for all of them together
NOT_STATED = "This payload has no text in which to say that data is missing, so its recipient is not told."


def payload_and_warnings(turn: Turn, adapter: Adapter[Any, Any]) -> tuple[dict[str, Any], list[str]]:
    """Raises `intake.Invalid`."""
    attempt, gaps = filling.Filling(turn.resolve, adapter), turn.gaps()
    payload = attempt.payload(turn.node.config.payload)
    if attempt.faults:
        raise intake.Invalid(intake.fault(("payload", *at), message) for at, message in attempt.faults)
    payload = exact.loads(exact.dumps(payload).decode())  # a copy: parts of it are other nodes' outputs
    warnings = [POSSIBLY_SENT] * turn.progress.spans_a_restore
    warnings += corrections.follow_other_sends(turn, payload)
    if lines := list(dict.fromkeys(line for line, _ in gaps if line)):
        noted = _with_note(payload, turn.node.config.payload, f"Note: {' '.join(lines)}")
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


def sources(turn: Turn) -> list[dict[str, str]]:
    """Only the values that went into the payload or its prompts: the rest of a read is not the reviewer's to see."""
    if not turn.node.config.attach_sources:
        return []
    texts = {name: "\n\n".join(parts) for name, parts in list(_material(turn).items())[:MAX_SOURCES]}
    share = MAX_SOURCE_TEXT // max(len(texts), 1)
    return [{"name": name, "text": text[:share] + "\n(cut off)" * (len(text) > share)} for name, text in texts.items()]


def _material(start: Turn) -> dict[str, dict[str, None]]:
    found: dict[str, dict[str, None]] = defaultdict(dict)
    waiting, seen = [start], {str(start.result)}

    def trace(turn: Turn | None) -> None:
        if turn and turn.result.has_output and str(turn.result) not in seen:
            seen.add(str(turn.result))
            waiting.append(turn)

    def keep(turn: Turn, value: Any) -> None:
        if not isinstance(value, Absent):
            found[turn.node.name][spelled(masking.mask_value(value))] = None

    while waiting:
        turn = waiting.pop()
        if turn.node.type == "read":  # the end of a loop, which passes on its whole output
            keep(turn, turn.output())
            continue
        for reference in turn.node.references:
            try:
                origin, value = turn.origin(reference), turn.resolve(reference)
            except Unfit:
                continue
            listed = origin.node is turn.node.loop and all(each.node.type != "ai" for each in origin.inputs())
            if listed or origin.node.type in ("read", "trigger"):
                keep(origin, value)
            elif origin.node.type == "ai":
                trace(origin)
            elif origin.node.type == "loop" and origin.node is not turn.node.loop:
                ends = [node for node in origin.node.body if not node.outgoing and node.type in ("read", "ai")]
                for end, item in ((end, item) for end in ends for item in range(origin.result.items)):
                    trace(origin.of(end, item))
    return found
