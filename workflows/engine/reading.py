"""The `read` node."""

from dataclasses import dataclass
from decimal import Decimal

from adapters.http.adapter import HttpAdapter
from adapters.outcome import Outcome, Verdict
from approvals.config import config
from content import intake
from ledger.calls import reads, retry
from ledger.calls.budget import RunKey
from ledger.config import Channel
from ledger.models import Control
from workflows.engine import replies
from workflows.engine.node_tasks import Call, Gap, NodeTask, NodeUpdate
from workflows.language.filling import Filling
from workflows.language.format import Source
from workflows.language.references import Absent
from workflows.models import NodeState

FAULTS_OF_THE_ACCOUNT = (Verdict.DENIED, Verdict.OVER_QUOTA)


@dataclass
class _Request:
    """One source of a read. If it cannot even be put together, `outcome` says so from the start."""

    name: str
    channel: Channel | None
    target: dict[str, object]
    outcome: Outcome | None = None
    expected: str = ""
    attempts: int = 0

    @property
    def cost(self) -> Decimal:
        return self.attempts * self.channel.config.cost if self.channel else Decimal(0)

    def make(self, run: RunKey, attempts_before: int) -> Outcome:
        if self.outcome is None:
            assert self.channel
            limits = self.channel.config
            left = limits.retry.model_copy(update={"attempts": max(limits.retry.attempts - attempts_before, 1)})
            try:
                self.outcome = reads.read(
                    self.name, limits.model_copy(update={"retry": left}), self._attempt, run=run, cost=limits.cost
                )
            except reads.Held as held:
                verdict = Verdict.BLOCKED if held.retry_after is None else Verdict.UNREACHABLE
                self.outcome = Outcome(verdict, str(held), retry_after=held.retry_after)
        return self.outcome

    def _attempt(self, deadline: float) -> Outcome:
        assert self.channel
        self.attempts += 1
        outcome = self.channel.adapter.read(self.target["path"], self.target["query"], deadline)  # type: ignore[attr-defined]
        return replies.checked(outcome, str(self.target["path"]), self.expected)


def _request(task: NodeTask, source: Source) -> _Request:
    channel = config().routes.get(source.channel)
    if channel is None or not isinstance(channel.adapter, HttpAdapter):
        return _Request(
            source.channel, None, {}, Outcome(Verdict.DENIED, f"{source.channel} is no HTTP channel any more.")
        )
    filling = Filling(task.resolve, channel.adapter)
    target = filling.payload({"path": source.path, "query": source.query})
    faults = "; ".join(str(intake.fault(*found)) for found in filling.faults)
    if faults:
        return _Request(source.channel, channel, target, Outcome(Verdict.INVALID, f"{faults}."))
    expected = task.node.config.expect
    if not expected and task.node in task.progress.graph.read_as_json:
        expected = "json"
    return _Request(source.channel, channel, target, expected=expected)


def read(task: NodeTask) -> Call:
    node, gaps = task.node, task.gaps()
    requests = [_request(task, source) for source in (node.config, node.config.fallback) if source]

    def call() -> NodeUpdate:
        answered = next(
            (r for r in requests if r.make(task.progress.key, task.result.attempts).verdict is Verdict.DONE), None
        )
        update = _answered(task, requests[0], answered) if answered else _unanswered(task, requests)
        update.gaps = [*gaps, *update.gaps]
        if update.state != NodeState.WAITING:
            update.channel = _refused_on(requests) or update.channel
        update.attempts, update.cost = requests[0].attempts, sum((request.cost for request in requests), Decimal(0))
        return update

    return call


def _refused_on(requests: list[_Request]) -> str:
    """An outage passes by itself. A refused sign-in does not, so its owner is told even if the run can go on."""
    for request in requests:
        if request.channel and request.outcome and request.outcome.verdict in FAULTS_OF_THE_ACCOUNT:
            return request.name
    return ""


def _answered(task: NodeTask, first: _Request, answered: _Request) -> NodeUpdate:
    assert first.outcome and answered.outcome
    if answered is first:
        return NodeUpdate(NodeState.DONE, output=answered.outcome.value)
    detail = f"{task.node.name} came from its fallback, on the channel {answered.name}. {first.outcome.detail}"
    return NodeUpdate(NodeState.DONE, detail, answered.outcome.value, [["", detail]])


def _unanswered(task: NodeTask, requests: list[_Request]) -> NodeUpdate:
    first = requests[0]
    assert first.outcome
    detail = " The fallback failed too: ".join(request.outcome.detail for request in requests if request.outcome)
    if Control.objects.current().paused:  # that says nothing about the source
        return NodeUpdate(NodeState.WAITING, "Sendoff is paused.", wait=0)
    if task.node.config.optional:
        line = f"{task.node.name} was unavailable."
        gap: Gap = [line, f"{task.node.name} was unavailable, so its data is missing, not empty. {detail}"]
        return NodeUpdate(NodeState.UNAVAILABLE, detail, Absent(line).as_json(), [gap])
    if first.channel and first.outcome.verdict.retryable:
        policy = first.channel.config.retry
        wait = retry.wait_after(policy, task.result.attempts + first.attempts, first.outcome)
        if task.may_wait(policy, first.attempts, wait):
            return NodeUpdate(NodeState.WAITING, detail, wait=wait)
    return NodeUpdate(NodeState.FAILED, detail, channel=first.name if first.channel else "")
