"""What one call to a remote came to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Verdict(StrEnum):
    DONE = "done"
    # The next six promise that the call had no effect.
    UNREACHABLE = "unreachable"  # passing trouble: retry within the limits
    RATE_LIMITED = "rate_limited"  # the whole channel waits
    OVER_QUOTA = "over_quota"  # the account's allowance is used up: the channel waits, and its owner is told
    DENIED = "denied"  # credentials, permissions or set-up: for the channel's owner
    INVALID = "invalid"  # the payload is at fault: for the agent
    BLOCKED = "blocked"  # the remote's own policy said no: never retried or routed around
    UNKNOWN = "unknown"

    @property
    def retryable(self) -> bool:
        return self is Verdict.UNREACHABLE or self.throttled

    @property
    def throttled(self) -> bool:
        """The remote works, and asks to wait."""
        return self in (Verdict.RATE_LIMITED, Verdict.OVER_QUOTA)

    @property
    def blames_remote(self) -> bool:
        """Whether a call that ends this way counts toward the breaker."""
        return self in (Verdict.UNREACHABLE, Verdict.DENIED, Verdict.UNKNOWN)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str = ""  # one plain sentence for people and models
    stage: str = ""  # how far the call got: "connecting", "waiting for the reply"
    reply: str = ""  # the remote's last words
    remote_id: str = ""
    retry_after: float | None = None  # seconds, when the remote named a wait
    value: Any = None  # what a read returned, or a tool's result
    with_error: bool = False  # with DONE: the action ran to its end, and reported an error of its own


class OutcomeError(Exception):
    """Ends a call early, with its outcome."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.detail)
        self.outcome = outcome


class Presence(StrEnum):
    FOUND = "found"
    ABSENT = "absent"  # the remote answered and has no record; the request may still be on its way
    UNSURE = "unsure"


@dataclass(frozen=True)
class Finding:
    """The result of looking a send up at the remote."""

    presence: Presence
    detail: str = ""
    reply: str = ""
    remote_id: str = ""
    retry_after: float | None = None
    conclusive: bool = True  # False if this absence proves nothing, even once `absent_after` has passed


@dataclass(frozen=True)
class Report:
    """What a provider later says of a send that it took. Any report proves that it was taken."""

    status: str  # in the provider's words: "queued", "delivered", "undelivered"
    failed: bool = False
    detail: str = ""
    remote_id: str = ""
    final: bool = False  # no later report will follow, so there is no need to ask again


@dataclass(frozen=True)
class Bounce:
    """One recipient whom a mail did not reach, according to a delivery report. Anyone can write such a report."""

    address: str
    status: str  # "5.1.1" (RFC 3463)
    reason: str = ""  # the remote's words
    message_ids: tuple[str, ...] = ()  # of the mail, with < and >: ours, or one that a provider put in its place


@dataclass(frozen=True)
class BounceBatch:
    """What one reading of a mailbox found."""

    bounces: Sequence[Bounce]
    cursor: str  # where the next reading starts; only the adapter knows what it means
    more: bool = False  # it stopped at a limit, so read on at once
