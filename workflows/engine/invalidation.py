"""What follows for other nodes when one that had ended ends differently: after a retry, or a provider's late report.

A condition is not decided again, and a loop keeps its list, since sends may have left on the strength of them.
"""

from adapters import exact
from ledger.models import Operation
from workflows.engine import runs
from workflows.engine.node_tasks import NO_OUTPUT, NodeTask, NodeUpdate
from workflows.engine.progress import Progress
from workflows.language.graph import Node
from workflows.models import ONCE, NodeState


def changes_output(task: NodeTask, update: NodeUpdate) -> bool:
    if update.output is NO_OUTPUT or update.state == NodeState.WAITING:
        return False
    notes_before, notes_now = ([line for line, _ in gaps] for gaps in (task.result.gaps, update.gaps))
    return notes_before != notes_now or task.result.output != exact.dumps(update.output).decode()


def outdate_users(task: NodeTask) -> None:
    """What was made from its old output is made again, and a proposal that still waits is revised."""
    progress = task.progress
    for node in progress.graph.users[task.node]:
        if node.type == "condition" or not _leads_to_an_unsent_send(progress, node):
            continue
        for item in progress.items_of(node, task.result.item):
            result = progress.result(node, item)
            if result is None or result.items:
                continue
            if node.type == "send" and not result.settled:
                result.outdated = True
                progress.touch(result)
            elif node.type != "send" and result.has_output:
                progress.reopen(result, outdated=True)
                loop = node.loop and progress.result(node.loop, ONCE)
                if loop and loop.settled:
                    progress.reopen(loop, outdated=True)


def _leads_to_an_unsent_send(progress: Progress, start: Node) -> bool:
    sends = [node for node in (start, *(start.loop or start).descendants()) if node.type == "send"]
    results = (progress.result(node, item) for node in sends for item in progress.items_of(node) or [ONCE])
    return any(result is None or not result.settled for result in results)


def stop_descendants(task: NodeTask) -> None:
    """They may have begun while the send looked like a success."""
    progress = task.progress
    for node in task.node.descendants():
        for item in progress.items_of(node, task.result.item):
            result = progress.result(node, item) or progress.begin(node, item)
            if result.settled:
                continue
            if result.operation_id:
                runs.withdraw(progress.run, Operation.objects.get(id=result.operation_id))
            else:
                result.state, result.due_at = NodeState.STOPPED, None
                progress.touch(result)
                progress.to_revisit += [(child, item) for child in node.children]
