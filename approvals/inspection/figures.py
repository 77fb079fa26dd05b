"""Checks a version's figures against its sources: at once if it is small, else in the background.

The judge reads the same `Material`.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass
from uuid import UUID

from adapters import exact
from adapters.fields import count
from adapters.preview import Body, Preview
from approvals import previews
from approvals.inspection.flags import Flag
from approvals.inspection.models import FigureCheck
from content import masking
from content.figures import checking
from content.figures.checking import Check, Figure
from content.html import markup
from ledger import jobs
from ledger.models import Operation, Version
from ledger.transitions import Change, transact

Part = tuple[str, str]  # a label and a text
JOB = "judge.figures"
SMALL = 50_000  # characters of payload and sources; a table of that size takes about as long as a page may
NOTHING = Check(0, 0, [])


@dataclass(frozen=True)
class Material:
    preview: Preview
    sources: list[Part]

    @classmethod
    def masked(cls, preview: Preview, sources: list[Part]) -> "Material":
        return cls(preview.masked(), [(masking.mask(name), _masked(text)) for name, text in sources])

    @property
    def _own_words(self) -> list[Body]:
        return self.preview.written if self.preview.quotes_thread else self.preview.bodies

    @property
    def statements(self) -> list[Part]:
        """What the agent wrote for the recipient, without the plumbing around it."""
        found = [(body.label, readable(body)) for body in self._own_words if not body.is_metadata]
        return [self.preview.heading, *found] if self.preview.heading else found


def material_of(operation: Operation, version: Version) -> Material | None:
    """None once it is purged."""
    preview = previews.unmasked(operation, version)
    if preview is None:
        return None
    return Material.masked(preview, [(s["name"], s["text"]) for s in exact.loads(version.sources or "[]")])


def readable(body: Body, *, links: bool = False) -> str:
    if body.format != "html":
        return body.text
    reading = markup.read(body.text)
    targets = [f"Link: {link.text} → {link.target}" for link in reading.links if links]
    # Without its tags, a secret can come together, or come to stand beside its name.
    return masking.mask("\n".join([reading.text, *reading.labels, *targets]))


def _masked(source: str) -> str:
    """A source is often an API's reply, whose secrets are known by their field names."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        if source.lstrip().startswith(("{", "[")):
            value = exact.loads(source)
            masked = masking.mask_value(value)
            return source if masked is value else exact.pretty(masked)
    return masking.mask(source)


def figure_check(operation: Operation) -> Check | None:
    """Of the current version. None while it is under way."""
    if operation.purged_at or not operation.current.sources:
        return NOTHING
    version = operation.current
    if len(version.payload) + len(version.sources) <= SMALL:
        return _check(operation)
    if stored := FigureCheck.objects.filter(operation_id=operation.id, version=version.number).first():
        return Check(**stored.result | {"listed": [Figure(**figure) for figure in stored.result["listed"]]})
    jobs.enqueue(JOB, str(operation.id))
    return None


def about_figures(checked: Check | None) -> list[Flag]:
    if not checked or not checked.missing:
        return []
    return [Flag("warning", "figures", f"{count(checked.missing, 'figure')} without a source.")]


def check_and_store(id: UUID) -> None:
    seen = Operation.objects.get(id=id)
    stored = FigureCheck.objects.filter(operation_id=id, version=seen.version)
    if stored.exists():
        return
    checked = _check(seen)

    def apply(change: Change) -> None:
        operation = change.operations([id])[id]
        if not operation.purged_at:
            FigureCheck.objects.create(operation_id=id, version=seen.version, result=asdict(checked))
            facts = {"of_version": seen.version, "figures_without_a_source": checked.missing}
            change.note(operation, "advice.given", "judge", **facts)

    transact(apply)


def _check(operation: Operation) -> Check:
    material = material_of(operation, operation.current)
    return checking.check(material.statements, material.sources) if material else NOTHING
