"""One version of an operation, ready for templates/web/preview.html."""

from dataclasses import dataclass
from functools import cached_property

from adapters import exact, masking
from adapters.fields import count
from adapters.preview import Body, Preview
from approvals.callers import Caller
from approvals.inspection import flags, previews, recipients
from approvals.inspection.recipients import Party
from approvals.judge.sourcing import figure_check
from ledger.models import Operation, Version


@dataclass(frozen=True)
class Showing:
    reader: Caller
    operation: Operation
    version: Version

    @property
    def is_current(self) -> bool:
        return self.version.number == self.operation.version

    @cached_property
    def preview(self) -> Preview | None:
        return previews.masked(self.operation, self.version)

    @cached_property
    def parties(self) -> list[Party]:
        return recipients.parties(self.operation, self.preview) if self.preview else []

    @cached_property
    def flags(self) -> list[flags.Flag]:
        if not self.is_current or self.operation.final:
            return []
        found = flags.flags_for(self.operation, self.preview, self.reader, self.parties)
        if (checked := figure_check(self.operation)) and checked.missing:
            found.append(flags.Flag("warning", "figures", f"{count(checked.missing, 'figure')} without a source."))
        return [flag for flag in found if flag.code not in ("outside", "first_time")]  # badges on the recipients

    @property
    def headline(self) -> str:
        """The fact that says most: a mail's subject, or a request's summary."""
        facts = dict(self.preview.facts if self.preview else ())
        return facts.get("Subject") or facts.get("Summary", "")

    @property
    def facts(self) -> list[tuple[str, str]]:
        return [fact for fact in (self.preview.facts if self.preview else ()) if fact[0] not in ("Subject", "Summary")]

    @property
    def bodies(self) -> list[Body]:
        """HTML first, since that is what most recipients see."""
        return sorted(self.preview.bodies if self.preview else (), key=lambda body: body.format != "html")

    @property
    def hides_words(self) -> bool:
        return any(flag.code == "hidden" for flag in self.flags)

    @cached_property
    def sources(self) -> list[dict[str, str]]:
        sources = exact.loads(self.version.sources or "[]")
        return [{key: masking.mask(text) for key, text in source.items()} for source in sources]

    @cached_property
    def masks(self) -> list[str]:
        if self.preview is None:
            return []
        operation = self.operation
        texts = [
            *previews.texts_of(self.preview),
            *(file.content.decode(errors="ignore") for file in self.preview.attachments),
            *map(masking.mask, [operation.title, operation.reason, *operation.warnings]),
            *(text for source in self.sources for text in source.values()),
        ]
        return list(dict.fromkeys(mask for text in texts for mask in masking.MASK.findall(text)))
