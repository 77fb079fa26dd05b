"""The second trust boundary: nothing leaves unless people approved exactly these bytes for this place and time."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import Error

from approvals import drafts
from approvals.config import config
from approvals.policies import changes, quorum, totals
from approvals.policies.rules import PolicyResult, policy_of
from ledger import seals
from ledger.config import Channel
from ledger.delivery import claims
from ledger.models import Operation
from ledger.reasons import Code, Reason, reason
from ledger.states import State
from ledger.transitions import Change, doubt
from ledger.transitions.change import SYSTEM

logger = logging.getLogger(__name__)


class ApprovalGate:
    def screen(self, change: Change, operations: Sequence[Operation]) -> list[Operation]:
        votes = quorum.votes(operations)
        cleared = []
        for operation in operations:
            with isolated(change, operation):
                version = operation.current
                if not seals.content_digest(version) == version.digest == operation.digest:
                    doubt.fail(change, operation, reason(Code.ALTERED), SYSTEM)
                elif not change.is_intact(operation) or operation.send_at != version.send_at:
                    doubt.fail(change, operation, reason(Code.SEAL_BROKEN), SYSTEM)
                elif why := self.what_changed(operation):
                    self.reopen(change, operation, why)
                elif operation.approved_version != version.number or not quorum.is_met(version, votes[operation.id]):
                    self.reopen(change, operation, reason(Code.VOTES_GONE))
                elif operation.route != operation.channel and not self.allows_fallback(operation, operation.route):
                    self.reopen(change, operation, reason(Code.FALLBACK_UNMET))
                elif operation.start_from(change.now) > change.now:
                    operation.next_attempt_at = operation.start_from(change.now)
                elif why := claims.missed_time(change, operation):
                    self.reopen(change, operation, why)
                else:
                    cleared.append(operation)
        return cleared

    def what_changed(self, operation: Operation) -> Reason | None:
        """Why its current version no longer describes what would happen, if it does not."""
        channel = config().routes.get(operation.channel)
        if channel is None:
            return reason(Code.NO_CHANNEL)
        if channel.name in config().unusable_channels:
            return None  # the process that sends it can tell
        if not channel.goes_to(operation.current.destination):
            return reason(Code.NEW_DESTINATION)
        policy = policy_of(operation.current)
        if policy.rules_digest == config().rules_digest:
            return None
        if changes.still_holds(operation, _policy_on(channel, operation)):
            return None
        return reason(Code.NEW_POLICY)

    def allows_fallback(self, operation: Operation, fallback: str) -> bool:
        if self.what_changed(operation):
            return False
        policy = _policy_on(config().routes[fallback], operation)
        votes = quorum.votes([operation])[operation.id]
        return not policy.denial and not quorum.missing(policy, operation.current, votes)

    def reopen(self, change: Change, operation: Operation, why: Reason) -> None:
        if operation.in_doubt:
            doubt.block_retries(change, operation, why, SYSTEM)
            return
        if operation.channel in config().unusable_channels and why == reason(Code.VOTES_GONE):
            return  # the process that would send it counts again, and can make its next version
        if seals.content_digest(operation.current) != operation.digest:
            obstacle = reason(Code.ALTERED)
        elif draft := drafts.redraft(operation):
            drafts.start_version(change, operation, draft, "reopened", SYSTEM)
            operation.set_cause(why)
            return
        else:
            obstacle = reason(Code.NO_CHANNEL)
        if operation.state == State.APPROVED:
            doubt.fail(change, operation, obstacle, SYSTEM)
        else:
            operation.set_cause(obstacle)


@contextmanager
def isolated(change: Change, operation: Operation) -> Iterator[None]:
    """An operation that cannot be checked is not sent, and does not keep the rest of its set from being checked."""
    try:
        yield
    except Error:
        raise
    except Exception:
        logger.exception("Operation %s could not be checked", operation.id)
        if operation.state == State.APPROVED:
            doubt.fail(change, operation, reason(Code.UNREADABLE), SYSTEM)


def _policy_on(channel: Channel, operation: Operation) -> PolicyResult:
    payload = drafts.payload_for(channel, operation)
    if payload is None:
        return PolicyResult("", denial=str(Code.NO_CHANNEL.label))
    rules, agent = config(), operation.agent.name
    others = totals.as_counted(rules, operation, rules.shares_of(channel, agent, payload))
    return rules.policy_for(channel, agent, operation.requested_by, payload, others)


gate = ApprovalGate()
