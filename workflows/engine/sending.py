"""The `send` node. It proposes an ordinary operation and follows it; it never delivers anything itself."""

from typing import Any

from adapters import exact
from adapters.base import Adapter
from approvals import actions
from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done
from approvals.config import config
from approvals.explanations import late_arrivals, what_happened
from approvals.messages import name_of
from ledger.models import Operation
from ledger.states import State as Stands
from workflows import runs
from workflows.engine import corrections, edits, proposals, writing
from workflows.engine.turns import Ending, Turn
from workflows.language.references import Unfit
from workflows.models import ONCE, Result
from workflows.rewrites import Obstacle, obstacle_to_asking

State = Result.State


def send(turn: Turn) -> Ending | None:
    result, run = turn.result, turn.progress.run
    key = f"{run.name}/{result}"
    # Before a revision it is read again, since a reviewer may have decided while the model was writing.
    known = None
    if result.operation_id and not _is_behind(turn):
        known = turn.progress.operations.get(result.operation_id)
    # A job that died may have proposed it without recording that.
    operation = known or Operation.objects.filter(agent=run.workflow.agent, key=key).first()
    try:
        if operation is None:
            return _propose(turn, key)
        result.operation_id = operation.id
        return _follow(turn, operation)
    except Refusal as refusal:
        policy, wait = config().channels[turn.node.config.channel].retry, refusal.retry_after
        # With an operation, a reviewer was quicker or the channel is busy, and the operation's own expiry is the limit.
        if operation or (wait is not None and turn.may_wait(policy, 0, wait)):
            return Ending(State.WAITING, refusal.message, wait=wait or 1)
        if refusal.code == "twin" and refusal.operation:
            twin = refusal.operation
            raise Unfit(
                f"It was not proposed: operation {twin.id}, which is {twin.state}, has the same content"
            ) from None
        raise Unfit("; ".join(map(str, refusal.faults)) or refusal.message) from None


def _adapter(turn: Turn) -> Adapter[Any, Any]:
    channel, agent = config().routes.get(turn.node.config.channel), turn.progress.run.workflow.agent
    if channel is None or channel.adapter.performed_by_agent:
        raise Unfit(f"Sendoff no longer delivers on a channel named {turn.node.config.channel}")
    if not agent.is_active:
        raise Unfit(f"The workflow's agent, {agent.name}, has been deactivated")
    return channel.adapter


def _comments(turn: Turn) -> int:
    return sum(len(writer.result.comments) for writer in turn.writers())


def _is_behind(turn: Turn) -> bool:
    """Whether something that its proposal was made from has changed since."""
    result = turn.result
    return result.outdated or (result.comments_seen, result.edits_seen) != (
        _comments(turn),
        corrections.edits_mark(turn),
    )


def _catch_up(turn: Turn) -> None:
    result = turn.result
    result.outdated, result.comments_seen, result.edits_seen = False, _comments(turn), corrections.edits_mark(turn)


def _send_before(turn: Turn) -> str | None:
    """As its `after`, that one's late failure stops this at the gate, however quick its reviewer is."""
    for node in reversed(turn.node.ancestors()):
        result = turn.progress.result(node, turn.result.item)
        if result and result.operation_id and result.state == State.DONE and node.loop in (None, turn.node.loop):
            return str(result.operation_id)
    return None


def _propose(turn: Turn, key: str) -> Ending:
    node, run, item = turn.node, turn.progress.run, turn.result.item
    turn.require_a_source()
    payload, warnings = proposals.payload_and_warnings(turn, _adapter(turn))
    body = {
        "channel": node.config.channel,
        "payload": payload,
        "key": key,
        "run": run.name,
        "reason": f'"{node.name}" in run {run.id} of the workflow {run.workflow}'
        + ("." if item == ONCE else f", for item {item + 1}."),
        "requested_by": name_of(run.started_by) if run.started_by.startswith("person:") else "",
        "warnings": warnings,
        "sources": proposals.sources(turn),
        "expires_in": node.config.expires_in,
        "after": _send_before(turn),
    }
    _catch_up(turn)
    turn.progress.touch(turn.result)
    turn.progress.save()  # what the payload was made from must outlive a crash, and a cancelled run must stop here
    operation = actions.submit(runs.agent_caller(run), body).operation
    turn.result.operation_id = operation.id
    return _follow(turn, operation) or Ending(State.WAITING)


