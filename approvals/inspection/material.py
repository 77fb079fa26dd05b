"""One version as text, with its secrets masked: what the judge and the check of figures both read."""

from contextlib import suppress
from dataclasses import dataclass

from adapters import exact
from adapters.preview import Body, Preview
from approvals import previews
from content import masking
from content.html import markup
from ledger.models import Operation, Version

Part = tuple[str, str]  # a label and a text


@dataclass(frozen=True)
class Material:
    preview: Preview
    sources: list[Part]

    @classmethod
    def masked(cls, preview: Preview, sources: list[Part]) -> "Material":
        return cls(preview.masked(), [(masking.mask(name), _masked(text)) for name, text in sources])

    @property
    def statements(self) -> list[Part]:
        """What the agent wrote for the recipient, without the plumbing around it."""
        found = [(body.label, readable(body)) for body in self.preview.bodies if not body.is_metadata]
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
