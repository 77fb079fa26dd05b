"""Puts each pending operation with those that it is like. Submitting knows nothing of this."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Subquery

from adapters import exact
from adapters.preview import Preview
from approvals import previews
from approvals.groups import parts
from approvals.groups.models import Lock, Member
from content.alike import likeness
from ledger.models import Operation, with_versions
from ledger.seals import keyed_hash
from ledger.states import State

MIN_SIZE = 5
MIN_WORDS = 5  # that messages to the same people must share. A group of shorter notes saves no reading.
MAX_LENGTH = 100_000  # characters of text; a longer one is reviewed on its own page
RECENT = 200  # of one agent and channel, that a new operation is compared with
COMPARED = 3  # of those, for each group
AT_ONCE = 50  # payloads in memory


class Sketch(NamedTuple):
    words: set[int]  # empty for what is never grouped
    recipients: str


def unsorted() -> list[UUID]:
    """The pending operations whose current version has not been compared yet, oldest first."""
    compared = Member.objects.filter(pk=OuterRef("id"), version=OuterRef("version"))
    # With an order or a limit, PostgreSQL may walk all operations instead of the pending ones.
    return sorted(Operation.objects.filter(~Exists(compared), state=State.PENDING).values_list("id", flat=True))


def sort(ids: Collection[UUID]) -> None:
    """Find the groups of those among these that are pending. It is safe to repeat, and beside another process."""
    ordered = sorted(ids)
    for start in range(0, len(ordered), AT_ONCE):
        some = ordered[start : start + AT_ONCE]
        known = dict(Member.objects.filter(operation_id__in=some).values_list("operation_id", "version"))
        pending = [op for op in Operation.objects.load(id=some) if op.state == State.PENDING]
        new = with_versions(sorted((op for op in pending if known.get(op.id) != op.version), key=lambda op: op.id))
        if new:
            _store({operation: _sketch(previews.unmasked(operation)) for operation in new})


def forget_settled() -> None:
    # With a join, SQLite starts from the operations and reads them all.
    state = Subquery(Operation.objects.filter(id=OuterRef("operation_id")).values("state"))
    settled = Member.objects.alias(state=state).exclude(state=State.PENDING)
    if settled.exists():
        with transaction.atomic():
            _lock()
            groups = set(settled.filter(is_grouped=True).values_list("group_id", flat=True))
            settled.delete()
            _recount(groups)


def _sketch(preview: Preview | None) -> Sketch:
    if preview is None or preview.kind == "question" or _length(preview) > MAX_LENGTH:
        return Sketch(set(), "")
    texts = [text for label, text in preview.facts if label in ("Subject", "Tool", "Method", "URL", "Path", "Template")]
    for body in preview.written:
        if not body.is_metadata:
            texts.append(likeness.without_markup(body.text) if body.format == "html" else body.text)
    recipients = ""
    if preview.is_message:
        recipients = keyed_hash("group", " ".join(to.address for to in preview.recipients))[:16]
    return Sketch(set(likeness.sketch(texts)), recipients)


def _length(preview: Preview) -> int:
    """Of all that its row would have to hold."""
    texts = [*previews.texts_of(preview), *map(str, preview.thread), *map(parts.text_of, preview.attachments)]
    return sum(len(text) for text in texts if text)


def _similarity(first: Sketch, second: Sketch) -> float:
    if first.recipients and first.recipients == second.recipients and len(first.words & second.words) < MIN_WORDS:
        return 0
    return likeness.similarity(first.words, second.words)


def _scope(operation: Operation) -> str:
    """Whoever may see one member may see all, so a group's size or title gives nothing away."""
    return exact.sha256(str(operation.agent_id), operation.channel, operation.audience)[:32]


def _lock() -> None:
    """Two jobs that sort at once would each start a group for the same mails."""
    Lock.objects.select_for_update().get_or_create(id=1)


@transaction.atomic
def _store(sketches: dict[Operation, Sketch]) -> None:
    _lock()
    earlier = Member.objects.defer("outline").in_bulk([operation.id for operation in sketches])
    candidates = {scope: _recent_groups(scope) for scope in set(map(_scope, sketches))}
    members = []
    for operation, sketch in sketches.items():
        scope, before = _scope(operation), earlier.get(operation.id)
        if before and before.is_grouped and before.scope == scope and sketch.words:
            group = before.group_id  # however it was revised, its row will show
        else:
            group = _closest(sketch, candidates[scope]) or uuid4()
        if len(candidates[scope][group]) < COMPARED:
            candidates[scope][group].append(sketch)
        stored = [sorted(sketch.words), sketch.recipients]
        members.append(Member(pk=operation.id, group_id=group, version=operation.version, scope=scope, sketch=stored))
    changing = ["group_id", "version", "scope", "sketch", "outlined_for"]
    Member.objects.bulk_create(members, update_conflicts=True, update_fields=changing, unique_fields=["operation"])
    _recount({member.group_id for member in [*members, *earlier.values()]})


def _recent_groups(scope: str) -> dict[UUID, list[Sketch]]:
    found: dict[UUID, list[Sketch]] = defaultdict(list)
    recent = Member.objects.filter(scope=scope).order_by("-operation_id").values_list("group_id", "sketch")[:RECENT]
    for group, (words, recipients) in reversed(list(recent)):
        if len(found[group]) < COMPARED:
            found[group].append(Sketch(set(words), recipients))
    return found


def _closest(sketch: Sketch, groups: dict[UUID, list[Sketch]]) -> UUID | None:
    """Of the groups that it is like, a larger one comes first, so that an odd member does not split its group."""
    alike = []
    for group, others in groups.items():
        best = max(_similarity(sketch, other) for other in others)
        if best >= likeness.ALIKE or (best >= likeness.ALIKE / 2 and _adds_to(sketch, others)):
            alike.append((best + 0.1 * len(others), group))
    return max(alike)[1] if alike else None


def _adds_to(sketch: Sketch, others: list[Sketch]) -> bool:
    """Whether it has all that they share. A short message with a sentence added is to stand out among them."""
    shared = set.intersection(*(other.words for other in others))
    return len(others) == COMPARED and len(shared) >= MIN_WORDS and shared <= sketch.words


def _recount(groups: Iterable[UUID]) -> None:
    sizes = Member.objects.filter(group_id__in=groups).values_list("group_id").annotate(size=Count("*"))
    large = {group for group, size in sizes if size >= MIN_SIZE}
    Member.objects.filter(group_id__in=large, is_grouped=False).update(is_grouped=True)
    Member.objects.filter(group_id__in=set(groups) - large, is_grouped=True).update(is_grouped=False)


def groups_of(ids: Iterable[UUID]) -> dict[UUID, UUID]:
    """The group of each of these operations that is in one."""
    ordered = list(ids)
    found: dict[UUID, UUID] = {}
    for start in range(0, len(ordered), 1000):
        members = Member.objects.filter(operation_id__in=ordered[start : start + 1000], is_grouped=True)
        found.update(members.values_list("operation_id", "group_id"))
    return found
