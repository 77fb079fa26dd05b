"""The `send` node. It proposes an ordinary operation and follows it; it never delivers anything itself."""

from typing import Any

from adapters import exact
from adapters.base import Adapter
from adapters.mail.payload import as_written
from approvals import actions
from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done
from approvals.config import config
from approvals.explanations import bounced_in_part, failure_of, name_of, what_happened
from ledger.models import Operation
from ledger.states import State
from workflows.engine import edits, proposals, runs, writing
from workflows.engine.node_tasks import NodeTask, NodeUpdate
from workflows.engine.rewrites import Obstacle, obstacle_to_asking
from workflows.language.references import BadValue
from workflows.models import ONCE, NodeState


def send(task: NodeTask) -> NodeUpdate | None:
    result, run = task.result, task.progress.run
    key = f"{run.name}/{result}"
    # Before a revision it is read again, since a reviewer may have decided while the model was writing.
    known = None
    if result.operation_id and not _is_behind(task):
        known = task.progress.operations.get(result.operation_id)
    # A job that died may have proposed it without recording that.
    operation = known or Operation.objects.filter(agent=run.workflow.agent, key=key).first()
    try:
        if operation is None:
            return _propose(task, key)
        result.operation_id = operation.id
        return _follow(task, operation)
    except Refusal as refusal:
        policy, wait = config().channels[task.node.config.channel].retry, refusal.retry_after
        # With an operation, a reviewer was quicker or the channel is busy, and the operation's own expiry is the limit.
        if operation or (wait is not None and task.may_wait(policy, 0, wait)):
            return NodeUpdate(NodeState.WAITING, refusal.message, wait=wait or 1)
        if refusal.code == "twin" and refusal.operation:
            twin = f"operation {refusal.operation.id}, which is {refusal.operation.state}"
            raise BadValue(f"It was not proposed: {twin}, has the same content") from None
        raise BadValue("; ".join(map(str, refusal.faults)) or refusal.message) from None


def _adapter(task: NodeTask) -> Adapter[Any, Any]:
    channel, agent = config().routes.get(task.node.config.channel), task.progress.run.workflow.agent
    if channel is None or not channel.adapter.is_delivered_by_sendoff:
        raise BadValue(f"Sendoff no longer delivers on a channel named {task.node.config.channel}")
    if not agent.is_active:
        raise BadValue(f"The workflow's agent, {agent.name}, has been deactivated")
    return channel.adapter


def _comments(task: NodeTask) -> int:
    return sum(len(writer.result.comments) for writer in task.writers())


def _is_behind(task: NodeTask) -> bool:
    """Whether something that its proposal was made from has changed since."""
    result = task.result
    return result.outdated or result.comments_seen != _comments(task) or result.edits_seen != proposals.edits_mark(task)


def _catch_up(task: NodeTask) -> None:
    task.result.outdated = False
    task.result.comments_seen = _comments(task)
    task.result.edits_seen = proposals.edits_mark(task)


def _send_before(task: NodeTask) -> str | None:
    """As its `after`, that one's late failure stops this at the gate, however quick its reviewer is."""
    for before in reversed(task.of(task.node.ancestors(), task.result.item)):
        result = before.result
        if result.operation_id and result.state == NodeState.DONE and before.node.loop in (None, task.node.loop):
            return str(result.operation_id)
    return None


def _propose(task: NodeTask, key: str) -> NodeUpdate:
    node, run, item = task.node, task.progress.run, task.result.item
    task.require_a_source()
    payload, warnings = proposals.payload_and_warnings(task, _adapter(task))
    reason = f'"{node.name}" in run {run.id} of the workflow {run.workflow}'
    if item != ONCE:
        reason += f", for item {item + 1}"
    body = {
        "channel": node.config.channel,
        "payload": payload,
        "key": key,
        "run": run.name,
        "reason": f"{reason}.",
        "requested_by": name_of(run.started_by) if run.started_by.startswith("person:") else "",
        "warnings": warnings,
        "sources": proposals.sources(task),
        "expires_in": node.config.expires_in,
        "after": _send_before(task),
    }
    _catch_up(task)
    task.progress.touch(task.result)
    task.progress.save()  # what the payload was made from must outlive a crash, and a cancelled run must stop here
    operation = actions.submit(runs.agent_caller(run), body).operation
    task.result.operation_id = operation.id
    return _follow(task, operation) or NodeUpdate(NodeState.WAITING)


