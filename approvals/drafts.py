"""Turns a validated payload into the ledger's next version, under today's policies and destination."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from adapters import exact
from adapters.base import Payload
from approvals.config import config
from approvals.policies.limits import Shares, Sums
from approvals.policies.rules import PolicyResult, policy_of
from approvals.policies.totals import Totals
from content import masking
from ledger.config import Channel
from ledger.models import Operation, Version
from ledger.states import State
from ledger.transitions import Change, review
from ledger.transitions.review import Draft

POLICY = "policy"


@dataclass(frozen=True, kw_only=True)
class Uncounted(Draft):
    """It adds to running totals. So its policy is settled only inside the transaction that stores it, by `counted`."""

    shares: Shares
    policy_given: Callable[[Sums], PolicyResult]


def draft(
    channel: Channel,
    payload: Payload,
    agent: str,
    requested_by: str,
    precondition: str | None = None,
    *,
    send_at: datetime | None,
) -> Draft:
    """Without `precondition` the adapter looks at the outside world, so call it that way only outside a transaction."""
    text, rules, adapter = payload.freeze(), config(), channel.adapter
    new = Draft(
        payload=text,
        content_hash=exact.content_hash(text),
        precondition=exact.canonical(adapter.precondition(payload)) if precondition is None else precondition,
        destination=channel.destination,
        summary=as_summary(adapter.headline(payload)),
        recipients=", ".join(recipient.address for recipient in adapter.recipients(payload))[:1000],
        send_at=send_at,
        **_terms_of(rules.policy_for(channel, agent, requested_by, payload)),
    )
    shares = rules.shares_of(channel, agent, payload)
    if not shares:
        return new
    policy_given = partial(rules.policy_for, channel, agent, requested_by, payload)
    return Uncounted(**vars(new), shares=shares, policy_given=policy_given)


def counted(new: Draft, totals: Totals, *, besides: UUID | None = None) -> Draft:
    """With the policy that applies when the other operations are counted too."""
    if not isinstance(new, Uncounted):
        return new
    return replace(new, **_terms_of(new.policy_given(totals.others(new.shares, besides=besides))))


def add_to_totals(change: Change, operation: Operation, new: Draft, totals: Totals) -> None:
    """Once a draft that was `counted` has become its current version."""
    if isinstance(new, Uncounted):
        for row in totals.add(operation.id, operation.version, new.shares, denied=operation.final):
            change.add(row)


def _terms_of(terms: PolicyResult) -> dict[str, Any]:
    return {
        "terms": terms.freeze(),
        "audience": terms.audience,
        "lifetime": terms.lifetime,
        "stated_lifetime": _stated_lifetime(terms),
    }


def as_summary(headline: str) -> str:
    return " ".join(masking.mask(headline[:10_000]).split())[:300]


def _stated_lifetime(terms: PolicyResult) -> float | None:
    if not terms.rules:
        return None
    rules = (rule for name, rule in config().named_rules if name in terms.rules)
    return min((rule.expires_in for rule in rules if rule.expires_in), default=None)


def same_payload_and_time(new: Draft, version: Version) -> bool:
    """Whether an edit or a revision leaves both as they are. Unlike for twins, the order of keys counts."""
    if new.send_at != version.send_at:
        return False
    return new.content_hash == version.content_hash and exact.same_in_order(new.payload, version.payload)


def payload_for(channel: Channel, operation: Operation) -> Payload | None:
    """Its stored payload, if the channel's settings take that today."""
    try:
        payload: Payload = channel.adapter.thaw(operation.current.payload)
    except ValueError:
        return None
    if any(channel.adapter.objections(payload)):
        return None
    return payload


def redraft(operation: Operation) -> Draft | None:
    """The same bytes as today's configuration would offer them. None if its channel is gone or takes other payloads."""
    version, channel = operation.current, config().routes.get(operation.channel)
    payload = payload_for(channel, operation) if channel else None
    if channel is None or payload is None:
        return None
    fresh = draft(
        channel, payload, operation.agent.name, operation.requested_by, version.precondition, send_at=version.send_at
    )
    return replace(fresh, payload=version.payload, content_hash=version.content_hash)


def start_version(
    change: Change,
    operation: Operation,
    new: Draft,
    kind: str,
    actor: str,
    *,
    by_agent: bool = False,
    sources: str | None = None,
) -> None:
    totals = Totals(config())
    if isinstance(new, Uncounted):
        change.flush()  # earlier edits in this transaction count too
        new = counted(new, totals, besides=operation.id)
    review.reopen(change, operation, new, kind, actor, by_agent=by_agent, sources=sources)
    apply_denial(change, operation)
    add_to_totals(change, operation, new, totals)


def apply_denial(change: Change, operation: Operation) -> None:
    if denial := policy_of(operation.current).denial:
        review.turn_down(change, operation, State.REJECTED, POLICY, denial)
