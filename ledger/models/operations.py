"""Operations, their versions, and the agents that propose them."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from uuid_utils.compat import uuid7

from ledger.config import config
from ledger.models.base import Record, RecordQuerySet
from ledger.reasons import Reason
from ledger.sql.rows import LoadManager, OperationManager
from ledger.states import CHANGEABLE, FINAL, LOOKED_UP, RAN_WITH_ERROR, State

if TYPE_CHECKING:
    from ledger.models.history import Attempt, Event

LARGE = 64 * 1024
VALUE_WEIGHT = 20  # once it is parsed, one value of a payload takes about as much memory as so many bytes of text
_CONTENT = ("payload", "precondition", "own_sources")


def new_id() -> UUID:
    """Ordered by time, so ids sort like arrivals and indexes grow at one end."""
    return uuid7()


class Agent(models.Model):
    name = models.CharField(max_length=64, unique=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, blank=True, related_name="agents")

    objects = LoadManager["Agent"]()
    owner_id: int | None

    def __str__(self) -> str:
        return self.name

    @property
    def actor(self) -> str:
        return f"agent:{self.name}"


class OperationQuerySet(RecordQuerySet):
    def of_run(self, agent_id: Any, name: Any) -> Self:
        # Adding 0 keeps the database on the run's index, off that of the agent's million operations.
        return self.alias(owner=F("agent_id") + 0).filter(run=name, owner=agent_id)

    def due_for_look_up(self, route: str, now: datetime) -> Self:
        return self.filter(state__in=LOOKED_UP, route=route, look_up_at__lte=now).order_by("look_up_at")

    def due_for_follow_up(self, route: str, now: datetime) -> Self:
        return self.filter(state=State.SENT, route=route, look_up_at__lte=now).order_by("look_up_at")

    def overdue(self, routes: list[str], now: datetime) -> Any:
        """The id and route of those whose approval, lease, deadline or grace has run out."""
        found = self.values_list("id", "route")
        return found.filter(state__in=CHANGEABLE, route__in=routes, expires_at__lte=now).union(
            found.filter(state=State.SENDING, lease_until__lte=now),
            found.filter(Q(deadline_at__lte=now) | Q(late_at__lte=now), state=State.APPROVED),
            all=True,
        )


class Operation(Record):
    """Where one proposed action stands now. Its history is in its versions, decisions, attempts and events."""

    id = models.UUIDField(primary_key=True, default=new_id)

    # What the agent asked for
    agent = models.ForeignKey(Agent, models.PROTECT, db_index=False, related_name="operations")
    key = models.TextField(null=True)
    run = models.TextField(null=True)
    channel = models.TextField()
    title = models.TextField(default="")
    reason = models.TextField(default="")
    requested_by = models.TextField(default="")
    warnings = models.JSONField(default=list)
    repeat_of = models.ForeignKey("self", models.PROTECT, null=True, db_index=False, related_name="repeats")
    after = models.ForeignKey("self", models.PROTECT, null=True, db_index=False, related_name="+")
    expires_in = models.IntegerField(null=True)
    created_at = models.DateTimeField()

    # The current version and its review
    state = models.TextField(choices=State.choices)
    version = models.IntegerField(default=0)
    approved_version = models.IntegerField(null=True)
    digest = models.TextField()
    weight = models.IntegerField(null=True)  # the version's, if it is large; known without reading that
    summary = models.TextField()  # masked, for lists
    recipients = models.TextField()  # shortened, for lists
    audience = models.TextField()  # the groups that may review, joined by commas; "" for any reviewer
    edited = models.BooleanField(default=False)
    review_round = models.IntegerField(default=0)  # only votes cast in this round count
    approvals = models.JSONField(default=list)  # the voters, for display; the gate counts the decisions
    decided_for = models.JSONField(null=True)  # for display: whom each person stood in for, on this version
    decided_by = models.TextField(default="")
    comment = models.TextField(default="")
    answer = models.TextField(null=True)  # to a question, in this round: JSON, or "" once purged
    send_at = models.DateTimeField(null=True)  # the version's, for lists
    expires_at = models.DateTimeField()
    updated_at = models.DateTimeField()

    # Delivery
    route = models.TextField()  # the channel, or its fallback
    request_id = models.TextField()
    next_attempt_at = models.DateTimeField(null=True)  # set while it is approved
    waits_for = models.UUIDField(null=True)  # its `after`, until that is final; meanwhile the worker does not see it
    has_followers = models.BooleanField(null=True)  # true once another `waits_for` it
    undo_until = models.DateTimeField(null=True)  # the end of the wait that follows its approval
    late_at = models.DateTimeField(null=True)  # with `send_at`: no attempt starts later without a new approval
    lease_until = models.DateTimeField(null=True)  # set while it is being sent
    attempts = models.IntegerField(default=0)
    attempts_before = models.IntegerField(default=0)  # those made under earlier limits
    attempts_waived = models.IntegerField(default=0)  # under these limits: throttled ones, and a breaker's trials
    deadline_at = models.DateTimeField(null=True)
    holds_slot = models.BooleanField(default=False)
    retrying = models.BooleanField(default=False)  # between attempts, and so ahead of the queue
    verdict = models.TextField(default="")  # of the last attempt
    detail = models.TextField(default="")  # what the adapter or the remote said of the latest failure
    cause = models.JSONField(null=True)  # a `Reason`: why Sendoff failed it, doubts it or has it reviewed again
    receipt = models.JSONField(null=True)
    delivered_versions = models.JSONField(null=True)  # earlier ones, which arrived after they had been replaced
    needs_attention_since = models.DateTimeField(null=True)  # set while the channel's owner has something to settle

    # Doubt
    doubt_at = models.IntegerField(null=True)  # the count of attempts when it last became unknown; None without doubt
    retry_blocked = models.JSONField(null=True)  # a `Reason` why no further automatic attempt may start
    needs_idempotency_key = models.BooleanField(default=False)  # a repeat is safe only while the remote keeps the key
    resend_asked = models.BooleanField(default=False)  # a resend waits for its quorum
    lookups = models.IntegerField(default=0)
    finding = models.JSONField(null=True)  # a `Reason`: what the last look-up found
    look_up_at = models.DateTimeField(null=True)  # when to ask the remote about it next
    restored_at = models.DateTimeField(null=True)  # of the restore that may have forgotten a send of it

    # The end of its event chain
    seq = models.IntegerField(default=0)
    head = models.TextField(default="")
    seal = models.TextField(default="")  # a keyed hash of this row
    purged_at = models.DateTimeField(null=True)

    objects: Any = OperationManager.from_queryset(OperationQuerySet)()
    agent_id: int
    repeat_of_id: UUID | None
    after_id: UUID | None
    versions: "models.Manager[Version]"
    attempt_set: "models.Manager[Attempt]"
    events: "models.Manager[Event]"

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["agent", "key"], name="one_operation_per_key"),
            models.CheckConstraint(
                name="only_the_approved_version_leaves",
                condition=~Q(state__in=["approved", "sending"])
                | Q(approved_version__isnull=False, approved_version=F("version")),
            ),
        ]
        indexes = [
            models.Index(fields=["state", "audience", "id"], name="operation_inbox"),
            models.Index(fields=["agent", "state", "id"], name="operation_by_agent"),
            models.Index(fields=["run", "id"], name="operation_by_run", condition=Q(run__isnull=False)),
            models.Index(fields=["state", "route", "expires_at"], name="operation_by_route"),
            models.Index(
                fields=["route", "waits_for", "next_attempt_at"],
                name="operation_queue",
                condition=Q(next_attempt_at__isnull=False),
            ),
            models.Index(fields=["waits_for"], name="operation_followers", condition=Q(waits_for__isnull=False)),
            models.Index(fields=["route"], name="operation_slots", condition=Q(holds_slot=True)),
            models.Index(fields=["route", "next_attempt_at"], name="operation_retrying", condition=Q(retrying=True)),
            models.Index(
                fields=["state", "route", "look_up_at"], name="operation_look_up", condition=Q(look_up_at__isnull=False)
            ),
            models.Index(fields=["id"], name="operation_resend_asked", condition=Q(resend_asked=True)),
            models.Index(fields=["repeat_of"], name="operation_repeats", condition=Q(repeat_of__isnull=False)),
            models.Index(
                fields=[
                    "needs_attention_since",
                    "state",
                    "id",
                    "channel",
                    "audience",
                ],  # all that the inbox's counts read
                name="operation_needs_attention",
                condition=Q(needs_attention_since__isnull=False),
            ),
            models.Index(
                fields=["updated_at"],
                name="operation_unpurged",
                condition=Q(purged_at__isnull=True, state__in=sorted(state.value for state in FINAL)),
            ),
        ]

    def __str__(self) -> str:
        return self.summary

    @property
    def final(self) -> bool:
        return self.state in FINAL

    @property
    def is_question(self) -> bool:
        """By its channel as it is today, unless its own record says otherwise."""
        if self.answer is not None:
            return True
        if self.approved_version is not None:
            return False
        channel = config().routes.get(self.channel)
        return channel is not None and channel.adapter.effect == "question"

    @property
    def in_doubt(self) -> bool:
        return self.doubt_at is not None

    @property
    def possibly_sent(self) -> bool:
        """It may have left after the backup that Sendoff was restored from."""
        return self.restored_at is not None and not self.final and not self.is_question

    @property
    def failed_after_sending(self) -> bool:
        """The provider took it and later reported a failure, or it `ran_with_error`."""
        return self.state == State.SENT and bool(self.receipt and self.receipt.get("failed"))

    @property
    def ran_with_error(self) -> bool:
        """A command or a tool ran, and reported an error of its own."""
        return self.failed_after_sending and (self.receipt or {}).get("status") == RAN_WITH_ERROR

    @property
    def attempts_used(self) -> int:
        """Attempts that count toward the present limits."""
        return self.attempts - self.attempts_before - self.attempts_waived

    @property
    def was_tried(self) -> bool:
        """Whether any attempt was made since it was approved, resent or diverted."""
        return self.attempts > self.attempts_before

    @property
    def is_scheduled(self) -> bool:
        """It has a time, which is still to come."""
        return self.send_at is not None and self.send_at > timezone.now()

    @property
    def held_until(self) -> datetime | None:
        """Set while it is approved, and waits for its time or for the end of its undo window."""
        if self.state != State.APPROVED or not (self.send_at or self.undo_until):
            return None
        now = timezone.now()
        start = self.start_from(now)
        return start if start > now else None

    def start_from(self, moment: datetime) -> datetime:
        """The first time, from `moment` on, at which an attempt may start."""
        return max(moment, self.send_at or moment, self.undo_until or moment)

    @cached_property
    def current(self) -> "Version":
        """`with_versions` loads this for many operations at once."""
        return self.versions.get(number=self.version)

    def set_cause(self, cause: Reason | None = None, detail: str = "") -> None:
        """Replace all that it says about its latest trouble."""
        self.cause = cause
        self.detail = detail

    def doubtful_attempts(self) -> list["Attempt"]:
        """The attempts under its present request id that may have taken effect."""
        attempts = self.attempt_set.filter(request_id=self.request_id).order_by("number")
        return [attempt for attempt in attempts if attempt.doubtful]


class Version(Record):
    """One frozen payload, with the destination and the terms of review that it was offered under."""

    operation = models.ForeignKey(Operation, models.PROTECT, db_index=False, related_name="versions")
    number = models.IntegerField()
    digest = models.TextField()
    content_hash = models.TextField()  # of the payload alone
    author = models.TextField()
    by_agent = models.BooleanField()
    created_at = models.DateTimeField()
    destination = models.TextField()
    terms = models.TextField()  # written and read by the gate
    precondition = models.TextField()
    send_at = models.DateTimeField(null=True)  # it does not leave before this
    sources_of = models.IntegerField(null=True)  # the number of the earlier version whose sources it shares
    # The large columns come last, so that SQLite reads the others without paging through them.
    own_sources = models.TextField(default="", db_column="sources")
    payload = models.TextField()  # "" once purged

    operation_id: UUID
    shared_with: "Version | None" = None  # the version that `sources_of` names, once it has been read

    class Meta:
        constraints = [models.UniqueConstraint(fields=["operation", "number"], name="one_version_per_number")]
        indexes = [models.Index(fields=["content_hash"], name="version_content_hash")]

    def __str__(self) -> str:
        return f"version {self.number}"

    @property
    def sources(self) -> str:
        """A JSON list, or empty."""
        return self.own_sources or self.sources_holder.own_sources

    @property
    def sources_holder(self) -> "Version":
        if self.sources_of is None:
            return self
        if self.shared_with is None:
            holder = Version.objects.filter(operation_id=self.operation_id, number=self.sources_of)
            self.shared_with = holder.only("number", "own_sources").first() or Version()
        return self.shared_with

    def weight(self) -> int | None:
        """About how many bytes of plain text would cost as much to work with. None unless it is large."""
        weight = sum(len(getattr(self, name).encode()) for name in _CONTENT) + VALUE_WEIGHT * self.payload.count(",")
        return weight if weight > LARGE else None


def sharing_sources(versions: Iterable[Version]) -> list[Version]:
    """Let those that share sources find them among these, so that each text is in memory once."""
    versions = list(versions)
    by_number = {(version.operation_id, version.number): version for version in versions}
    for version in versions:
        if version.sources_of is not None:
            version.shared_with = by_number.get((version.operation_id, version.sources_of))
    return versions


def with_versions(operations: Iterable[Operation], *, lazily: bool = False) -> list[Operation]:
    """Load `current` for all of them with one query. `lazily` leaves large content unread until it is used."""
    operations = list(operations)
    missing = [operation for operation in operations if "current" not in operation.__dict__]
    large = [operation for operation in missing if lazily and operation.weight]
    whole = [operation for operation in missing if not (lazily and operation.weight)]
    versions = Version.objects.load(operation_id={op.id for op in whole}, number={op.version for op in whole})
    if large:
        found = Version.objects.filter(operation__in=large, number__in={op.version for op in large})
        versions += found.defer(*_CONTENT)
    by_number = {(version.operation_id, version.number): version for version in versions}
    for operation in missing:
        if (operation.id, operation.version) in by_number:
            operation.current = by_number[operation.id, operation.version]
    return operations
