"""An eligible reviewer looks behind a mask. That goes on the audit trail."""

from uuid import UUID

from adapters import exact
from approvals import previews
from approvals.actions.answers import Refusal, find, in_transaction
from approvals.actions.context import context_for
from approvals.permissions import Caller
from content import masking
from ledger.config import config
from ledger.models import Operation, Version
from ledger.transitions import Change


def reveal(caller: Caller, id: UUID | str, number: int, mask: str) -> str:
    """The value behind one mask in version `number`, or in what the agent wrote about it."""
    found = find(caller, id)
    version = found.versions.filter(number=number).first()
    secret = _secrets(found, version).get(mask) if version else None

    def apply(change: Change) -> str:
        context = context_for(change, caller, found.id, "reveal")
        if not context.may_approve:
            raise context.refuse("reveal", "Only someone who may approve it can reveal a value.")
        if secret is None:
            raise Refusal(404, "not_found", "That mask stands for nothing in this version.", context.operation)
        context.note("secret.revealed", mask=mask, of_version=number, via=caller.via)
        return secret

    return in_transaction(apply)


def _secrets(operation: Operation, version: Version) -> dict[str, str]:
    sources = [text for source in exact.loads(version.sources or "[]") for text in source.values()]
    about = masking.secrets_in([operation.title, operation.reason, *operation.warnings, *sources])
    preview = previews.unmasked(operation, version)
    found = about | (preview.secrets() if preview else {})
    # A credential in the channel's address is not the agent's to show, nor the reviewer's to see.
    shown = str(masking.mask_destination(exact.loads(version.destination)))
    today = config().routes.get(operation.channel)
    address = version.destination + (today.unmasked_destination if today else "")
    return {mask: secret for mask, secret in found.items() if secret not in address or secret in shown}
