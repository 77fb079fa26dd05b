"""A stored version as a preview, whatever has happened to its channel or its content since."""

from contextlib import suppress

from adapters import exact, masking
from adapters.preview import Body, Preview
from approvals.config import config
from ledger.models import Operation, Version


def unmasked(operation: Operation, version: Version | None = None) -> Preview | None:
    """Of the current version unless another is given. None once it is purged."""
    version, channel = version or operation.current, config().routes.get(operation.channel)
    if not version.payload:
        return None
    if channel:
        with suppress(ValueError):
            return channel.adapter.preview(channel.adapter.thaw(version.payload), exact.loads(version.basis or "{}"))
    return Preview("request", "Approve", bodies=[Body("Payload", exact.pretty(exact.loads(version.payload)), "json")])


def masked(operation: Operation, version: Version | None = None) -> Preview | None:
    preview = unmasked(operation, version)
    return preview and masking.mask_preview(preview)


def texts_of(preview: Preview) -> list[str]:
    """All its text, but for the content of attachments."""
    return [
        *map(str, preview.recipients),
        *(value for _, value in preview.facts),
        *(body.text for body in preview.bodies),
        *(file.name for file in preview.attachments),
    ]
