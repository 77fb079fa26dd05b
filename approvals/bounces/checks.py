from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Error, Info

from adapters.outcome import Outcome
from approvals.bounces import reading
from approvals.bounces.models import Mailbox
from ledger.checks import PROBE_SECONDS, doctor_check


@doctor_check
def mailboxes(**kwargs: Any) -> Iterator[CheckMessage]:
    stored = Mailbox.objects.in_bulk()
    for name, channel in reading.channels().items():
        found = reading.fetch(channel, stored.get(name) or Mailbox(name), PROBE_SECONDS)
        if isinstance(found, Outcome):
            yield Error(f"they go unnoticed. {found.detail}", obj=f"bounces of {name}")
        else:
            yield Info("its mailbox can be read", obj=f"bounces of {name}")
