import threading
from types import SimpleNamespace

import pytest
from django.db import connection

from approvals import audit
from tests.helpers import http_channel, post


def faults(*anchors):
    return [str(fault) for fault in audit.verify(anchors)]


def in_thread(work):
    def run():
        try:
            work()
        finally:
            connection.close()

    thread = threading.Thread(target=run)
    thread.start()
    return thread


@pytest.fixture
def trail(world, receiver):
    """A revised, commented, retried and sent operation, a rejected one and a pending one, all under a checkpoint."""
    world.configure(http_channel(receiver, "not_applied = [503]", "retry = { backoff = 0.01 }"))
    receiver.script("/second", 503, 200)
    about = {"key": "k1", "title": "plantedtitle", "reason": "plantedreason", "warnings": ["plantedwarning"]}
    sources = [{"name": "CRM", "text": "plantedsource"}]
    sent = world.revise(world.submit("crm", post("plantedfirst"), sources=sources, **about), post("second"))
    sent = world.reaches(world.decide(sent, comment="plantedcomment"), "sent")
    rejected = world.decide(world.submit("crm", post("plantedrejected")), "reject", comment="plantedrefusal")
    pending = world.submit("crm", post("waiting"))
    world.run_jobs()
    return SimpleNamespace(sent=sent, rejected=rejected, pending=pending)
