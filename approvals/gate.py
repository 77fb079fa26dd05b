"""The second trust boundary: nothing leaves unless people approved exactly these bytes for exactly this place."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.db import Error

from approvals import drafts
from approvals.config import config
from approvals.policies import quorum
from approvals.policies.results import PolicyResult, evaluate, policy_of
from ledger.config import Channel
from ledger.models import Operation
from ledger.states import State
from ledger.transitions import Change, doubt
from ledger.transitions.change import SYSTEM

logger = logging.getLogger(__name__)

UNREADABLE = "Its approval could not be checked, so it was not sent. See the log, and run `sendoff verify`."
ALTERED = "The stored payload no longer matches its digest, so it was not sent. Run `sendoff verify`."
SEAL_BROKEN = "Its record was changed outside Sendoff, so it was not sent. Run `sendoff verify`."
NO_CHANNEL = "Its channel has been removed or no longer takes this payload."
NEW_DESTINATION = "The channel's destination changed, so it needs a new review."
NEW_POLICY = "The policy changed, so it needs a new review."
FALLBACK_UNMET = "Its approvals no longer meet the policy of the fallback channel, so it needs a new review."
VOTES_GONE = "Someone who approved it may no longer do so, so it needs a new review."


class ApprovalGate:
    def screen(self, change: Change, operations: Sequence[Operation]) -> list[Operation]:
        cast, cleared = quorum.votes(operations), []
        for operation in operations:
            with isolated(change, operation):
                version = operation.current
                if not version.stored_digest() == version.digest == operation.digest:
                    doubt.fail(change, operation, ALTERED, SYSTEM)
                elif not change.is_intact(operation):
                    doubt.fail(change, operation, SEAL_BROKEN, SYSTEM)
                elif why := self.what_changed(operation):
                    self.reopen(change, operation, why)
                elif operation.approved_version != version.number or not quorum.is_met(version, cast[operation.id]):
                    self.reopen(change, operation, VOTES_GONE)
                elif operation.route != operation.channel and not self.allows_fallback(operation, operation.route):
                    self.reopen(change, operation, FALLBACK_UNMET)
                else:
                    cleared.append(operation)
        return cleared

    def what_changed(self, operation: Operation) -> str | None:
        """Why its current version no longer describes what would happen, if it does not."""
        version, channel = operation.current, config().routes.get(operation.channel)
        if channel is None:
            return NO_CHANNEL
        if channel.destination != version.destination:
            return NEW_DESTINATION
        terms = policy_of(version)
        if terms.rules_digest == config().rules_digest or terms.demands_the_same_as(_terms_on(channel, operation)):
            return None
        return NEW_POLICY

    def allows_fallback(self, operation: Operation, fallback: str) -> bool:
        if self.what_changed(operation):
            return False
        terms = _terms_on(config().routes[fallback], operation)
        return not terms.denial and not quorum.missing(
            terms, operation.current, quorum.votes([operation])[operation.id]
        )

    def reopen(self, change: Change, operation: Operation, why: str) -> None:
        intact = operation.current.stored_digest() == operation.digest
        if operation.in_doubt:
            doubt.bar(change, operation, why, SYSTEM)
        elif intact and (draft := drafts.redraft(operation)):
            drafts.start_version(change, operation, draft, "reopened", SYSTEM)
            operation.detail = why
        elif operation.state == State.APPROVED:
            doubt.fail(change, operation, NO_CHANNEL if intact else ALTERED, SYSTEM)
        else:
            operation.detail = NO_CHANNEL if intact else ALTERED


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
            doubt.fail(change, operation, UNREADABLE, SYSTEM)


def _terms_on(channel: Channel, operation: Operation) -> PolicyResult:
    try:
        payload = channel.adapter.thaw(operation.current.payload)
    except ValueError:
        return PolicyResult("", denial=NO_CHANNEL)
    return evaluate(channel, operation.agent.name, operation.requested_by, payload)


gate = ApprovalGate()
