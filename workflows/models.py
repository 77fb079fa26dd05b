from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Self
from uuid import UUID

from django.db import models
from django.db.models import Q
from django.utils import timezone

from ledger.models import Agent, Operation

if TYPE_CHECKING:
    from workflows.language.graph import Graph

ONCE = -1  # the item of a node that is in no loop
AGENT_PREFIX = "workflow."


class UndeletedManager(models.Manager["Workflow"]):
    def get_queryset(self) -> models.QuerySet["Workflow"]:
        return super().get_queryset().filter(deleted_at=None)


class Workflow(models.Model):
    name = models.TextField()
    # Proposes its sends, and has no token. A rename leaves it alone, since policies and the audit trail name it.
    agent = models.ForeignKey(Agent, models.PROTECT, related_name="+")
    active = models.ForeignKey("WorkflowVersion", models.PROTECT, null=True, related_name="+")
    allowed_agents = models.ManyToManyField(Agent, related_name="+")  # those that may start it by API
    next_tick = models.DateTimeField(null=True)
    tick_set_at_seq = models.IntegerField(default=0)  # the end of the system's trail when `next_tick` was set
    skip_reason = models.TextField(default="")  # why its last tick started no run
    deleted_at = models.DateTimeField(null=True)  # its versions and runs stay, as the record of what it sent

    objects = models.Manager["Workflow"]()
    undeleted = UndeletedManager()

    id: int
    agent_id: int
    active_id: int | None
    versions: "models.Manager[WorkflowVersion]"
    runs: "RunQuerySet"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name"], condition=Q(deleted_at=None), name="one_workflow_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def newest(self) -> "WorkflowVersion":
        return self.versions.latest("number")


class WorkflowVersion(models.Model):
    """A definition that was valid when it was saved. It never changes."""

    workflow = models.ForeignKey(Workflow, models.PROTECT, db_index=False, related_name="versions")
    number = models.IntegerField()
    author = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    text = models.TextField()

    id: int

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workflow", "number"], name="one_workflow_version_per_number")]

    def __str__(self) -> str:
        return f"version {self.number}"

    @cached_property
    def graph(self) -> "Graph":
        from workflows.language import parsing  # every command loads this module, and few need that

        return parsing.read_stored(self.text)


class RunQuerySet(models.QuerySet["WorkflowRun"]):
    def unfinished(self) -> Self:
        return self.filter(finished_at=None)

    def unpurged(self) -> Self:
        return self.filter(purged_at=None)

    def for_listing(self) -> Self:
        return self.select_related("workflow", "version").defer("input", "version__text").order_by("-id")


