"""Asks the model about one version, and records its scores or why there are none."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any

from django.utils import timezone
from pydantic import AfterValidator, BaseModel, Field, WithJsonSchema, create_model

from adapters.fields import count
from adapters.preview import Attachment
from approvals.explanations import warnings_for
from approvals.inspection.figures import Material, Part, material_of, readable
from approvals.judge.config import JudgeConfig
from approvals.judge.models import Advice
from approvals.llm.client import Answer, ask
from approvals.llm.prompts import Prompt, render
from content import masking
from content.intake import Loose, Whole
from ledger.models import Operation
from ledger.transitions import Change, transact

_OUR_TAGS = re.compile(r"<(?=[\s/]{0,20}(?:proposal|claims|sources|part)\b)", re.IGNORECASE)
# Half an address or half a card number would get no placeholder, so a cut takes the whole of it.
_SEVERED = re.compile(r"[!-~\u00c0-\u024f]{0,320}(?:[\d\s()+./-]{0,40}(?<=[\d+]))?")
PURPOSE = ACTOR = "judge"
GIVEN = "advice.given"
MAX_TRIES = 3

Delay = tuple[str, float]  # why no version can be judged for now, and for how many seconds


def _in_words(reason: str) -> str:
    # A server that enforces the schema makes even a model that understood nothing fill it in.
    if not any(map(str.isalpha, reason)):
        raise ValueError("must be given in words")
    return reason


class Score(Loose):
    reason: Annotated[str, Field(min_length=1), AfterValidator(_in_words)]
    score: Annotated[Whole, Field(ge=1, le=5), WithJsonSchema({"type": "integer", "enum": [1, 2, 3, 4, 5]})]


@dataclass(frozen=True)
class Briefing:
    prompt: Prompt
    schema: type[BaseModel]
    unseen: list[str]  # what the judge was not shown, in words


def briefing(material: Material, claims: list[Part], rubric: dict[str, str], limit: int) -> Briefing:
    """`claims` are the agent's own words about its proposal."""
    said = [(label, masking.mask(text)) for label, text in claims if text]
    groups = {"proposal": list(_proposal(material)), "claims": said, "sources": material.sources}
    texts = {name: [f"{label}:\n{text}" for label, text in parts] for name, parts in groups.items()}
    sizes = {name: sum(map(len, parts)) for name, parts in texts.items()}
    shown, unseen = {}, []
    for (name, parts), room in zip(texts.items(), _shares(list(sizes.values()), limit), strict=True):
        cut = [_shortened(text, share) for text, share in zip(parts, _shares(list(map(len, parts)), room), strict=True)]
        shown[name] = [_OUR_TAGS.sub("&lt;", text) for text in cut]
        if sizes[name] > room:
            unseen.append(f"{sizes[name] - room:,} of the {sizes[name]:,} characters of the {_CALLED[name]}")
    if binary := sum(_text_of(attachment) is None for attachment in material.preview.attachments):
        unseen.append(f"the content of {count(binary, 'binary file')}")
    system = render("judge_system.txt", rubric=list(rubric.items()))
    text = render("judge.txt", kind=material.preview.kind, unseen=unseen, **shown)
    fields: dict[str, Any] = {f"criterion_{n}": (Score, Field(alias=name)) for n, name in enumerate(rubric)}
    return Briefing(Prompt(text, system), create_model("Scores", __base__=Loose, **fields), unseen)


_CALLED = {"proposal": "proposal", "claims": "agent's notes", "sources": "sources"}


def _proposal(material: Material) -> Iterator[Part]:
    preview = material.preview
    recipients = [(to.role, to.address) for to in preview.recipients]
    yield "Action", "\n".join([preview.consequence, *(f"{name}: {text}" for name, text in recipients + preview.facts)])
    yield from ((body.label, readable(body, links=True)) for body in preview.bodies)
    for file in preview.attachments:
        yield f"Attachment {file.name}", _text_of(file) or f"({count(len(file.content), 'byte')}, not shown)"


def _text_of(attachment: Attachment) -> str | None:
    if attachment.text:
        return attachment.text
    with suppress(UnicodeDecodeError):
        if b"\0" not in attachment.content:
            return attachment.content.decode()
    return None


def _shares(sizes: list[int], room: int) -> list[int]:
    """Short parts stay whole, and the long ones share what is left equally."""
    shares = sizes.copy()
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], room // (len(sizes) - done))
        room -= shares[index]
    return shares


def _shortened(text: str, room: int) -> str:
    """Keeps the end as well, where signatures and account numbers stand."""
    if len(text) <= room:
        return text
    head = _from_a_whole_word(text[: room - room // 4][::-1])[::-1]
    tail = _from_a_whole_word(text[len(text) - room // 4 :])
    return f"{head}\n[… cut …]\n{tail}"


def _from_a_whole_word(text: str) -> str:
    return _SEVERED.sub("", text, count=1)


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
