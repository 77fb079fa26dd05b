from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import F, Q, Value
from django.db.models.functions import Coalesce, Least
from django.utils import timezone

from approvals.models import Person
from ledger.models import Operation
from ledger.models.operations import new_id

GROUP = "group "  # with its id, the text of a summary that stands for a group


class Topic(models.TextChoices):
    REVIEW = "review"  # one review round on one version
    ATTENTION = "trouble"  # an unknown send, or another that needs attention
    SUMMARY = "summary"  # stands for the cards of a burst
    BREAKER = "breaker"  # an open breaker, or a quota that is used up
    NOTICE = "notice"
    REMINDER = "reminder"
    HOME = "home"  # one person's Home tab


class CardQuerySet(models.QuerySet["Card"]):
    def touch(self, delay: float = 0) -> int:
        """Have them compared with the ledger again, within so many seconds."""
        due = Value(timezone.now() + timedelta(seconds=delay))
        return self.update(touches=F("touches") + 1, due_at=Least(Coalesce("due_at", due), due))

    def untried(self) -> "CardQuerySet":
        """Those that are certainly not in Slack."""
        return self.filter(ts="", tried_at=None)

    def add_notice(self, key: str, channel: str, text: str) -> None:
        """Once for each key."""
        self.get_or_create(topic=Topic.NOTICE, key=key, defaults={"channel": channel, "text": text})


class Card(models.Model):
    """Something that Slack shows, or has yet to show. It holds no content: that is read when it is drawn."""

    id = models.UUIDField(primary_key=True, default=new_id)
    topic = models.TextField(choices=Topic.choices)
    key = models.TextField()  # what it is about, within its topic
    operation = models.ForeignKey(Operation, models.CASCADE, null=True, related_name="+")
    version = models.IntegerField(default=0)
    text = models.TextField(default="")  # a notice's mrkdwn, a breaker's upstream, or a summary's topic or group
    summary = models.ForeignKey("self", models.DO_NOTHING, null=True, db_index=False, related_name="members")
    channel = models.TextField()
    thread_ts = models.TextField(default="")
    created_at = models.DateTimeField(default=timezone.now)
    remind_at = models.DateTimeField(null=True)

    due_at = models.DateTimeField(null=True, default=timezone.now)  # None while Slack shows the truth
    touches = models.BigIntegerField(default=0)
    ts = models.TextField(default="")  # the message, once it is posted
    tried_at = models.DateTimeField(null=True)  # a post began, and may have left a message that is not `ts`
    shown = models.TextField(default="")  # a digest of what Slack shows
    live = models.BooleanField(default=True)  # as last drawn, it still waited for something
    brief = models.BooleanField(default=False)  # Slack refused the whole content
    text_only = models.BooleanField(default=False)  # Slack refused the brief form too, so it has no blocks
    failures = models.IntegerField(default=0)  # tries in a row without a clear answer
    refusals = models.IntegerField(default=0)  # tries in a row that Slack refused
    refused_at = models.DateTimeField(null=True)  # the last of those
    failure = models.TextField(default="")

    objects: Any = CardQuerySet.as_manager()
    operation_id: UUID | None
    summary_id: UUID | None

    class Meta:
        constraints = [models.UniqueConstraint(fields=["topic", "key"], name="one_card_per_matter")]
        indexes = [
            models.Index(fields=["due_at"], name="card_due", condition=Q(due_at__isnull=False)),
            models.Index(fields=["summary"], name="card_folded", condition=Q(summary__isnull=False)),
            models.Index(fields=["topic"], name="card_live", condition=Q(live=True)),
            models.Index(fields=["remind_at"], name="card_reminder", condition=Q(remind_at__isnull=False)),
            models.Index(fields=["refused_at"], name="card_refused", condition=Q(refused_at__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"{self.topic} card {self.key}"

    @property
    def outage_kind(self) -> str:
        """For a breaker's topic: the `Upstream.trouble` that it tells of."""
        return "quota" if self.key.endswith(" quota") else "breaker"


class RateLimit(models.Model):
    """How much of one of Slack's rate limits is spent."""

    name = models.TextField(primary_key=True)
    spent_until = models.FloatField(default=0)  # Unix time

    def __str__(self) -> str:
        return self.name


class SlackAccountQuerySet(models.QuerySet["SlackAccount"]):
    def in_workspace(self, team_id: str) -> "SlackAccountQuerySet":
        return self.filter(team_id__in=["", team_id]).select_related("person")

    def member_id_of(self, person: Person) -> str:
        return self.filter(person=person).values_list("member_id", flat=True).first() or ""


class SlackAccount(models.Model):
    """The Slack user whose clicks count as this person's."""

    person = models.OneToOneField(Person, models.CASCADE, primary_key=True, related_name="+")
    team_id = models.CharField(max_length=32, blank=True)  # "" stands for the configured workspace
    member_id = models.CharField(max_length=32)

    objects: Any = SlackAccountQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team_id", "member_id"], name="one_person_per_member")]

    def __str__(self) -> str:
        return self.member_id
