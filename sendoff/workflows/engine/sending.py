"""The `send` node. It proposes an ordinary operation and follows it; it never delivers anything itself."""

from typing import Any

from django.utils import timezone

from adapters import exact
from adapters.base import Adapter
from approvals import actions
from approvals.actions import Refusal
from approvals.actions.answers import answer_of, done
from approvals.messages import name_of
from ledger.models import Operation
from ledger.states import State as Stands
from sendoff.config import config
from sendoff.workflows import runs
from sendoff.workflows.engine import proposals
from sendoff.workflows.engine.turns import Ending, Turn
from sendoff.workflows.language.references import Unfit, references_in
from sendoff.workflows.models import ONCE, Result

State = Result.State


def send(turn: Turn) -> Ending | None:
    result, run = turn.result, turn.progress.run
    key = f"{run.name}/{result}"
    # Before a revision it is read again, since a reviewer may have decided while the model was writing.
    unrevised = result.comments_seen == _comments(turn)
    known = turn.progress.operations.get(result.operation_id) if result.operation_id and unrevised else None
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


def _writers(turn: Turn) -> list[Turn]:
    return [each for each in turn.inputs() if each.node.type == "ai"]


def _comments(turn: Turn) -> int:
    return sum(len(writer.result.comments) for writer in _writers(turn))


def _propose(turn: Turn, key: str) -> Ending:
    node, run, item = turn.node, turn.progress.run, turn.result.item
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
    }
    turn.result.comments_seen = _comments(turn)
    turn.progress.touch(turn.result)
    turn.progress.save()  # what the payload was made from must outlive a crash, and a cancelled run must stop here
    operation = actions.submit(runs.agent_caller(run), body).operation
    turn.result.operation_id = operation.id
    return _follow(turn, operation) or Ending(State.WAITING)


def _follow(turn: Turn, operation: Operation) -> Ending | None:
    """A failed or unknown send is not final: an admin may yet settle it, so it holds what depends on it."""
    result = turn.result
    if operation.state == Stands.SENT:
        receipt = operation.receipt or {}
        output = {"id": str(operation.id), "remote_id": receipt.get("remote_id", "")}
        return Ending(State.DONE, output=output, gaps=turn.gaps())
    if operation.final:
        return Ending(State.STOPPED, f"Its operation ended as {operation.state}.")
    unanswered = operation.state == Stands.CHANGES_REQUESTED and result.version_answered < operation.version
    if unanswered and turn.inputs_are_settled():  # a rewrite that is under way would not see this comment
        result.version_answered = operation.version
        return _ask_for_a_rewrite(turn, operation)
    rewritten = result.comments_seen != _comments(turn) and all(each.result.has_output for each in _writers(turn))
    if rewritten and turn.inputs_are_settled():
        return _revise(turn, operation)
    return Ending(State.WAITING) if result.state != State.WAITING or result.due_at else None


def _rewritable(turn: Turn) -> list[Turn]:
    """In a loop, a comment on one item leaves the text that all items share alone, if the item has its own."""
    writers = _writers(turn)
    return [writer for writer in writers if writer.node.loop] or writers


def _ask_for_a_rewrite(turn: Turn, operation: Operation) -> Ending:
    writers, limit = _rewritable(turn), turn.node.config.rewrites
    if not writers or turn.result.rewrites >= limit:
        why = f"its limit of {limit} rewrites is used up" if writers else "its payload refers to no ai node"
        return _left_to_a_person(turn, f"changes were requested, but {why}")
    turn.result.rewrites += 1
    for result in (writer.result for writer in writers):
        result.comments = [*result.comments, operation.comment or "(The reviewer gave no details.)"]
        result.state, result.attempts, result.started_at, result.due_at = State.RUNNING, 0, timezone.now(), None
        turn.progress.touch(result)
    return Ending(State.WAITING, reopened=[(writer.node, writer.result.item) for writer in writers])


def _left_to_a_person(turn: Turn, why: str) -> Ending:
    turn.progress.hand_over(f'on "{turn.node.name}", {why}.')
    return Ending(State.WAITING, f"{why[0].upper()}{why[1:]}. Edit the operation by hand, or cancel the run.")


def _revise(turn: Turn, operation: Operation) -> Ending:
    """Also when the comment was on another send of the same text. What a person approved or is editing stays."""
    if operation.state == Stands.CHANGES_REQUESTED or (operation.state == Stands.PENDING and not operation.edited):
        turn.progress.save()  # or after a crash the model would write another text than the one under review
        try:
            body = {"version": operation.version, "payload": _revised_payload(turn, operation)}
            actions.revise(runs.agent_caller(turn.progress.run), operation.id, body)
        except (ValueError, Refusal) as problem:
            if isinstance(problem, Refusal) and (problem.retry_after or problem.code in ("stale", "too_late")):
                raise
            turn.result.comments_seen = _comments(turn)
            ending = _left_to_a_person(turn, "the rewritten text could not be proposed")
            ending.detail += f" ({problem})"
            return ending
    turn.result.comments_seen = _comments(turn)
    return Ending(State.WAITING)


def _revised_payload(turn: Turn, operation: Operation) -> dict[str, Any]:
    """Only the fields that a model wrote are replaced, so a recipient whom a reviewer took out stays out."""
    adapter, graph = _adapter(turn), turn.progress.graph
    fresh = exact.loads(done(answer_of(adapter.accept, proposals.payload_and_warnings(turn, adapter)[0])).freeze())
    written = {
        name
        for name, template in turn.node.config.payload.items()
        if any(node.type == "ai" for node in graph.inputs(turn.node, references_in(template)))
    }
    written |= {"query"} if "path" in written else set()  # a query in the path is stored apart from it
    kept = {name: value for name, value in exact.loads(operation.current.payload).items() if name not in written}
    return kept | {name: value for name, value in fresh.items() if name in written}
