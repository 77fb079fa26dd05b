"""An agent records the steps of a run, so that a rerun does only what is unfinished."""

from decimal import ROUND_UP, Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from adapters import exact
from approvals.actions.answers import Refusal, agent_of, forbidden, parsed
from approvals.actions.bodies import Label
from approvals.permissions import Caller
from approvals.runs import FINISHED
from content import intake
from ledger.calls import budget
from ledger.config import Money
from ledger.models import Agent, Operation, Run, Step
from ledger.reasons import describe
from ledger.transitions import Change, transact

# What the cost columns hold. Rounding up keeps many tiny costs from adding up to nothing.
SMALLEST_COST = Decimal("0.000001")
Cost = Annotated[Money, AfterValidator(lambda cost: cost.quantize(SMALLEST_COST, ROUND_UP))]

_TROUBLE = {
    Step.Outcome.UNAVAILABLE: "could not reach its source, so its data is missing, not empty.",
    Step.Outcome.FAILED: "failed, so its result is missing.",
}
_LATE = "finished only on a later try. Whatever this run made before that may lack its result."


class StepStart(intake.Loose):
    run: Label
    name: Label = Field(description="Unique within the run")
    cost: Cost = Field(Decimal(0), description="What it is expected to cost; checked against the cap, not charged")


class StepRecord(StepStart):
    outcome: Step.Outcome = Field(
        Step.Outcome.DONE, description="`empty`: the source had nothing. `unavailable`: the source did not answer"
    )
    output: Any = Field(None, description="Any JSON. A rerun gets it back")
    warning: str = Field("", max_length=2000, description="What went wrong, or is missing. Reviewers see it")
    cost: Cost = Field(Decimal(0), description="What this try cost")
    nonce: str = Field("", max_length=255, description="Random for each try, so that sending it again costs nothing")


def find_run(caller: Caller, name: str, agent: str = "") -> Run:
    """An agent's own run or, for an admin, the named agent's."""
    if not isinstance(caller.who, Agent) and not caller.reads_all:
        raise forbidden("Only a run's agent, admins and auditors may read it.")
    if not isinstance(caller.who, Agent) and not agent:
        raise intake.Invalid([intake.fault(("agent",), "is required with a person's token")])
    runs = Run.objects.filter(agent=caller.who) if isinstance(caller.who, Agent) else Run.objects.all()
    if run := (runs.filter(agent__name=agent) if agent else runs).filter(name=name).first():
        return run
    raise Refusal(404, "not_found", "There is no such run: it has no step and no operation.")


def start_step(caller: Caller, body: Any) -> Step | None:
    """The step if it has finished; None if it is to run now. At the run's cap it is refused, and recorded as failed."""
    agent, fields = agent_of(caller), parsed(StepStart, body)
    step = Step.objects.filter(run__agent=agent, run__name=fields.run, name=fields.name).first()
    if step and step.outcome in FINISHED:
        return _with_output(step)
    spent = Run.objects.filter(agent=agent, name=fields.run).values_list("cost", flat=True).first()
    # A step is not one of the run's calls, so only the cap on cost is tried, on a stand-in.
    cap = describe(budget.spend(Run(cost=spent or Decimal(0)), fields.cost))
    if not cap:
        return None
    refused = StepRecord(run=fields.run, name=fields.name, outcome=Step.Outcome.FAILED, warning=f"Not started. {cap}")
    if (step := transact(lambda change: _record(change, agent, refused))).outcome in FINISHED:
        return _with_output(step)
    raise Refusal(409, "cap_reached", f"The step may not start. {cap}")


def record_step(caller: Caller, body: Any) -> Step:
    """The step as it now stands: the first record of a finished step wins. Every try's cost counts."""
    agent, fields = agent_of(caller), parsed(StepRecord, body)
    return _with_output(transact(lambda change: _record(change, agent, fields)))


def _with_output(step: Step) -> Step:
    """Running it again could repeat its effect, and a null would pass for its output."""
    if step.outcome in FINISHED and not step.output:
        raise Refusal(410, "purged", "The step has finished, but its output was purged. Start a run with a new name.")
    return step


def _record(change: Change, agent: Agent, fields: StepRecord) -> Step:
    run = budget.run(change, (agent.pk, fields.run))  # its lock covers its steps
    step = run.steps.filter(name=fields.name).first() or Step(run=run, name=fields.name, recorded_at=change.now)
    if fields.nonce and fields.nonce == step.nonce:
        return step
    step.nonce = fields.nonce
    step.cost, run.cost = (min(spent + fields.cost, budget.LARGEST_COST) for spent in (step.cost, run.cost))
    if step.outcome not in FINISHED:
        finished = fields.outcome in FINISHED
        late = finished and step.pk is not None and _went_on_without(run, step)
        step.outcome, step.warning = fields.outcome.value, _warning(fields, late)
        if finished:  # until then `recorded_at` stays the time of the first failure
            step.output, step.recorded_at = exact.dumps(fields.output).decode(), change.now
    step.save()
    return step


def _went_on_without(run: Run, step: Step) -> bool:
    """What was made while the step was missing is replayed on a rerun, so its reviewers must still be warned."""
    return (
        run.steps.filter(outcome__in=FINISHED, recorded_at__gt=step.recorded_at).exists()
        or Operation.objects.of_run(run.agent_id, run.name).filter(created_at__gt=step.recorded_at).exists()
    )


def _warning(fields: StepRecord, late: bool) -> str:
    said, trouble = fields.warning.strip(), _LATE if late else _TROUBLE.get(fields.outcome)
    if trouble:
        return f'Step "{fields.name}" {trouble} {said}'.strip()
    return said and f'Step "{fields.name}": {said}'
