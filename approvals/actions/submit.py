"""An agent proposes an action."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.dispatch import Signal

from adapters import exact
from adapters.base import Payload
from approvals import drafts, questions
from approvals.actions import schedule
from approvals.actions.answers import Answer, Done, Refusal, agent_of, answer_of, done, forbidden, in_order
from approvals.actions.bodies import Source, Submission
from approvals.config import config
from approvals.explanations import message_for
from approvals.permissions import Caller
from approvals.policies import totals
from content import intake
from content.intake import Reading
from ledger.calls import budget
from ledger.config import Channel
from ledger.models import Agent, Operation, Version
from ledger.states import FINAL, State
from ledger.transitions import Change, review, transact
from ledger.transitions.review import Draft

TWIN_WINDOW = timedelta(hours=1)
CATCH_UP_PATIENCE = 3.0  # seconds; other agents' submissions wait meanwhile
TWINS_READ_FIRST = 10
RECOUNT_AFTER = 5.0
COUNTED_PER_SECOND = 400_000  # rows; an agent that hammers at its cap costs no more counting than this

# Sent with `operation`, `url` and `is_new`, inside the transaction. Its receiver stores the URL, or raises a `Refusal`.
callback_requested = Signal()

_pending: dict[int, tuple[int, float]] = {}  # for each agent: an upper estimate, and when it was last exact


@dataclass(frozen=True)
class _Proposal:
    caller: Caller
    agent: Agent
    fields: Submission
    draft: Draft
    sources: str


def submit(caller: Caller, body: Any) -> Done:
    return done(submit_many(caller, [body])[0])


def submit_many(caller: Caller, bodies: Sequence[Any]) -> list[Answer]:
    agent_of(caller)
    return submit_each([(caller, body) for body in bodies])


def submit_each(requests: Sequence[tuple[Caller, Any]]) -> list[Answer]:
    return in_order((answer_of(_prepare, *request) for request in requests), _commit)


def read_payload(body: Reading, channel: Channel, value: Any) -> Payload | None:
    """A channel with a fallback takes only what both can deliver."""
    payload = body.collect(channel.adapter.accept, value)
    if payload is not None and channel.config.fallback:
        body.collect(config().routes[channel.config.fallback].adapter.accept, value)
    return payload


def freeze_sources(sources: Sequence[Source]) -> str:
    return exact.canonical([source.model_dump() for source in sources]) if sources else ""


def _prepare(caller: Caller, raw: Any) -> _Proposal:
    """All that can be done before the transaction."""
    agent = agent_of(caller)
    body = Reading(raw)
    fields = body.envelope(Submission)
    channel = _channel_named(caller, body)
    payload = None
    if "payload" in body.raw:
        payload = read_payload(body, channel, body.raw["payload"])
    fields = body.raise_if_invalid(fields)
    draft = drafts.draft(
        channel, body.raise_if_invalid(payload), agent.name, fields.requested_by, send_at=fields.send_at
    )
    return _Proposal(caller, agent, fields, draft, freeze_sources(fields.sources))


def _channel_named(caller: Caller, body: Reading) -> Channel:
    name = body.raw.get("channel")
    if not isinstance(name, str):
        raise intake.Invalid(body.faults)
    if name not in config().routes:
        usable = ", ".join(filter(caller.may_use, config().routes)) or "none are configured yet"
        unknown = intake.fault(("channel",), f"there is no channel {name[:100]!r}; the channels are: {usable}")
        raise intake.Invalid([*body.faults, unknown])
    if not caller.may_use(name):
        raise forbidden(f"This token may use only these channels: {', '.join(caller.channels)}.")
    return config().routes[name]


def _commit(proposals: list[_Proposal]) -> list[Answer]:
    def apply_all(change: Change) -> list[Answer]:
        submissions = _Submissions(change, proposals)
        answers: list[Answer] = [answer_of(submissions.take, proposal) for proposal in proposals]
        created = [answer.operation for answer in answers if isinstance(answer, Done) and answer.created]
        runs = [(operation.agent_id, operation.run) for operation in created if operation.run]
        if runs:
            budget.runs(change, runs)
        return answers

    adds_to_totals = any(isinstance(proposal.draft, drafts.Uncounted) for proposal in proposals)
    if adds_to_totals and not totals.catch_up(config(), patience=CATCH_UP_PATIENCE):
        return in_order(map(_unless_it_adds_to_totals, proposals), _commit)
    return transact(apply_all)


def _unless_it_adds_to_totals(proposal: _Proposal) -> _Proposal | Refusal:
    if not isinstance(proposal.draft, drafts.Uncounted):
        return proposal
    message = "Not submitted yet: a new rule is still adding up earlier operations. Send it again, with the same key."
    return Refusal(503, "unavailable", message, retry_after=5)


def lock_agents(ids: Iterable[int]) -> None:
    """An agent's submissions take turns, so two at once cannot miss each other's key or content."""
    Agent.objects.load(id=ids, lock=True)


class _Submissions:
    """What a set of proposals is checked against, read once for all of them."""

    def __init__(self, change: Change, proposals: Sequence[_Proposal]) -> None:
        self.change = change
        agents = {proposal.agent.pk for proposal in proposals}
        lock_agents(agents)
        self.totals = totals.Totals(config())
        self.twins = Twins(change, (p.draft.content_hash for p in proposals), (p.fields.run for p in proposals))
        known = Operation.objects.load(agent_id=agents, key={p.fields.key for p in proposals if p.fields.key})
        self.keyed = {(operation.agent_id, operation.key): operation for operation in known}
        # An operation's id, with each content and time that its agent gave it
        self.submitted: set[tuple[UUID, str, datetime | None]] = set()
        if known:
            versions = Version.objects.filter(operation__in=known, by_agent=True)
            self.submitted.update(versions.values_list("operation_id", "content_hash", "send_at"))
        named = {id for p in proposals for id in (p.fields.repeat_of, p.fields.after) if id}
        self.named = {operation.id: operation for operation in Operation.objects.load(id=named)}
        # What they follow is locked now, since running totals are locked after operations.
        followed = {proposal.fields.after for proposal in proposals}
        change.operations(id for id, other in self.named.items() if id in followed and other.agent_id in agents)

    def take(self, proposal: _Proposal) -> Done:
        fields, content = proposal.fields, proposal.draft.content_hash
        if fields.key and (proposal.agent.pk, fields.key) in self.keyed:
            return self._replay(proposal, self.keyed[proposal.agent.pk, fields.key])
        operation = self._build(proposal)
        try:
            self.twins.check(content, operation)
        except Refusal as twin:
            if twin.operation and not twin.operation.final:  # a client goes on to wait for that one
                _request_callback(proposal, twin.operation, is_new=False)
            raise
        draft = drafts.counted(proposal.draft, self.totals)
        schedule.require_possible(operation, draft, self.change.now)
        if fields.after:
            questions.refuse_to_chain(operation, self.named[fields.after])
            schedule.require_outlasts(operation, draft, self.named[fields.after], self.change.now)
        _count_pending(proposal.agent)
        _request_callback(proposal, operation, is_new=True)  # last, since nothing is rolled back after it
        review.submit(self.change, operation, draft, proposal.agent.actor, proposal.sources)
        drafts.apply_denial(self.change, operation)
        drafts.add_to_totals(self.change, operation, draft, self.totals)
        self.keyed[operation.agent_id, operation.key] = operation
        self.submitted.add((operation.id, content, fields.send_at))
        self.twins.add(content, operation)
        return Done(operation, created=True)

    def _replay(self, proposal: _Proposal, known: Operation) -> Done:
        given = (known.id, proposal.draft.content_hash, proposal.draft.send_at)
        if known.channel == proposal.fields.channel and given in self.submitted:
            _request_callback(proposal, known, is_new=False)
            return Done(known)
        if not proposal.caller.may_use(known.channel):
            raise Refusal(409, "key_conflict", "Not submitted: the key is in use on another channel.")
        difference = "other content"
        if known.channel == proposal.fields.channel and any(each[:2] == given[:2] for each in self.submitted):
            difference = "another `send_at`"
        message = f"Not submitted: the key belongs to operation {known.id}, which has {difference}. "
        raise Refusal(409, "key_conflict", message + "Revise that one, or use a new key for a new action.", known)

    def _build(self, proposal: _Proposal) -> Operation:
        fields, agent = proposal.fields, proposal.agent
        faults = [
            intake.fault((name,), "is not the id of one of your operations")
            for name, id in (("repeat_of", fields.repeat_of), ("after", fields.after))
            if id and (id not in self.named or self.named[id].agent_id != agent.pk)
        ]
        if faults:
            raise intake.Invalid(faults)
        return Operation(
            agent_id=agent.pk,
            key=fields.key,
            run=fields.run,
            channel=fields.channel,
            title=fields.title,
            reason=fields.reason,
            requested_by=fields.requested_by,
            warnings=list(fields.warnings),
            repeat_of_id=fields.repeat_of,
            after_id=fields.after,
            expires_in=fields.expires_in,
        )


def _request_callback(proposal: _Proposal, operation: Operation, *, is_new: bool) -> None:
    if proposal.fields.callback_url:
        callback_requested.send(Operation, operation=operation, url=proposal.fields.callback_url, is_new=is_new)


def _count_pending(agent: Agent) -> None:
    """Keeps a runaway agent from burying reviewers. Each web process estimates for itself."""
    cap, now = config().limits.pending, time.monotonic()
    count, counted_at = _pending.get(agent.pk, (cap, 0.0))
    if now - counted_at > RECOUNT_AFTER or (count >= cap and now - counted_at > cap / COUNTED_PER_SECOND):
        count, counted_at = Operation.objects.filter(agent=agent, state=State.PENDING).count(), now
    _pending[agent.pk] = min(count + 1, cap), counted_at
    if count >= cap:
        message = f"Not submitted: {cap:,} of your operations already wait for review. "
        raise Refusal(429, "too_many_pending", message + "Wait for decisions, or cancel some.", retry_after=60)


def _is_surely_newest(twin: Operation | None, unread_below: UUID) -> bool:
    """Whether none of the unread operations can take its place, by a higher id or by repeating it."""
    if twin is None or twin.is_question:  # an older question may be about the same thing
        return False
    return twin.id > unread_below and not Operation.objects.filter(repeat_of=twin.id).exists()


class Twins:
    """Models invent a new key on each retry, so content is compared too. Use it while holding the agents' locks.

    The time is not compared: a retry works out "in an hour" anew.
    """

    def __init__(self, change: Change, contents: Iterable[str], runs: Iterable[str | None]) -> None:
        self._since = change.now - TWIN_WINDOW
        self._by_content: dict[str, list[Operation]] = defaultdict(list)
        self._unread_below: UUID | None = None
        versions = Version.objects.filter(content_hash__in=set(contents))
        if not versions.exists():  # as is usual. The join below takes far longer to build and plan
            return
        recent = Q(operation__updated_at__gt=self._since) | Q(operation__run__in=set(runs))
        self._stored = versions.filter(~Q(operation__state__in=FINAL) | recent).values_list(
            "content_hash", "operation_id"
        )
        # In a long chain of repeats, the newest few settle it.
        newest = list(self._stored.order_by("-operation_id")[:TWINS_READ_FIRST])
        if len(newest) == TWINS_READ_FIRST:
            self._unread_below = newest[-1][1]
        self._read(newest)

    def _read(self, found: list[tuple[str, UUID]]) -> None:
        operations = {operation.id: operation for operation in Operation.objects.load(id={id for _, id in found})}
        for content, id in found:
            self.add(content, operations[id])

    def add(self, content: str, operation: Operation) -> None:
        self._by_content[content].append(operation)

    def check(self, content: str, operation: Operation) -> None:
        """Refuse unless `repeat_of` names the newest twin: a retried repeat must not repeat again."""
        newest = self._newest(content, operation)
        if self._unread_below and not _is_surely_newest(newest, self._unread_below):
            self._read(list(self._stored.filter(operation_id__lte=self._unread_below)))
            self._unread_below = None
            newest = self._newest(content, operation)
        if newest and newest.id != operation.repeat_of_id:
            message = (
                f"Not submitted: operation {newest.id} has the same content. Its state: {message_for(newest)} "
                f"Only if a second, separate copy is really wanted, submit it with repeat_of set to {newest.id}."
            )
            if newest.send_at and not newest.final:
                message += " To change its time, revise it."
            raise Refusal(409, "twin", message, newest)

    def _newest(self, content: str, operation: Operation) -> Operation | None:
        twins = [other for other in self._by_content[content] if self._is_twin(other, operation)]
        if twins and twins[0].is_question:  # the same words may be open for several orders: name this one's
            about = attrgetter("run", "title", "reason")
            twins = [twin for twin in twins if about(twin) == about(operation)] or twins
        # Ids follow the clock, which may step back. A repeat is always newer than what it repeats.
        repeated = {twin.repeat_of_id for twin in twins}
        return max(twins, key=lambda twin: (twin.id not in repeated, twin.id), default=None)

    def _is_twin(self, other: Operation, operation: Operation) -> bool:
        if other.id == operation.id or (other.agent_id, other.channel) != (operation.agent_id, operation.channel):
            return False
        if not other.final:
            return True
        if other.state in (State.CANCELLED, State.EXPIRED) or other.ran_with_error:
            return False
        if operation.run:
            return other.run == operation.run
        return other.updated_at > self._since
