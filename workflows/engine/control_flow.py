"""The nodes that call nothing: trigger, condition and loop."""

from typing import Any
from zoneinfo import ZoneInfo

from adapters import exact
from workflows.engine.node_tasks import Gap, NodeTask, NodeUpdate, distinct
from workflows.language import conditions, filling
from workflows.language.format import MAX_ITEMS
from workflows.language.references import Absent, BadValue, as_json, described
from workflows.models import NodeState


def trigger(task: NodeTask) -> NodeUpdate:
    run = task.progress.run
    local = run.due_at.astimezone(ZoneInfo(task.node.config.timezone or "UTC"))
    moment = {"date": local.date().isoformat(), "time": local.isoformat(timespec="seconds")}
    return NodeUpdate(NodeState.DONE, output=moment | exact.loads(run.input))


def condition(task: NodeTask) -> NodeUpdate:
    config = task.node.config
    left, right = (filling.value(side, task.resolve) for side in (config.left, config.right))
    try:
        return NodeUpdate(NodeState.DONE, output=conditions.holds(config.operator, left, right), gaps=task.gaps())
    except ValueError as problem:
        raise BadValue(f"The condition {problem}") from None


def loop(task: NodeTask) -> NodeUpdate | None:
    """While its items run, its output is the list of them; at the end each gets its output or its error."""
    count = task.result.items
    if not count:
        return _open(task)
    # From the far end, where an unsettled one is soonest found.
    results = (task.progress.result(node, item) for node in task.node.body[::-1] for item in reversed(range(count)))
    if not all(result and result.settled for result in results):
        return None
    entries, gaps = [], task.gaps()
    for item, entry in enumerate(task.progress.value(task.result)):
        outcome, item_gaps = _outcome(task, item)
        entries.append({"item": entry["item"]} | outcome)
        gaps += item_gaps
    missed = sum("error" in entry for entry in entries)
    if not missed:
        return NodeUpdate(NodeState.DONE, output=entries, gaps=distinct(gaps))
    line = f"{missed} of {count} items of {task.node.name} could not be completed."
    if missed == count:  # what follows must not pass nothing off as a result
        return NodeUpdate(NodeState.STOPPED, line, entries, task.gaps())
    return NodeUpdate(NodeState.DONE, line, entries, distinct([*gaps, [line, line]]))


def _open(task: NodeTask) -> NodeUpdate:
    items = filling.value(task.node.templates["items"], task.resolve)
    if isinstance(items, Absent):
        return NodeUpdate(NodeState.UNAVAILABLE, items.warning, as_json(items), task.gaps())
    if not isinstance(items, list):
        raise BadValue(f"items must be a list, but is {described(items)}")
    items = items[: task.node.config.first]
    if len(items) > MAX_ITEMS:
        raise BadValue(f"items is a list of {len(items):,}, and the limit is {MAX_ITEMS}; set first to take only some")
    task.result.items = len(items)
    return NodeUpdate(
        NodeState.WAITING if items else NodeState.DONE, "", [{"item": item} for item in items], task.gaps()
    )


def _outcome(loop: NodeTask, item: int) -> tuple[dict[str, Any], list[Gap]]:
    for task in loop.of(loop.node.body, item):
        if task.result.halts:
            return {"error": f"{task.node.name} {task.result.state}."}, []
    ends = [task for task in loop.of(loop.node.last_nodes, item) if task.result.has_output]
    output: Any = {task.node.id: loop.progress.value(task.result) for task in ends}
    if len(loop.node.last_nodes) == 1:
        output = next(iter(output.values()), None)
    return {"output": output}, [gap for task in ends for gap in task.result.gaps]
