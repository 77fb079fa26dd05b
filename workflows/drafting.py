"""A model drafts a workflow from a description. Only if validation finds errors is it asked to repair them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.utils import timezone

from adapters import exact
from approvals.actions import Refusal
from approvals.actions.answers import invalid
from approvals.config import config
from approvals.llm.client import Answer, ask
from approvals.llm.prompts import Prompt, render, unfenced
from content import intake, masking
from content.secrets.secret_shapes import MASK, MASK_START
from workflows import catalog
from workflows.language import format, parsing, validation
from workflows.language.graph import Error, Graph
from workflows.models import Workflow, WorkflowDraft, WorkflowVersion

JOB = "workflows.draft"
MAX_REPAIRS = 2
MAX_WISH = 10_000
COUNTED = 1000  # the newest drafts, in the statistics


@dataclass(frozen=True)
class Editing:
    """The editor as it stood when a draft was asked for."""

    text: str  # with its masks
    originals: Sequence[str]
    newest_seen: int
    form_key: str


def request(
    actor: str,
    name: str,
    wish: str,
    base: WorkflowVersion | None = None,
    model: str = "",
    *,
    editing: Editing | None = None,
) -> WorkflowDraft:
    """Record the wish. `write` or the job does the drafting. The same form, posted again, gives the same draft."""
    name, wish = catalog.checked_name(name), wish.strip()
    chosen = model or config().first_model
    if not 0 < len(wish) <= MAX_WISH or next(intake.unfit(wish), None):
        raise invalid([intake.fault(("description",), f"must be 1 to {MAX_WISH:,} characters of text")])
    if chosen not in config().models:
        raise Refusal(409, "no_model", f"Drafting needs a model: sendoff.toml has no [models.{model or 'NAME'}].")
    fields: dict[str, Any] = {"name": name, "wish": wish, "base": base, "model": chosen, "author": actor}
    if editing is None:
        return WorkflowDraft.objects.create(**fields)
    start = intake.printable(editing.text).strip()
    if len(start) > 4 * format.MAX_BYTES:
        raise invalid([intake.fault(("JSON",), f"is larger than {format.MAX_BYTES >> 20} MB")])
    originals = [text for text in dict.fromkeys(editing.originals) if masking.secrets_in(_decoded(text))]
    key = exact.sha256(editing.form_key or uuid4().hex, actor, name, wish, chosen, start)
    if not base and Workflow.undeleted.filter(name=name).exists() and not WorkflowDraft.objects.filter(key=key):
        raise Refusal(422, "exists", catalog.NAME_TAKEN)
    fields |= {"start": start, "originals": originals, "newest_seen": editing.newest_seen}
    return WorkflowDraft.objects.get_or_create(key=key, defaults=fields)[0]


def system_prompt(channels: Sequence[dict[str, str]], models: Sequence[str]) -> str:
    return render("workflows/draft_system.txt", channels=channels, models=models)


def draft_prompt(system: str, wish: str, base: str, errors: Sequence[Error] = ()) -> Prompt:
    return Prompt(render("workflows/draft.txt", wish=wish, base=base, errors=errors), system)


def repair_prompt(system: str, wish: str, draft: str, errors: Sequence[Error]) -> Prompt:
    return Prompt(render("workflows/repair.txt", wish=wish, draft=draft, errors=errors), system)


def _channels() -> list[dict[str, str]]:
    return [
        {
            "name": name,
            "adapter": channel.config.adapter,
            "destination": exact.dumps(masking.mask_destination(channel.adapter.destination())).decode(),
            "schema": exact.dumps(channel.adapter.schema()).decode(),
        }
        for name, channel in config().routes.items()
        if channel.adapter.is_delivered_by_sendoff
    ]


@dataclass(frozen=True)
class _Attempt:
    text: str  # as the model wrote it, masks included
    graph: Graph
    errors: list[Error]

    @property
    def badness(self) -> tuple[bool, int]:
        """Text that is not even JSON has a single error, and is still the worst."""
        return not self.graph.nodes, len(self.errors)


def write(draft: WorkflowDraft) -> None:
    """Draft, validate, repair and validate again. A draft with no errors left is saved as an inactive version."""
    system = system_prompt(_channels(), list(config().models))
    best = _attempt(draft, draft_prompt(system, draft.wish, *_starting_point(draft)))
    if best:
        draft.first_errors = [found.code for found in best.errors]
        while best.errors and draft.repairs < MAX_REPAIRS and not draft.trouble:
            draft.repairs += 1
            repaired = _attempt(draft, repair_prompt(system, draft.wish, best.text, best.errors))
            best = min(best, repaired or best, key=lambda attempt: attempt.badness)
        draft.last_errors = [found.code for found in best.errors]
        draft.text = exact.pretty(best.graph.document) if best.graph.nodes else best.text
    with transaction.atomic():
        try:
            if best and not best.errors:
                draft.saved = catalog.save_edited(draft.author, draft.name, draft.base, best.graph, draft.newest_seen)
        except Refusal as refusal:
            draft.trouble = refusal.message
        draft.finished_at = timezone.now()
        draft.save()


def _starting_point(draft: WorkflowDraft) -> tuple[str, list[Error]]:
    """What the model is to change, masked, and the errors that it has."""
    text = draft.start
    if not text and draft.base:
        text = draft.base.text
    if not text:
        return "", []
    graph = parsing.read_text(text)
    if graph.nodes:
        text = exact.dumps(masking.mask_value(graph.document)).decode()
    return text, validation.errors_in(graph)


def _attempt(draft: WorkflowDraft, prompt: Prompt) -> _Attempt | None:
    purpose, failure = "workflow draft", "The model gave no draft"
    if draft.repairs:
        purpose, failure = "workflow repair", "The repair gave nothing"
    # Asked for as text: a reply that is not JSON is a draft with an error, which the repair can be told of.
    answer = ask(draft.model, prompt, purpose=purpose)
    draft.cost += answer.usage.cost
    if not isinstance(answer, Answer):
        draft.trouble = f"{failure}, because {answer.reason}."
        return None
    text = unfenced(answer.value)
    graph = unmasked(parsing.read_text(text), draft.base, [*draft.originals, draft.start, draft.wish])
    return _Attempt(text, graph, validation.errors_in(graph) or list(validation.emptiness(graph)))


def _decoded(text: str) -> Any:
    """Without its masks, which `masking.unmask` would take for ordinary text."""
    text = MASK.sub("", text)
    return parsing.read_text(text).document or text


def unmasked(graph: Graph, base: WorkflowVersion | None, originals: Sequence[str]) -> Graph:
    """Its author saw the secrets of those as masks, and a mask must never be saved in place of one."""
    if not graph.nodes or MASK_START not in exact.dumps(graph.document).decode():
        return graph
    shown: dict[str, Any] = {"originals": list(map(_decoded, originals))}
    if base:
        shown |= base.graph.document
    try:
        return parsing.read(masking.unmask(graph.document, shown, ()))
    except intake.Invalid as made_up:
        graph.errors += [Error(fault.path, fault.message, "bad_value") for fault in made_up.faults]
        return graph


def statistics() -> dict[str, Any]:
    newest = WorkflowDraft.objects.filter(first_errors__isnull=False).order_by("-id")
    drafts = list(newest.values_list("first_errors", "last_errors")[:COUNTED])
    found = Counter(code for first, _ in drafts for code in first)
    left = Counter(code for _, last in drafts for code in last)
    clean = sum(not first for first, _ in drafts)
    unresolved = sum(bool(last) for _, last in drafts)
    repaired = len(drafts) - clean - unresolved
    counts: dict[str, Any] = {"drafts": len(drafts), "clean": clean, "repaired": repaired, "unresolved": unresolved}
    if repaired or unresolved:
        counts["repair_rate"] = round(100 * repaired / (repaired + unresolved))
    return counts | {"kinds": [(code, found[code], left[code]) for code, _ in (found | left).most_common()]}
