"""Which processes are running, and whose configuration acts."""

import logging
import os
import socket
import threading
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version
from uuid import uuid4

from django.core.exceptions import ImproperlyConfigured
from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from ledger.config import config
from ledger.models import Control, Process
from ledger.seals import own_key_check
from ledger.transitions.change import SYSTEM, Change, transact

logger = logging.getLogger(__name__)

FORGET_AFTER = timedelta(days=1)


def check_key() -> None:
    """Refuse to add to a trail that another key signed: it could never be verified again."""
    expected = own_key_check()
    if not Control.objects.get().key_check:
        Control.objects.filter(key_check="").update(key_check=expected)
    if Control.objects.get().key_check != expected:
        raise ImproperlyConfigured(
            "This database belongs to another secret key. Copy the file secret.key from the home that created it, "
            "or set SENDOFF_SECRET_KEY to its content."
        )


def take_over() -> None:
    """Make this process's configuration the one that acts."""

    def work(change: Change) -> None:
        change.upstreams(config().channels)
        control = change.lock_control()
        if control.config_digest != config().digest:
            control.config_digest = config().digest
            change.note_system("config.changed", SYSTEM, digest=control.config_digest)

    transact(work)


def living() -> QuerySet[Process]:
    return Process.objects.filter(heartbeat_at__gt=timezone.now() - timedelta(seconds=config().lease))


def a_worker_is_acting() -> bool:
    return living().filter(role=Process.Role.WORKER, config_digest__in=Control.objects.values("config_digest")).exists()


class Heartbeat:
    """Shows this process as alive for as long as the `with` block runs."""

    def __init__(self, role: Process.Role) -> None:
        now = timezone.now()
        self.process = Process(
            id=uuid4(),
            role=role,
            host=socket.gethostname(),
            pid=os.getpid(),
            version=version("sendoff"),
            config_digest=config().digest,
            started_at=now,
            heartbeat_at=now,
        )
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    def __enter__(self) -> Process:
        Process.objects.filter(heartbeat_at__lt=timezone.now() - FORGET_AFTER).delete()
        self.process.save()
        self._thread.start()
        return self.process

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join(5)

    def _keep_beating(self) -> None:
        was_outdated = False
        while not self._ended.wait(config().lease / 3):
            try:
                self.process.heartbeat_at = timezone.now()
                self.process.save()
                outdated = Control.objects.get().is_outdated
                if outdated and not was_outdated:
                    logger.warning("A process with another sendoff.toml has started. This one is outdated: restart it.")
                was_outdated = outdated
            except Error as error:
                logger.warning("No heartbeat was written: %s", error)
                connection.close()
        with suppress(Error):  # it then counts as alive for one more lease
            self.process.delete()
        connection.close()
