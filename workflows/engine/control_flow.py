"""The nodes that call nothing: trigger, condition and loop."""

from typing import Any
from zoneinfo import ZoneInfo

from adapters import exact
from workflows.engine.node_tasks import Gap, NodeTask, NodeUpdate, distinct
from workflows.language import conditions, filling
from workflows.language.format import MAX_ITEMS
from workflows.language.references import Absent, BadValue, described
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
    if not task.result.items:
        return _open(task)
    count = task.result.items
    for node in reversed(task.node.body):  # from the far end, where an unsettled one is soonest found
        if not all((r := task.progress.result(node, item)) and r.settled for item in reversed(range(count))):
            return None
    entries, gaps = list[dict[str, Any]](), task.gaps()
    for item, entry in enumerate(task.progress.value(task.result)):
        outcome, item_gaps = _outcome(task, item)
        entries.append({"item": entry["item"]} | outcome)
        gaps += item_gaps
    if not (missed := sum("error" in entry for entry in entries)):
        return NodeUpdate(NodeState.DONE, output=entries, gaps=distinct(gaps))
    line = f"{missed} of {count} items of {task.node.name} could not be completed."
    if missed == count:  # what follows must not pass nothing off as a result
        return NodeUpdate(NodeState.STOPPED, line, entries, task.gaps())
    return NodeUpdate(NodeState.DONE, line, entries, distinct([*gaps, [line, line]]))


def _open(task: NodeTask) -> NodeUpdate:
    items = filling.value(task.node.templates["items"], task.resolve)
    if isinstance(items, Absent):
        return NodeUpdate(NodeState.UNAVAILABLE, items.warning, items.as_json(), task.gaps())
    if not isinstance(items, list):
        raise BadValue(f"items must be a list, but is {described(items)}")
    if len(items := items[: task.node.config.first]) > MAX_ITEMS:
        raise BadValue(f"items is a list of {len(items):,}, and the limit is {MAX_ITEMS}; set first to take only some")
    task.result.items = len(items)
    return NodeUpdate(
        NodeState.WAITING if items else NodeState.DONE, "", [{"item": item} for item in items], task.gaps()
    )


def _outcome(loop: NodeTask, item: int) -> tuple[dict[str, Any], list[Gap]]:
    tasks = [task for node in loop.node.body if (task := loop.of(node, item))]
    if halted := next((task for task in tasks if task.result.halts), None):
        return {"error": f"{halted.node.name} {halted.result.state}."}, []
    ends = [task for task in tasks if not task.node.outgoing and task.result.has_output]
    outputs = {task.node.id: loop.progress.value(task.result) for task in ends}
    single = sum(not node.outgoing for node in loop.node.body) == 1
    output = next(iter(outputs.values()), None) if single else outputs
    return {"output": output}, [gap for task in ends for gap in task.result.gaps]
