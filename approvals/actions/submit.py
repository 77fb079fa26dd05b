"""An agent proposes an action."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from adapters import exact
from adapters.base import Payload
from approvals import drafts
from approvals.actions import rate_limits
from approvals.actions.answers import Answer, Done, Refusal, answer_of, done, forbidden, in_order, outdated
from approvals.actions.bodies import Reading, Source, Submission
from approvals.actions.find import agent_of
from approvals.actions.twins import Twins
from approvals.callers import Caller
from approvals.config import config
from approvals.policies.results import thaw
from content import intake
from ledger.calls import budget
from ledger.config import Channel
from ledger.gathering import Gatherer
from ledger.models import Agent, Operation
from ledger.sql import rows
from ledger.transitions import Change, review, transact
from ledger.transitions.review import Draft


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
    payload = body.payload(channel.adapter, value)
    if payload is not None and channel.config.fallback:
        body.payload(config().routes[channel.config.fallback].adapter, value)
    return payload


def freeze_sources(sources: Sequence[Source]) -> str:
    return exact.canonical([source.model_dump() for source in sources]) if sources else ""


def _prepare(caller: Caller, raw: Any) -> _Proposal:
    agent, body, payload = agent_of(caller), Reading(raw), None
    fields, name = body.envelope(Submission), body.raw.get("channel")
    channel = config().routes.get(name) if isinstance(name, str) else None
    if channel and not caller.may_use(channel.name):
        raise forbidden(f"This token may use only these channels: {', '.join(caller.channels)}.")
    if channel and "payload" in body.raw:
        payload = read_payload(body, channel, body.raw["payload"])
    elif channel is None and isinstance(name, str):
        usable = ", ".join(filter(caller.may_use, config().routes)) or "none are configured yet"
        body.faults.append(
            intake.fault(("channel",), f"there is no channel {name[:100]!r}; the channels are: {usable}")
        )
    fields = body.raise_if_invalid(fields)
    draft = drafts.draft(
        body.raise_if_invalid(channel), body.raise_if_invalid(payload), agent.name, fields.requested_by
    )
    return _Proposal(caller, agent, fields, draft, freeze_sources(fields.sources))


def lock_agents(change: Change, ids: Sequence[int]) -> None:
    """An agent's submissions take turns, so two at once cannot miss each other's key or content."""
    change.hold(Agent, "WHERE t.id IN %s ORDER BY t.id", list(set(ids)))


class _Intake:
    """What a set of proposals is checked against, read once for all of them."""

    def __init__(self, change: Change, proposals: Sequence[_Proposal]) -> None:
        self.change, agents = change, list({proposal.agent.pk for proposal in proposals})
        lock_agents(change, agents)
        self.twins = Twins(change, (p.draft.content_hash for p in proposals), (p.fields.run for p in proposals))
        self.keyed: dict[tuple[int, str | None], Operation] = {}
        self.submitted: set[tuple[object, str]] = set()  # an operation's id with each content that its agent gave it
        if keys := list({proposal.fields.key for proposal in proposals if proposal.fields.key}):
            clause = (
                "JOIN ledger_version v ON v.operation_id = t.id WHERE t.agent_id IN %s AND t.key IN %s AND v.by_agent"
            )
            for operation in rows.select(Operation, clause, agents, keys, also="v.content_hash"):
                self._remember(operation, operation.__dict__["also"])
        named = {id for p in proposals for id in (p.fields.repeat_of, p.fields.after) if id}
        self.named = {operation.id: operation for operation in Operation.objects.load(id=named)} if named else {}

    def _remember(self, operation: Operation, content: str) -> None:
        self.keyed[operation.agent_id, operation.key] = operation
        self.submitted.add((operation.id, content))

    def take(self, proposal: _Proposal) -> Done:
        fields, content = proposal.fields, proposal.draft.content_hash
        if fields.key and (known := self.keyed.get((proposal.agent.pk, fields.key))):
            if known.channel == fields.channel and (known.id, content) in self.submitted:
                return Done(known)
            if not proposal.caller.may_use(known.channel):
                raise Refusal(409, "key_conflict", "Not submitted: the key is in use on another channel.")
            message = f"Not submitted: the key belongs to operation {known.id}, which has other content. "
            raise Refusal(409, "key_conflict", message + "Revise that one, or use a new key for a new action.", known)
        operation = self._build(proposal)
        self.twins.check(content, operation)
        if thaw(proposal.draft.terms).denial and self.change.control.is_outdated:
            raise outdated()
        rate_limits.count_pending(proposal.agent)
        review.submit(self.change, operation, proposal.draft, proposal.agent.actor, proposal.sources)
        drafts.apply_denial(self.change, operation)
        self._remember(operation, content)
        self.twins.add(content, operation)
        return Done(operation, created=True)

    def _build(self, proposal: _Proposal) -> Operation:
        fields, agent = proposal.fields, proposal.agent
        references = {"repeat_of": fields.repeat_of, "after": fields.after}
        if strange := [
            name for name, id in references.items() if id and getattr(self.named.get(id), "agent_id", None) != agent.pk
        ]:
            raise intake.Invalid(intake.fault((name,), "is not the id of one of your operations") for name in strange)
        return rows.new(
            Operation,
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


def _take_all(change: Change, proposals: Sequence[_Proposal]) -> list[Answer]:
    checked = _Intake(change, proposals)
    answers: list[Answer] = [answer_of(checked.take, proposal) for proposal in proposals]
    created = [answer.operation for answer in answers if isinstance(answer, Done) and answer.created]
    budget.runs(change, [(operation.agent_id, operation.run) for operation in created if operation.run])
    return answers


_commit: Gatherer[_Proposal, Answer] = Gatherer(lambda items: transact(lambda change: _take_all(change, items)))