def _follow(turn: Turn, operation: Operation) -> Ending | None:
    """A failed or unknown send is not final: an admin may yet settle it, so it holds what depends on it."""
    result = turn.result
    if operation.failed_after_sending:
        return Ending(State.FAILED, f"The provider took it, and then reported a failure. {what_happened(operation)}")
    if operation.state == Stands.SENT:
        _give_up_failed_rewrites(turn)
        receipt = operation.receipt or {}
        output = {"id": str(operation.id), "remote_id": receipt.get("remote_id", "")}
        return Ending(State.DONE, output=output, gaps=turn.gaps())
    if operation.final:
        return Ending(State.STOPPED, f"Its operation ended as {operation.state}.")
    unanswered = operation.state == Stands.CHANGES_REQUESTED and result.version_answered < operation.version
    if unanswered and turn.inputs_are_settled():  # a rewrite that is under way would not see this comment
        result.version_answered = operation.version
        return _ask_for_a_rewrite(turn, operation)
    if _needs_revising(turn, operation):
        return _revise(turn, operation)
    if result.obstacle and operation.edited and operation.state != Stands.CHANGES_REQUESTED:  # as was asked
        result.obstacle = ""
        return Ending(State.WAITING)
    return Ending(State.WAITING) if result.state != State.WAITING or result.due_at else None


def _give_up_failed_rewrites(turn: Turn) -> None:
    """A person has done without the rewrite, so what follows goes on from the model's last text."""
    for result in (writer.result for writer in turn.writers()):
        if result.state == State.FAILED and result.output:
            result.state, result.detail = State.DONE, f"It could not be written again. {result.detail}"
            turn.progress.touch(result)


def _rewritable(turn: Turn) -> list[Turn]:
    """In a loop, a comment on one item leaves the text that all items share alone, if the item has its own."""
    writers = turn.writers()
    return [writer for writer in writers if writer.node.loop] or writers


def _ask_for_a_rewrite(turn: Turn, operation: Operation) -> Ending:
    writers = _rewritable(turn)
    if obstacle := obstacle_to_asking(turn.node, turn.result, writers):
        return _left_to_a_person(turn, obstacle)
    turn.result.rewrites += 1
    turn.result.obstacle = ""
    proposed = operation.versions.filter(by_agent=True).only("number").latest("number").number
    since = [edit for edit in edits.hand_edits(operation.id) if edit.version > proposed]
    comment = writing.with_hand_edits(
        operation.comment or "(The reviewer gave no details.)",
        [edit for edit in since if turn.is_written_by_a_model(edit.path)],
    )
    for result in (writer.result for writer in writers):
        result.comments = [*result.comments, comment]
        turn.progress.reopen(result)
    return Ending(State.WAITING, reopened=[(writer.node, writer.result.item) for writer in writers])


def _left_to_a_person(turn: Turn, obstacle: Obstacle) -> Ending:
    why = {
        Obstacle.NO_MODEL: "changes were requested, but its payload refers to no ai node",
        Obstacle.USED_UP: f"changes were requested, but its limit of {turn.node.config.rewrites} rewrites is used up",
        Obstacle.REFUSED: "the new version could not be proposed",
    }[obstacle]
    turn.result.obstacle = obstacle
    turn.progress.hand_over(f'on "{turn.node.name}", {why}.')
    return Ending(State.WAITING, f"{why[0].upper()}{why[1:]}. Edit the operation by hand, or cancel the run.")


def _needs_revising(turn: Turn, operation: Operation) -> bool:
    """What a person has approved stays. So does what they have edited, if only another send was commented on."""
    result = turn.result
    if not all(each.result.has_output or each.node is turn.node.loop for each in turn.inputs()):
        return False
    rewritten = result.comments_seen != _comments(turn)
    if operation.state == Stands.CHANGES_REQUESTED:
        return rewritten or result.outdated
    if operation.state != Stands.PENDING:
        return False
    return result.outdated or result.edits_seen != corrections.edits_mark(turn) or (rewritten and not operation.edited)


def _revise(turn: Turn, operation: Operation) -> Ending:
    """Fill the payload in anew, make its reviewers' edits again, and replace its warnings and sources with it."""
    turn.progress.save()  # or after a crash the model would write another text than the one under review
    try:
        adapter = _adapter(turn)
        filled, warnings = proposals.payload_and_warnings(turn, adapter)
        payload = exact.loads(done(answer_of(adapter.accept, filled)).freeze())  # spelled as the edited one is
        lost = edits.make_again(edits.hand_edits(operation.id), payload)
        actions.revise(
            runs.agent_caller(turn.progress.run),
            operation.id,
            {"version": operation.version, "payload": payload, "sources": proposals.sources(turn)},
            warnings=proposals.within_limits([*late_arrivals(operation), *warnings, *lost]),
        )
    except (ValueError, Refusal) as problem:
        if isinstance(problem, Refusal) and (problem.retry_after or problem.code in ("stale", "too_late")):
            raise
        ending = _left_to_a_person(turn, Obstacle.REFUSED)
        ending.detail += f" ({problem})"
    else:
        turn.result.obstacle = ""
        ending = Ending(State.WAITING)
    _catch_up(turn)
    return ending