def _follow(task: NodeTask, operation: Operation) -> NodeUpdate | None:
    """A failed or unknown send is not final: an admin may yet settle it, so it holds what depends on it."""
    result = task.result
    if operation.failed_after_sending:
        detail = f"The provider took it, and then reported a failure. {what_happened(operation)}"
        if bounced_in_part(operation) or operation.ran_with_error:
            detail = f"{failure_of(operation)} {what_happened(operation)}"
        return NodeUpdate(NodeState.FAILED, detail)
    if operation.state == State.SENT:
        _give_up_failed_rewrites(task)
        receipt = operation.receipt or {}
        output = {"id": str(operation.id), "remote_id": receipt.get("remote_id", "")}
        return NodeUpdate(NodeState.DONE, output=output, gaps=task.gaps())
    if operation.final:
        return NodeUpdate(NodeState.STOPPED, f"Its operation ended as {operation.state}.")
    unanswered = operation.state == State.CHANGES_REQUESTED and result.version_answered < operation.version
    if unanswered and task.inputs_are_settled():  # a rewrite that is under way would not see this comment
        result.version_answered = operation.version
        return _ask_for_a_rewrite(task, operation)
    if _needs_revising(task, operation):
        return _revise(task, operation)
    if result.obstacle and operation.edited and operation.state != State.CHANGES_REQUESTED:  # as was asked
        result.obstacle = ""
    elif result.state == NodeState.WAITING and not result.due_at:
        return None
    return NodeUpdate(NodeState.WAITING)


def _give_up_failed_rewrites(task: NodeTask) -> None:
    """A person has done without the rewrite, so what follows goes on from the model's last text."""
    for result in (writer.result for writer in task.writers()):
        if result.state == NodeState.FAILED and result.output:
            result.state, result.detail = NodeState.DONE, f"It could not be written again. {result.detail}"
            task.progress.touch(result)


def _ask_for_a_rewrite(task: NodeTask, operation: Operation) -> NodeUpdate:
    # In a loop, a comment on one item leaves the text that all items share alone, if the item has its own.
    writers = [writer for writer in task.writers() if writer.node.loop] or task.writers()
    if obstacle := obstacle_to_asking(task.node, task.result, writers):
        return _left_to_a_person(task, obstacle)
    task.result.rewrites += 1
    task.result.obstacle = ""
    proposed = operation.versions.filter(by_agent=True).only("number").latest("number").number
    since = [edit for edit in edits.hand_edits(operation.id) if edit.version > proposed]
    comment = writing.with_hand_edits(
        operation.comment or "(The reviewer gave no details.)",
        [edit for edit in since if task.is_written_by_a_model(edit.path)],
    )
    for result in (writer.result for writer in writers):
        result.comments = [*result.comments, comment]
        task.progress.reopen(result)
    return NodeUpdate(NodeState.WAITING)


def _left_to_a_person(task: NodeTask, obstacle: Obstacle) -> NodeUpdate:
    why = {
        Obstacle.NO_MODEL: "changes were requested, but its payload refers to no ai node",
        Obstacle.USED_UP: f"changes were requested, but its limit of {task.node.config.rewrites} rewrites is used up",
        Obstacle.REFUSED: "the new version could not be proposed",
    }[obstacle]
    task.result.obstacle = obstacle
    task.progress.hand_over(f'on "{task.node.name}", {why}.')
    return NodeUpdate(NodeState.WAITING, f"{why[0].upper()}{why[1:]}. Edit the operation by hand, or cancel the run.")


def _needs_revising(task: NodeTask, operation: Operation) -> bool:
    """What a person has approved stays. So does what they have edited, if only another send was commented on."""
    result = task.result
    if not all(each.result.has_output or each.node is task.node.loop for each in task.inputs()):
        return False
    rewritten = result.comments_seen != _comments(task)
    if operation.state == State.CHANGES_REQUESTED:
        return rewritten or result.outdated
    if operation.state != State.PENDING:
        return False
    return result.outdated or result.edits_seen != proposals.edits_mark(task) or (rewritten and not operation.edited)


def _revise(task: NodeTask, operation: Operation) -> NodeUpdate:
    """Fill the payload in anew, make its reviewers' edits again, and replace its warnings and sources with it."""
    task.progress.save()  # or after a crash the model would write another text than the one under review
    try:
        adapter = _adapter(task)
        filled, warnings = proposals.payload_and_warnings(task, adapter)
        payload = exact.loads(done(answer_of(adapter.accept, filled)).freeze())  # spelled as the edited one is
        payload = as_written(payload)
        lost = edits.make_again(edits.hand_edits(operation.id), payload)
        actions.revise(
            runs.agent_caller(task.progress.run),
            operation.id,
            {"version": operation.version, "payload": payload, "sources": proposals.sources(task)},
            warnings=proposals.within_limits([*warnings, *lost]),
        )
    except (ValueError, Refusal) as problem:
        if isinstance(problem, Refusal) and (problem.retry_after or problem.code in ("stale", "too_late")):
            raise
        update = _left_to_a_person(task, Obstacle.REFUSED)
        update.detail += f" ({problem})"
    else:
        task.result.obstacle = ""
        update = NodeUpdate(NodeState.WAITING)
    _catch_up(task)
    return update
