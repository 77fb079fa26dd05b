"""What a request for changes leads to, on an operation that a workflow proposed."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from ledger.models import Operation
from workflows.language.graph import Node
from workflows.models import AGENT_PREFIX, ONCE, NodeState, Result, WorkflowRun


class Obstacle(StrEnum):
    NO_MODEL = "no_model"
    USED_UP = "used_up"
    MODEL_FAILED = "model_failed"
    REFUSED = "refused"  # the rewritten text could not be proposed


@dataclass(frozen=True)
class Outlook:
    run: WorkflowRun
    obstacle: str | None  # an `Obstacle`
    rewrites_left: int
    detail: str = ""  # why the model gave no text


def obstacle_to_asking(node: Node, send: Result, writers: Sequence[object]) -> Obstacle | None:
    if not writers:
        return Obstacle.NO_MODEL
    if send.rewrites >= node.config.rewrites:
        return Obstacle.USED_UP
    return None


def outlook(operation: Operation) -> Outlook | None:
    if not operation.agent.name.startswith(AGENT_PREFIX):
        return None
    send = Result.objects.filter(operation=operation).select_related("run__version").defer("run__input").first()
    if send is None:
        return None
    graph = send.run.version.graph
    node = graph.nodes[send.node]
    ids = [source.id for source in graph.inputs(node) if source.type == "ai"]
    results = send.run.results.filter(node__in=ids, item__in=[ONCE, send.item]).defer("output")
    writers = list(results.exclude(state=NodeState.SKIPPED))
    left = node.config.rewrites - send.rewrites
    if send.version_answered < operation.version:
        return Outlook(send.run, obstacle_to_asking(node, send, writers), left)
    for writer in writers:
        if writer.state == NodeState.FAILED:
            return Outlook(send.run, Obstacle.MODEL_FAILED, left, writer.detail)
    return Outlook(send.run, send.obstacle or None, left)
