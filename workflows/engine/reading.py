"""The `read` node."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

from adapters.http.adapter import HttpAdapter
from adapters.outcome import Outcome, Verdict
from approvals.config import config
from content import intake
from ledger.calls import reads, retry
from ledger.models import Control
from workflows.engine.node_tasks import Call, NodeTask, NodeUpdate
from workflows.language.filling import Filling
from workflows.language.format import Source
from workflows.language.references import Absent, as_json
from workflows.models import NodeState

_PAGE = re.compile(r"<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_FRAGMENT = re.compile(r"<(?:h[1-6]|p|div|span|a|b|br|center|title|meta|script|form|pre)[\s/>]", re.IGNORECASE)
FAULTS_OF_THE_ACCOUNT = (Verdict.DENIED, Verdict.OVER_QUOTA)


@dataclass(frozen=True)
class _Reply:
    channel: str  # "" if sendoff.toml no longer has it
    outcome: Outcome
    attempts: int = 0
    cost: Decimal = Decimal(0)


def _request(task: NodeTask, source: Source) -> Callable[[], _Reply]:
    """Fills the request in now. What it returns makes it, perhaps on another thread."""
    channel = config().routes.get(source.channel)
    if channel is None or not isinstance(channel.adapter, HttpAdapter):
        return partial(_Reply, "", Outcome(Verdict.DENIED, f"{source.channel} is no HTTP channel any more."))
    adapter, limits = channel.adapter, channel.config
    filling = Filling(task.resolve, adapter)
    target = filling.payload({"path": source.path, "query": source.query})
    if filling.faults:
        faults = "; ".join(str(intake.fault(*found)) for found in filling.faults)
        return partial(_Reply, source.channel, Outcome(Verdict.INVALID, f"{faults}."))
    expected = task.node.config.expect
    if not expected and task.node in task.progress.graph.read_as_json:
        expected = "json"
    policy = limits.retry.model_copy(update={"attempts": max(limits.retry.attempts - task.result.attempts, 1)})
    limits = limits.model_copy(update={"retry": policy})
    attempts = 0

    def attempt(deadline: float) -> Outcome:
        nonlocal attempts
        attempts += 1
        return _checked(adapter.read(target["path"], target["query"], deadline), str(target["path"]), expected)

    def make() -> _Reply:
        try:
            outcome = reads.read(source.channel, limits, attempt, run=task.progress.key, cost=limits.cost)
        except reads.Held as held:
            verdict = Verdict.BLOCKED if held.retry_after is None else Verdict.UNREACHABLE
            outcome = Outcome(verdict, str(held), retry_after=held.retry_after)
        return _Reply(source.channel, outcome, attempts, attempts * limits.cost)

    return make


def read(task: NodeTask) -> Call:
    gaps = task.gaps()
    requests = [_request(task, source) for source in (task.node.config, task.node.config.fallback) if source]

    def call() -> NodeUpdate:
        replies = [requests[0]()]
        if replies[0].outcome.verdict is not Verdict.DONE:
            replies += [fallback() for fallback in requests[1:]]
        update = _update_for(task, replies)
        update.gaps = [*gaps, *update.gaps]
        update.attempts = replies[0].attempts
        update.cost = sum((reply.cost for reply in replies), Decimal(0))
        # An outage passes by itself. A refused sign-in does not, so its owner is told even if the run can go on.
        refused_on = [r.channel for r in replies if r.channel and r.outcome.verdict in FAULTS_OF_THE_ACCOUNT]
        if refused_on and update.state != NodeState.WAITING:
            update.channel = refused_on[0]
        return update

    return call


def _update_for(task: NodeTask, replies: list[_Reply]) -> NodeUpdate:
    name, first, last = task.node.name, replies[0], replies[-1]
    if first.outcome.verdict is Verdict.DONE:
        return NodeUpdate(NodeState.DONE, output=first.outcome.value)
    if last.outcome.verdict is Verdict.DONE:
        detail = f"{name} came from its fallback, on the channel {last.channel}. {first.outcome.detail}"
        return NodeUpdate(NodeState.DONE, detail, last.outcome.value, [["", detail]])
    detail = " The fallback failed too: ".join(reply.outcome.detail for reply in replies)
    if Control.objects.get().paused:  # that says nothing about the source
        return NodeUpdate(NodeState.WAITING, "Sendoff is paused.", wait=0)
    if task.node.config.optional:
        line = f"{name} was unavailable."
        gap = [line, f"{name} was unavailable, so its data is missing, not empty. {detail}"]
        return NodeUpdate(NodeState.UNAVAILABLE, detail, as_json(Absent(line)), [gap])
    if first.outcome.verdict.retryable and first.channel:
        policy = config().channels[first.channel].retry
        wait = retry.wait_after(policy, task.result.attempts + first.attempts, first.outcome)
        if task.may_wait(policy, first.attempts, wait):
            return NodeUpdate(NodeState.WAITING, detail, wait=wait)
    return NodeUpdate(NodeState.FAILED, detail, channel=first.channel)


def _checked(outcome: Outcome, path: str, expected: str) -> Outcome:
    """A sign-in or maintenance page often comes with status 200. `expected` is "json", "text", or "" for either."""
    if outcome.verdict is not Verdict.DONE or expected == "text":
        return outcome
    if outcome.value is None:
        return _unusable(outcome, "The reply is null.")
    if not isinstance(outcome.value, str):
        return outcome
    text = outcome.value.strip().removeprefix("\ufeff")
    if not text and (expected or not outcome.reply.startswith("HTTP 204")):
        return _unusable(outcome, "The reply is empty.")
    if expected == "json":
        with suppress(intake.Invalid):
            value = intake.read_json(text)  # JSON under another Content-Type
            if isinstance(value, dict | list) and intake.is_storable(value):
                return replace(outcome, value=value)
        if _is_html(text):
            return _unusable(outcome, "The reply is an HTML page, where JSON is expected.")
        return _unusable(outcome, "The reply is text, where JSON is expected.")
    if _is_html(text) and not path.partition("?")[0].lower().endswith((".html", ".htm")):
        advice = 'To read a page, give the node "expect": "text".'
        return _unusable(outcome, f"The reply is an HTML page, not data. {advice}")
    return outcome


def _is_html(text: str) -> bool:
    if not text.startswith("<"):
        return False
    start = text[:2000].partition("<![CDATA[")[0]  # a feed may quote a page
    return bool(_PAGE.search(start) or (_FRAGMENT.match(text) and text.endswith(">")))


def _unusable(outcome: Outcome, why: str) -> Outcome:
    return replace(outcome, verdict=Verdict.INVALID, detail=f"{outcome.detail} {why}", value=None)
