import os
import resource

import psutil
import pytest

from tests.fakes.http import HANG
from tests.helpers import http_channel, post, until


def limit_files(installation, size):
    """No file of the running Sendoff may grow past this, or be written to beyond it."""
    parent = psutil.Process(installation.processes["serve"].pid)
    for process in (parent, *parent.children(recursive=True)):
        process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_new_work_and_loses_nothing(on_sqlite, installation, receiver):
    installation.configure(http_channel(receiver, "retry = { timeout = 200 }", "concurrency = 1"))
    receiver.script("/held", HANG)
    installation.start("serve")
    held = installation.approved("crm", post("held"))
    until(lambda: receiver.to("/held"))
    queued, waiting = installation.approved("crm", post("queued")), installation.submit("crm", post("waiting"))

    def offer(number):
        body = {"channel": "crm", "key": f"k{number}", "payload": post(json={"text": os.urandom(100_000).hex()})}
        return body, installation.api(installation.agent, "/operations", body)

    limit_files(installation, 3_000_000)
    taken = []
    while (offered := offer(len(taken)))[1].status_code == 201:
        taken.append(offered[1].json())
        assert len(taken) < 100
    body, refusal = offered
    assert refusal.status_code == 503 and "full" in refusal.json()["detail"]

    limit_files(installation, 40_000)  # not even a small write fits; the log still does
    receiver.release()
    assert installation.decide(waiting).status_code == 503
    until(lambda: "could not record" in installation.log())
    assert installation.get(queued)["state"] == "approved" and not receiver.to("/queued")

    limit_files(installation, resource.RLIM_INFINITY)
    installation.reaches(held, "sent"), installation.reaches(queued, "sent")
    assert installation.api(installation.agent, "/operations", body).status_code == 201
    assert taken and all(installation.get(op)["payload"] == op["payload"] for op in [*taken, waiting])
    assert [request.path for request in receiver.requests] == ["/v1/held", "/v1/queued"]
    installation.cli("verify")
