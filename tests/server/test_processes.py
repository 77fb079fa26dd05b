"""Real processes: crashes, freezes, races and shutdown."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.fakes.http import HANG, Answer, Receiver
from tests.fakes.smtp import MailServer
from tests.helpers import http_channel, mail, post, smtp_channel, until
from tests.installation import Installation

pytestmark = pytest.mark.database


@pytest.fixture(scope="module")
def remotes():
    with MailServer() as mailbox, Receiver() as receiver:
        yield mailbox, receiver


@pytest.fixture(scope="module")
def running(install, remotes):
    installation = install()
    installation.configure(smtp_channel(remotes[0]), http_channel(remotes[1], "breaker.threshold = 50"))
    installation.start("worker", "web")
    yield installation
    installation.close()


def test_a_worker_killed_after_the_server_took_the_mail_does_not_repeat_it(running, remotes):
    operation = running.approved("mail", mail("[hang] killed"))
    until(lambda: remotes[0].about("killed"))
    for state in ("unknown", "unknown"):
        running.stop("worker")
        running.start("worker")
        running.reaches(operation, state)
    running.reaches(running.approved("mail", mail("after the restarts")), "sent")
    assert len(remotes[0].about("killed")) == 1


def test_a_slow_send_keeps_its_lease_and_blocks_nothing(running, remotes):
    remotes[1].script("/slow", Answer(200, delay=running.lease * 2))
    running.start("worker 2")
    slow = running.approved("crm", post("slow"))
    with ThreadPoolExecutor(20) as pool:
        others = list(pool.map(lambda n: running.approved("crm", post(f"{n}/meanwhile")), range(20)))
    assert running.api(running.agent, f"/operations/{slow['id']}?wait=60").json()["state"] == "sent"
    assert [running.reaches(operation, "sent")["attempts"] for operation in others] == [1] * 20
    assert (len(remotes[1].to("/slow")), len(remotes[1].to("/meanwhile"))) == (1, 20)
    running.stop("worker 2")


def test_two_workers_share_a_channels_rate(installation):
    with MailServer() as mailbox:
        installation.configure(smtp_channel(mailbox, "rate = { count = 4, per = 0.5 }"))
        installation.start("worker 1", "worker 2", "web")
        with ThreadPoolExecutor(8) as pool:
            operations = list(pool.map(lambda n: installation.approved("mail", mail(f"Paced {n}")), range(24)))
        for operation in operations:
            installation.reaches(operation, "sent")
    arrivals = sorted(each.at for each in mailbox.mails)
    assert len(arrivals) == 24
    assert min(later - earlier for earlier, later in zip(arrivals, arrivals[4:], strict=False)) >= 0.5


def test_a_frozen_workers_send_becomes_unknown_and_its_late_success_counts(running, remotes):
    remotes[1].script("/frozen", HANG)
    operation = running.approved("crm", post("frozen"))
    until(lambda: remotes[1].to("/frozen"))
    running.freeze("worker")
    running.start("worker 2")
    running.reaches(operation, "unknown")
    remotes[1].release()
    running.send_signal("worker", signal.SIGCONT)
    running.reaches(operation, "sent")
    assert len(remotes[1].to("/frozen")) == 1
    running.stop("worker 2")


def test_racing_requests_make_one_operation_and_one_decision(running, remotes):
    def offer(number):
        body = {"channel": "mail", "payload": mail("race")} | ({"key": "race"} if number % 2 else {})
        return running.api(running.agent, "/operations", body)

    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(offer, range(12)))
        [created] = [answer.json() for answer in answers if answer.status_code == 201]
        assert {answer.json().get("operation", answer.json())["id"] for answer in answers} == {created["id"]}
        decided = list(pool.map(lambda word: running.decide(created, word), ["approve", "reject"] * 4))
    [winner] = [answer.json()["state"] for answer in decided if answer.status_code == 200]
    running.reaches(created, "sent" if winner == "approved" else "rejected")
    assert len(remotes[0].about("race")) == (winner == "approved")


def test_waiting_agents_hold_no_thread_and_wake_together(running):
    operation = running.submit("mail", mail("awaited"))
    assert running.api(running.agent, f"/operations/{operation['id']}?wait=0.2").json()["state"] == "pending"
    request = (
        f"GET /api/v1/operations/{operation['id']}?wait=60 HTTP/1.0\r\nAuthorization: Bearer {running.agent}\r\n\r\n"
    )
    waits = [socket.create_connection(("127.0.0.1", running.port)) for _ in range(300)]
    for wait in waits:
        wait.sendall(request.encode())
    running.get(operation)
    [web] = psutil.Process(running.processes["web"].pid).children()
    assert web.num_threads() < 50
    running.decide(operation)
    for wait in waits:
        with wait, wait.makefile("rb") as answer:
            assert b'"state":"sent"' in answer.read()


def test_oversized_requests_and_foreign_hosts_are_refused(running):
    large = b" " * (10 * 2**20 + 1)
    for content in (large, iter([large])):
        headers = {"Authorization": f"Bearer {running.agent}"}
        assert running.http.post("/api/v1/operations", content=content, headers=headers).json()["code"] == "too_large"
    assert running.http.get("/api/v1/docs", headers={"Host": "other.example"}).json()["code"] == "wrong_host"
    assert running.http.get("/healthz", headers={"Host": "other.example"}).status_code == 200


def test_what_was_acknowledged_survives_a_crash_of_everything(running, remotes):
    running.stop("worker")
    approved, pending = running.approved("mail", mail("survivor 1")), running.submit("mail", mail("survivor 2"))
    running.stop("web")
    running.start("worker", "web")
    running.decide(pending)
    assert [running.reaches(operation, "sent")["attempts"] for operation in (approved, pending)] == [1, 1]


def test_ctrl_c_lets_sends_in_flight_finish_and_answers_waiting_agents(installation, receiver):
    installation.configure(http_channel(receiver))
    installation.start("serve")
    receiver.script("/call", HANG)
    operation = installation.approved("crm", post())
    family = psutil.Process(installation.processes["serve"].pid)
    with ThreadPoolExecutor() as pool:
        wait = pool.submit(installation.api, installation.agent, f"/operations/{operation['id']}?wait=50")
        until(lambda: receiver.requests and len(family.children(recursive=True)) > 4, "the send and the job cluster")
        time.sleep(0.5)
        children = family.children(recursive=True)
        installation.send_signal("serve", signal.SIGINT)
        assert wait.result().json()["state"] == "sending"
    receiver.release()
    assert installation.processes.pop("serve").wait(60) == 0
    until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), "all to end")
    installation.start("web")
    assert installation.get(operation)["state"] == "sent"
    assert "Traceback" not in installation.log()


def test_a_child_that_dies_is_replaced_and_orphans_end(installation):
    installation.start("web")
    parent = psutil.Process(installation.processes["web"].pid)
    [first] = parent.children()
    first.kill()
    [second] = until(lambda: [child for child in parent.children() if child != first])
    assert installation.http.get("/healthz").is_success
    parent.kill()
    until(lambda: not second.is_running() or second.status() == "zombie")


@pytest.mark.slow
def test_an_empty_home_is_set_up_privately_even_by_two_commands_at_once(tmp_path):
    fresh = Installation(tmp_path)
    fresh.env["SENDOFF_HOME"] = str(home := tmp_path / "new/home")
    try:
        fresh.start("worker", "serve")
        link = until(lambda: next((line for line in fresh.log().splitlines() if line.startswith(fresh.url)), None))
        assert httpx.get(link, trust_env=False, follow_redirects=True).is_success
        assert "Traceback" not in fresh.http.get("/nowhere").text + fresh.log()
        assert {path.stat().st_mode & 0o077 for path in (home, *home.iterdir())} == {0}
        assert "# [channels.mail]" in (home / "sendoff.toml").read_text()
        assert fresh.run("web", "--port", fresh.port).stderr.startswith("sendoff: Cannot listen")
    finally:
        fresh.close()
