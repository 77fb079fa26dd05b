"""One version as text, with its secrets masked: what the judge and the check of figures both read."""

import html
import re
from contextlib import suppress
from dataclasses import dataclass

import nh3

from adapters import exact, masking
from adapters.preview import Body, Preview
from approvals.config import config
from ledger.models import Version

Part = tuple[str, str]  # a label and a text

_BLOCK_TAG = re.compile(r"<(?=/?(?:p|div|br|li|tr|h[1-6])\b)", re.IGNORECASE)
_CELL_TAG = re.compile(r"<(?=t[dh]\b)", re.IGNORECASE)


@dataclass(frozen=True)
class Material:
    preview: Preview
    sources: list[Part]

    @classmethod
    def masked(cls, preview: Preview, sources: list[Part]) -> "Material":
        return cls(masking.mask_preview(preview), [(masking.mask(name), _masked(text)) for name, text in sources])

    @property
    def statements(self) -> list[Part]:
        """What the agent wrote for the recipient, without the plumbing around it."""
        facts = [(label, text) for label, text in self.preview.facts if label in ("Subject", "Summary")]
        bodies = [body for body in self.preview.bodies if body.format != "diff" and body.label != "Headers"]
        return facts + [(body.label, readable(body)) for body in bodies]


def material_of(channel: str, version: Version) -> Material | None:
    """None if it was purged, or its channel is gone or now takes other payloads."""
    route = config().routes.get(channel)
    if route is None or not version.payload:
        return None
    try:
        preview = route.adapter.preview(route.adapter.thaw(version.payload), exact.loads(version.basis))
    except ValueError:
        return None
    return Material.masked(preview, [(s["name"], s["text"]) for s in exact.loads(version.sources or "[]")])


def readable(body: Body, *, links: bool = False) -> str:
    if body.format != "html":
        return body.text
    spaced = _CELL_TAG.sub("\t<", _BLOCK_TAG.sub("\n<", body.text))
    # Without its tags, a secret can come together, or come to stand beside its name.
    return masking.mask(html.unescape(nh3.clean(spaced, tags={"a"} if links else set(), link_rel=None)).strip())


def _masked(source: str) -> str:
    """A source is often an API's reply, whose secrets are known by their field names."""
    with suppress(ValueError, ArithmeticError, RecursionError):
        if source.lstrip().startswith(("{", "[")):
            masked = masking.mask_value(value := exact.loads(source))
            return source if masked is value else exact.pretty(masked)
    return masking.mask(source)
