"""Asks the model about one version, and records its scores or why there are none."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals.explanations import warnings_for
from approvals.inspection.material import material_of
from approvals.judge.briefing import briefing
from approvals.judge.config import JudgeConfig
from approvals.judge.models import Advice
from approvals.llm.client import Answer, ask
from content import masking
from ledger.models import Operation
from ledger.transitions import Change, transact

PURPOSE = ACTOR = "judge"
GIVEN = "advice.given"
MAX_TRIES = 3

Delay = tuple[str, float]  # why no version can be judged for now, and for how many seconds


def judge_version(judge: JudgeConfig, row: Advice) -> Delay | None:
    """Returns a delay if the model cannot be asked about any version for now."""
    # Counted beforehand, so that a version which crashes the judge cannot do so for ever.
    Advice.objects.filter(id=row.id).update(tries=row.tries + 1)
    if row.tries >= MAX_TRIES:
        _record(row, why_none="the judge broke off each time that it tried; the log has the cause")
        return None
    operation = Operation.objects.get(id=row.operation_id)
    material = material_of(operation, operation.versions.get(number=row.version))
    if material is None:
        _record(row, why_none="its content has been purged")
        return None
    warnings = "\n".join(warnings_for([operation])[operation.id])
    claims = [("Title", operation.title), ("Reason", operation.reason), ("Warnings", warnings)]
    brief = briefing(material, claims, judge.rubric_for(operation.channel) or {}, judge.max_characters)
    # No run is named: the judge must not use up the caps that the operation's own send needs.
    result = ask(judge.model, brief.prompt, schema=brief.schema, purpose=PURPOSE)
    if isinstance(result, Answer):
        scores = [_score(name, **given) for name, given in result.value.model_dump().items()]
        _record(row, scores=scores, model=result.model, unseen=brief.unseen, why_none="")
    elif result.retry_after is None or (result.usage.requests and row.tries + 1 == MAX_TRIES):
        _record(row, why_none=result.reason)
    elif result.usage.requests:
        _record(row, why_none=result.reason, due_at=timezone.now() + timedelta(seconds=result.retry_after))
    else:
        Advice.objects.filter(id=row.id).update(tries=row.tries)
        return result.reason, result.retry_after
    return None


def _score(criterion: str, score: int, reason: str) -> dict[str, Any]:
    return {"criterion": criterion, "score": score, "reason": " ".join(masking.excerpt(reason, 300).split())}


def _record(row: Advice, **fields: Any) -> None:
    def apply(change: Change) -> None:
        operation = change.operations([row.operation_id])[row.operation_id]
        stored = Advice.objects.filter(id=row.id)
        if operation.purged_at:
            stored.delete()
        elif stored.update(**{"due_at": None} | fields) and (fields.get("scores") or not row.why_none):
            # The scores are numbers alone: the reasons may quote content, which an event must not hold.
            scores = {score["criterion"]: score["score"] for score in fields.get("scores", ())}
            change.note(operation, GIVEN, ACTOR, of_version=row.version, scores=scores)

    transact(apply)
