"""The nodes that call nothing: trigger, condition and loop."""

from typing import Any
from zoneinfo import ZoneInfo

from adapters import exact
from workflows.engine.turns import Ending, Gap, Turn, distinct
from workflows.language import conditions, filling
from workflows.language.format import MAX_ITEMS
from workflows.language.references import Absent, Unfit, described
from workflows.models import Result

State = Result.State


def trigger(turn: Turn) -> Ending:
    run = turn.progress.run
    local = run.due_at.astimezone(ZoneInfo(turn.node.config.timezone or "UTC"))
    moment = {"date": local.date().isoformat(), "time": local.isoformat(timespec="seconds")}
    return Ending(State.DONE, output=moment | exact.loads(run.input))


def condition(turn: Turn) -> Ending:
    config = turn.node.config
    left, right = (filling.value(side, turn.resolve) for side in (config.left, config.right))
    try:
        return Ending(State.DONE, output=conditions.holds(config.operator, left, right), gaps=turn.gaps())
    except ValueError as problem:
        raise Unfit(f"The condition {problem}") from None


def loop(turn: Turn) -> Ending | None:
    """While its items run, its output is the list of them; at the end each gets its output or its error."""
    if not turn.result.items:
        return _open(turn)
    count = turn.result.items
    for node in reversed(turn.node.body):  # from the far end, where an unsettled one is soonest found
        if not all((r := turn.progress.result(node, item)) and r.settled for item in reversed(range(count))):
            return None
    entries, gaps = list[dict[str, Any]](), turn.gaps()
    for item, entry in enumerate(turn.progress.value(turn.result)):
        outcome, item_gaps = _outcome(turn, item)
        entries.append({"item": entry["item"]} | outcome)
        gaps += item_gaps
    if not (missed := sum("error" in entry for entry in entries)):
        return Ending(State.DONE, output=entries, gaps=distinct(gaps))
    line = f"{missed} of {count} items of {turn.node.name} could not be completed."
    if missed == count:  # what follows must not pass nothing off as a result
        return Ending(State.STOPPED, line, entries, turn.gaps())
    return Ending(State.DONE, line, entries, distinct([*gaps, [line, line]]))


def _open(turn: Turn) -> Ending:
    items = filling.value(turn.node.templates["items"], turn.resolve)
    if isinstance(items, Absent):
        return Ending(State.UNAVAILABLE, items.warning, items.as_json(), turn.gaps())
    if not isinstance(items, list):
        raise Unfit(f"items must be a list, but is {described(items)}")
    if len(items := items[: turn.node.config.first]) > MAX_ITEMS:
        raise Unfit(f"items is a list of {len(items):,}, and the limit is {MAX_ITEMS}; set first to take only some")
    turn.result.items = len(items)
    return Ending(State.WAITING if items else State.DONE, "", [{"item": item} for item in items], turn.gaps())


def _outcome(loop: Turn, item: int) -> tuple[dict[str, Any], list[Gap]]:
    turns = [turn for node in loop.node.body if (turn := loop.of(node, item))]
    if halted := next((turn for turn in turns if turn.result.halts), None):
        return {"error": f"{halted.node.name} {halted.result.state}."}, []
    ends = [turn for turn in turns if not turn.node.outgoing and turn.result.has_output]
    outputs = {turn.node.id: loop.progress.value(turn.result) for turn in ends}
    single = sum(not node.outgoing for node in loop.node.body) == 1
    output = next(iter(outputs.values()), None) if single else outputs
    return {"output": output}, [gap for turn in ends for gap in turn.result.gaps]