class WorkflowRun(models.Model):
    class State(models.TextChoices):
        RUNNING = "running"
        WAITING = "waiting"
        DONE = "done"
        STOPPED = "stopped"  # a send was rejected, or ended unsent in another way
        FAILED = "failed"
        CANCELLED = "cancelled"

    workflow = models.ForeignKey(Workflow, models.PROTECT, db_index=False, related_name="runs")
    version = models.ForeignKey(WorkflowVersion, models.PROTECT, db_index=False, related_name="+")
    key = models.TextField(null=True)  # a tick, or a caller's own key
    started_by = models.TextField()
    due_at = models.DateTimeField()  # its tick, or when it was asked for
    due_at_seq = models.IntegerField()  # a restore after this point of the system's trail may have lost part of it
    state = models.TextField(choices=State.choices, default=State.RUNNING)
    ticket = models.TextField(default="")  # of the one job that may write its results
    retries = models.IntegerField(default=0)
    finished_at = models.DateTimeField(null=True)
    purged_at = models.DateTimeField(null=True)
    input_digest = models.TextField()
    input = models.TextField()  # JSON; "" once purged

    objects: RunQuerySet = RunQuerySet.as_manager()  # type: ignore[assignment]

    id: int
    workflow_id: int
    results: "ResultQuerySet"

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workflow", "key"], name="one_workflow_run_per_key")]
        indexes = [
            models.Index(fields=["workflow", "id"], name="workflow_run_newest"),
            models.Index(fields=["workflow"], name="workflow_run_open", condition=Q(finished_at__isnull=True)),
            models.Index(fields=["finished_at"], name="workflow_run_unpurged", condition=Q(purged_at__isnull=True)),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        """Its name in the ledger, where its operations, calls and cost are. A rename does not change it."""
        return f"{self.workflow.agent.name.removeprefix(AGENT_PREFIX)}-{self.id}"

    @property
    def path(self) -> str:
        return f"/workflows/runs/{self.id}/"


class NodeState(models.TextChoices):
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    UNAVAILABLE = "unavailable"  # an optional read that failed; what follows runs without it
    SKIPPED = "skipped"  # a condition chose another branch
    STOPPED = "stopped"  # its send ended unsent, or something before it failed or stopped
    FAILED = "failed"


class ResultQuerySet(models.QuerySet["Result"]):
    def unsettled(self) -> Self:
        return self.filter(state__in=[NodeState.RUNNING, NodeState.WAITING])

    def for_display(self) -> Self:
        return self.defer("output").prefetch_related("operation").order_by("item")

    def failed_on_any_of(self, channels: Iterable[str]) -> Self:
        return self.filter(failed_on__gt="", failed_on__in=channels)  # the first test is the index's condition


class Result(models.Model):
    """Where one node stands in one run, for one item. A node that has not been reached has none."""

    run = models.ForeignKey(WorkflowRun, models.PROTECT, db_index=False, related_name="results")
    node = models.TextField()
    item = models.IntegerField(default=ONCE)
    state = models.TextField(choices=NodeState.choices, default=NodeState.RUNNING)
    detail = models.TextField(default="")
    # What is missing from the data behind its output: pairs of a line for the recipient and a warning for the reviewer.
    gaps = models.JSONField(default=list)
    cost = models.DecimalField(max_digits=21, decimal_places=9, default=Decimal(0))
    attempts = models.IntegerField(default=0)
    started_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(null=True)
    failed_on = models.TextField(default="")  # the channel whose owner has been handed its failure

    items = models.IntegerField(default=0)  # of a loop
    comments = models.JSONField(default=list)  # of an ai node: the changes that reviewers asked for
    operation = models.ForeignKey(Operation, models.PROTECT, null=True, related_name="+")
    comments_seen = models.IntegerField(default=0)  # of a send: how many had been worked into its text
    version_answered = models.IntegerField(default=0)  # of a send: the last one on which changes were asked for
    rewrites = models.IntegerField(default=0)
    obstacle = models.TextField(default="")  # of a send: why that request for changes got no new version
    edits_seen = models.IntegerField(default=0)  # of a send: how many hand edits of other sends it has followed
    outdated = models.BooleanField(default=False)  # it is being made again, because of a retry

    excerpt = models.TextField(default="")  # the start of its output, masked
    output = models.TextField(default="")  # JSON; last, so that SQLite reads the others without paging through it

    objects: ResultQuerySet = ResultQuerySet.as_manager()  # type: ignore[assignment]

    run_id: int
    operation_id: UUID | None

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "node", "item"], name="one_result_per_node")]
        indexes = [models.Index(fields=["failed_on", "run"], name="workflow_failures", condition=Q(failed_on__gt=""))]

    def __str__(self) -> str:
        return self.node if self.item == ONCE else f"{self.node}[{self.item}]"

    @property
    def settled(self) -> bool:
        return self.state not in (NodeState.RUNNING, NodeState.WAITING)

    @property
    def has_output(self) -> bool:
        return self.state in (NodeState.DONE, NodeState.UNAVAILABLE)

    @property
    def halts(self) -> bool:
        return self.state in (NodeState.STOPPED, NodeState.FAILED)


class WorkflowDraft(models.Model):
    """One request to a model for a workflow, and how validation and repair went."""

    name = models.TextField()  # of the workflow, which may not exist yet
    base = models.ForeignKey(WorkflowVersion, models.PROTECT, null=True, related_name="+")  # the version to change
    newest_seen = models.IntegerField(null=True)  # the workflow's newest version when its author began
    key = models.TextField(null=True, unique=True)  # so that a form that is posted twice asks once
    model = models.TextField()
    author = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    first_errors = models.JSONField(null=True)  # their codes; None if the model gave no draft
    last_errors = models.JSONField(default=list)
    repairs = models.IntegerField(default=0)
    trouble = models.TextField(default="")  # why there is no draft, or why a repair gave none
    cost = models.DecimalField(max_digits=21, decimal_places=9, default=Decimal(0))
    saved = models.ForeignKey(WorkflowVersion, models.PROTECT, null=True, related_name="drafts")
    wish = models.TextField()
    start = models.TextField(default="")  # what stood in the editor, with its masks; if empty, `base` is changed
    originals = models.JSONField(default=list)  # the texts that hold the secrets behind those masks
    text = models.TextField(default="")

    id: int

    def __str__(self) -> str:
        return f"draft {self.id}"

    @property
    def report(self) -> str:
        if self.first_errors is None:
            return "no draft" if self.finished_at else "drafting"
        if self.last_errors:
            return f"{len(self.last_errors)} unresolved"
        if self.first_errors:
            return f"{len(self.first_errors)} fixed"
        return "no errors"
