"""What follows for other nodes when one that had ended ends differently: after a retry, or a provider's late report.

A condition is not decided again, and a loop keeps its list, since sends may have left on the strength of them.
"""

from adapters import exact
from ledger.models import Operation
from workflows import runs
from workflows.engine.progress import Progress
from workflows.engine.turns import NO_OUTPUT, Ending, Turn
from workflows.language.graph import Node
from workflows.models import ONCE, Result

State = Result.State
Visits = list[tuple[Node, int]]  # the nodes and items to look at next


def changes_output(turn: Turn, ending: Ending) -> bool:
    if ending.output is NO_OUTPUT or ending.state == State.WAITING:
        return False
    notes_before, notes_now = ([line for line, _ in gaps] for gaps in (turn.result.gaps, ending.gaps))
    return notes_before != notes_now or turn.result.output != exact.dumps(ending.output).decode()


def outdate_users(turn: Turn) -> Visits:
    """What was made from its old output is made again, and a proposal that still waits is revised."""
    progress, visits = turn.progress, []
    for node in progress.graph.users[turn.node]:
        if node.type == "condition" or not _leads_to_an_unsent_send(progress, node):
            continue
        for item in progress.items_of(node, turn.result.item):
            result = progress.result(node, item)
            if result is None or result.items:
                continue
            if node.type == "send" and not result.settled:
                result.outdated = True
                progress.touch(result)
            elif node.type != "send" and result.has_output:
                visits += _make_again(progress, node, result)
    return visits


def _make_again(progress: Progress, node: Node, result: Result) -> Visits:
    result.outdated = True
    progress.reopen(result)
    if node.loop and (loop := progress.result(node.loop, ONCE)) and loop.settled:
        loop.outdated = True
        progress.reopen(loop)
    return [(node, result.item)]


def _leads_to_an_unsent_send(progress: Progress, start: Node) -> bool:
    sends = [node for node in (start, *(start.loop or start).descendants()) if node.type == "send"]
    results = (progress.result(node, item) for node in sends for item in progress.items_of(node) or [ONCE])
    return any(result is None or not result.settled for result in results)


def stop_descendants(turn: Turn) -> Visits:
    """They may have begun while the send looked like a success."""
    progress, visits = turn.progress, []
    for node in turn.node.descendants():
        for item in progress.items_of(node, turn.result.item):
            result = progress.result(node, item) or progress.begin(node, item)
            if result.settled:
                continue
            if result.operation_id:
                runs.withdraw(progress.run, Operation.objects.get(id=result.operation_id))
            else:
                result.state, result.due_at = State.STOPPED, None
                progress.touch(result)
                visits += [(child, item) for child in node.children]
    return visits
