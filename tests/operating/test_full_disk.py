import os
import resource
from contextlib import contextmanager

import psutil
import pytest

from tests.accounts.steps import MIRA, fields_of
from tests.fakes.http import HANG
from tests.helpers import PASSWORD, http_channel, post, until


def limit_files(installation, size):
    """No file of the running Sendoff may grow past this, or be written to beyond it."""
    [started] = installation.processes.values()
    parent = psutil.Process(started.pid)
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


@contextmanager
def unwritable(installation):
    url = installation.env.get("DATABASE_URL")
    if url:
        set_read_only(url, "on")
    else:
        limit_files(installation, 4000)
    yield
    if url:
        set_read_only(url, "off")
    else:
        limit_files(installation, resource.RLIM_INFINITY)


def set_read_only(url, value):
    """As hosted PostgreSQL does when its disk fills up."""
    psycopg = pytest.importorskip("psycopg")
    with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as database:
        database.execute(f'ALTER DATABASE "{database.info.dbname}" SET default_transaction_read_only = {value}')
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        database.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")


@pytest.mark.database
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_the_browser_and_readyz_say_so_and_recover(installation, receiver):
    installation.configure(http_channel(receiver))
    installation.start("web")
    http, waiting = installation.http, installation.submit("crm", post())
    http.post("/accounts/login/", data=fields_of(http.get("/accounts/login/")) | {"login": MIRA, "password": PASSWORD})
    page = f"/operations/{waiting['id']}/"
    approval = fields_of(http.get(page)) | {"action": "approve"}
    new_agent = fields_of(http.get("/console/agents/")) | {"do": "add", "name": "biller"}
    http.post("/console/", data=new_agent | {"do": "resume"})  # leaves a message, whose showing writes the session

    with unwritable(installation):
        for answer in (http.post(page, data=approval), http.post("/console/agents/", data=new_agent)):
            assert answer.status_code == 503
            assert "Nothing was saved" in answer.text
        assert http.get("/").status_code == 200
        assert http.get(page).status_code == 200
        assert http.get("/healthz").status_code == 200
        ready = http.get("/readyz")
        assert ready.status_code == 503
        assert "cannot be written" in ready.text

    assert http.get("/readyz").status_code == 200
    assert installation.get(waiting)["state"] == "pending"
    assert http.post(page, data=approval).status_code == 302
    assert installation.get(waiting)["state"] == "approved"
    assert "sendoff_agent_" in http.post("/console/agents/", data=new_agent).text
