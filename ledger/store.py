"""The `Site.store` of a running Sendoff: values that all processes and machines share, encrypted in the database.

Reading one takes both the secret key and the adapter's key for it, which holds a credential from sendoff.toml.
So a backup gives nothing away, even if it includes the secret key.
"""

import base64
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

import tenacity
from cryptography.fernet import Fernet, InvalidToken
from django.db import Error, connection
from django.db.models import Q
from django.db.models.functions import Now

from adapters.base import Store
from adapters.outcome import Outcome, OutcomeError, Verdict
from ledger.models import StoredSecret
from ledger.seals import keyed_hash

POLL = 0.05
GRACE = 30  # seconds that a holder has for saving, before it is taken for dead
KEEP_TRYING = 3600


def cipher(purpose: str, key: str) -> Fernet:
    """Encrypts under the secret key and `key`."""
    return Fernet(base64.urlsafe_b64encode(bytes.fromhex(keyed_hash(purpose, key))))


class DatabaseStore(Store):
    def update(self, key: str, change: Callable[[str], str], seconds: float) -> str:
        """The row is leased, not locked, so no transaction stays open while `change` calls a remote."""
        locker = cipher("stored secret", key)
        row_id, holder = keyed_hash("stored secret id", key), uuid4().hex
        try:
            row = _lease(row_id, holder, seconds)
            try:
                old = ""
                with suppress(InvalidToken):
                    old = locker.decrypt(row.value).decode()
                new = change(old)
                if new != old:
                    _save(row, locker.encrypt(new.encode()).decode())
                return new
            finally:
                with suppress(Error):  # the lease ends by itself
                    StoredSecret.objects.filter(id=row_id, holder=holder).update(holder="", held_until=None)
        finally:
            connection.close()


def _lease(row_id: str, holder: str, seconds: float) -> StoredSecret:
    give_up = time.monotonic() + seconds
    StoredSecret.objects.get_or_create(id=row_id)
    free = StoredSecret.objects.filter(Q(held_until=None) | Q(held_until__lt=Now()), id=row_id)
    while not free.update(holder=holder, held_until=Now() + timedelta(seconds=seconds + GRACE)):
        if time.monotonic() >= give_up:
            raise OutcomeError(Outcome(Verdict.UNREACHABLE, "Another process is still signing in.", "signing in"))
        time.sleep(POLL)
    return StoredSecret.objects.get(id=row_id)


# The new value exists nowhere else, so it waits out a database that is away.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(Error),
    wait=tenacity.wait_exponential(POLL, max=2),
    stop=tenacity.stop_after_delay(KEEP_TRYING),
    before_sleep=lambda _: connection.close(),
    reraise=True,
)
def _save(row: StoredSecret, value: str) -> None:
    """Also after the lease has ended, unless someone has stored a newer value since."""
    StoredSecret.objects.filter(id=row.id, value=row.value).update(value=value)
