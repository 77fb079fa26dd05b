"""Which processes are running. Each follows the revisions of the configuration."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta
from importlib.metadata import version
from uuid import uuid4

from django.core.exceptions import ImproperlyConfigured
from django.db import Error, connection
from django.db.models import QuerySet
from django.utils import timezone

from ledger.config import config, take_up
from ledger.models import Control, Process
from ledger.seals import own_key_check

logger = logging.getLogger(__name__)

FORGET_AFTER = timedelta(days=1)
FOLLOW_EVERY = 1.0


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


def living() -> QuerySet[Process]:
    return Process.objects.filter(heartbeat_at__gt=timezone.now() - timedelta(seconds=config().lease))


def a_worker_is_acting() -> bool:
    return living().filter(role=Process.Role.WORKER).exists()


class Heartbeat:
    """Shows this process as alive, and has it take up each revision, for as long as the `with` block runs."""

    def __init__(self, role: Process.Role) -> None:
        now = timezone.now()
        self.process = Process(
            id=uuid4(),
            role=role,
            host=socket.gethostname(),
            pid=os.getpid(),
            version=version("sendoff"),
            started_at=now,
            heartbeat_at=now,
        )
        self._beaten_at = float("-inf")
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    def __enter__(self) -> Process:
        Process.objects.filter(heartbeat_at__lt=timezone.now() - FORGET_AFTER).delete()
        self._beat()
        self._thread.start()
        return self.process

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join(5)

    def _beat(self) -> None:
        take_up()
        process, used = self.process, (config().revision, config().unusable)
        if used != (process.revision, process.unusable) or time.monotonic() - self._beaten_at >= config().lease / 4:
            process.revision, process.unusable = used
            process.heartbeat_at = timezone.now()
            process.save()
            self._beaten_at = time.monotonic()

    def _keep_beating(self) -> None:
        while not self._ended.wait(min(config().lease / 3, FOLLOW_EVERY)):
            try:
                self._beat()
            except Exception as error:
                logger.warning("No heartbeat was written: %s", error, exc_info=not isinstance(error, Error))
                connection.close()
        with suppress(Error):  # it then counts as alive for one more lease
            self.process.delete()
        connection.close()
