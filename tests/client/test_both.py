"""The clients' guarantees: one set of cases, which the Python client and the TypeScript client both run."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.client.conftest import ROOT
from tests.client.driving import Client, Driver, Raised
from tests.fakes.http import DROP, Answer
from tests.helpers import mail, missing, until

JS = ROOT / "client-js"
CARRIERS = ["post", "courier"]


@pytest.fixture(scope="module")
def compiled():
    """The folder of client-js's compiled tests."""
    if not shutil.which("node") or not (JS / "node_modules").exists():
        missing("Node with the packages of client-js (make client-js/node_modules)")
    shutil.rmtree(JS / "build", ignore_errors=True)
    subprocess.run(["node", "node_modules/typescript/bin/tsc", "--noCheck"], cwd=JS, check=True)
    return JS / "build" / "test"


@pytest.fixture(scope="module", params=["python", "typescript"])
def start_driver(request):
    if request.param == "typescript":
        command = ["node", request.getfixturevalue("compiled") / "driver.js"]
    else:
        command = [sys.executable, ROOT / "tests/client/driver.py"]
    return lambda: Driver(command, os.environ | {"PYTHONPATH": str(ROOT / "client")})


@pytest.fixture(scope="module")
def driver(start_driver):
    with closing(start_driver()) as started:
        yield started


@pytest.fixture
def client(driver, server):
    return Client(driver, server.url, server.agent)


@pytest.fixture
def proxied(client, proxy):
    return client.but(url=proxy.url)


@pytest.fixture
def order(tag):
    return {"order": tag, "amount": Decimal("10.5")}


def raised(name, call, *args, **options):
    with pytest.raises(Raised, match=f"^{name}: ") as caught:
        call(*args, **options)
    return caught.value


def amounts(client):
    return [run["arguments"]["amount"] for run in client.runs]


def test_the_typescript_clients_own_tests(compiled, server):
    """Its JSON, its schemas and signals, and its wrapper under the real AI SDK."""
    env = os.environ | {"SENDOFF_URL": server.url, "SENDOFF_TOKEN": server.agent, "REVIEWER_TOKEN": server.admin}
    command = ["node", "--test", "--test-timeout=180000", *compiled.glob("*.test.js")]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


# Submit, wait, revise and cancel


def test_submit_revise_and_wait(client, mira, mails, tag):
    operation = client.submit("mail", mail(tag), title="Report")
    mira.decides("request_changes", comment="Shorter")
    operation = client.wait(operation)
    assert (operation["state"], operation["comment"]) == ("changes_requested", "Shorter")
    client.revise(operation, mail(tag, text="Short."))
    mira.will()
    assert client.wait(operation["id"])["sent"]
    assert [sent.text.strip() for sent in mails.about(tag)] == ["Short."]
    assert raised("Conflict", client.cancel, operation).operation["sent"]


def test_a_wait_that_runs_out_returns_the_pending_operation(client, tag):
    operation = client.wait(client.submit("mail", mail(tag)), timeout=0.1)
    assert operation["underway"]
    assert client.cancel(operation)["state"] == "cancelled"


def test_a_twin_comes_back_as_the_real_outcome(client, mira, tag):
    first = client.submit("mail", mail(tag))
    mira.decides("reject", comment="Wrong quarter")
    again = client.wait(client.submit("mail", mail(tag)))
    assert (again["id"], again["twin"], again["comment"]) == (first["id"], True, "Wrong quarter")
    assert client.submit("mail", mail(tag), repeat_of=first)["state"] == "pending"


def test_other_content_under_a_key_is_a_conflict(client, tag):
    client.submit("mail", mail(tag), key=tag)
    assert raised("Conflict", client.submit, "mail", mail(tag, text="Other"), key=tag).code == "key_conflict"


def test_lost_replies_change_nothing(proxied, proxy, mira, tag):
    proxy.lose_first_replies()
    operation = proxied.submit("mail", mail(tag))
    assert not operation["twin"]
    assert proxied.revise(operation, mail(tag, to="Hana <hana@example.test>"))["version"] == 2
    assert raised("Conflict", proxied.revise, operation, mail(tag, text="From a stale copy")).code == "stale"
    assert proxied.cancel(operation)["state"] == "cancelled"
    assert len(mira.operations()) == 1


def test_a_time_is_set_and_cleared_although_replies_are_lost(proxied, proxy, tag):
    proxy.lose_first_replies()
    time = datetime.now(UTC) + timedelta(days=1)
    operation = proxied.submit("mail", mail(tag), send_at=time)
    assert datetime.fromisoformat(operation["send_at"]) == time
    assert proxied.revise(operation, mail(tag), send_at="now")["send_at"] is None


def test_a_proxys_404_after_a_lost_reply_is_no_refusal(proxied, proxy, mira, tag):
    proxy.lose_first_replies()
    proxy.before = lambda _: Answer(404, b"404 page not found") if len(proxy.requests) == 2 else None
    assert proxied.submit("mail", mail(tag))["id"] == mira.operations()[0]["id"]


def test_busy_answers_are_retried(proxied, proxy, tag):
    busy = [Answer(502, b"<html>"), Answer(429, {}, {"Retry-After": "0"})]
    proxy.before = lambda _: busy and busy.pop()
    assert proxied.submit("mail", mail(tag))["state"] == "pending"


def test_a_pause_beyond_its_patience_is_a_refusal(proxied, proxy, tag):
    proxy.before = lambda _: Answer(429, {"code": "too_many_pending", "detail": "Wait."}, {"Retry-After": "3600"})
    assert raised("Refused", proxied.submit, "mail", mail(tag)).code == "too_many_pending"


def test_silence_hands_back_the_key(proxied, proxy, tag):
    proxy.after = lambda *_: DROP
    silence = raised("Unreachable", proxied.but(patience=0.2).submit, "mail", mail(tag))
    proxy.after = lambda *_: None
    assert not proxied.submit("mail", mail(tag), key=silence.key)["twin"]


@pytest.mark.parametrize("outage", [DROP, Answer(404, b"404 page not found")], ids=["silence", "404"])
def test_in_an_outage_a_wait_returns_what_it_last_saw(client, proxied, proxy, tag, outage):
    operation = client.submit("mail", mail(tag))
    proxy.before = lambda _: outage
    assert proxied.wait(operation, timeout=0.1) == operation


def test_a_wait_survives_a_restart_and_a_crash_of_the_server(client, server, mira, tag):
    waiting = client.but(patience=0).start("wait", client.submit("mail", mail(tag)), timeout=180)
    for number in (signal.SIGTERM, signal.SIGKILL):
        server.stop("web", number=number)
        server.start("web")
    mira.decides()
    assert waiting.result()["sent"]


def test_numbers_keep_their_value_both_ways(client, server, tag):
    arguments = {"id": 2**64 - 1, "amount": Decimal("1234567890.12345678901234567891"), "price": Decimal("10.50")}
    operation = client.submit("tools", {"tool": tag, "arguments": arguments})
    assert client.get(operation)["payload"]["arguments"] == arguments
    assert str(arguments["amount"]) in server.api(server.agent, f"/operations/{operation['id']}").text


def test_lists_follow_their_pages(client, server, tag):
    items = [{"channel": "tools", "payload": {"tool": f"{tag}-{n}"}, "run": tag} for n in range(103)]
    for part in (items[:100], items[100:]):
        server.api(server.agent, "/batch/operations", {"items": part}).raise_for_status()
    assert len({operation["id"] for operation in client.list(run=tag, state="pending", limit=102)}) == 102
    assert {"mail", "tools"} <= {channel["name"] for channel in client.channels()}


def test_reviews_show_the_proposal_beside_what_was_approved(client, mira, tag):
    operation = client.submit("tools", {"tool": tag, "arguments": {"amount": 10}})
    mira.decides(arguments={"amount": 7}, comment="Less")

    def listed():
        return [each for each in client.reviews(channel="tools", outcome=["edited"]) if each["id"] == operation["id"]]

    [review] = until(listed)
    assert [review[side]["arguments"] for side in ("proposed", "approved")] == [{"amount": 10}, {"amount": 7}]


def test_a_callback_url_is_passed_on(client, receiver, tag):
    invalid = raised("Invalid", client.submit, "mail", mail(tag), callback_url=f"{receiver.url}/not-allowed")
    assert "admin" in invalid.errors[0]["message"]


def test_faults_name_their_cause(client, receiver):
    invalid = raised("Invalid", client.submit, "mail", mail("\ud83d", to="nobody"))
    assert {fault["path"].split("[")[0] for fault in invalid.errors} == {"payload.to", "payload.subject"}
    assert "not the id" in raised("Refused", client.get, "../channels").message
    assert "valid token" in raised("Refused", client.but(token="sendoff_agent_wrong").channels).message
    assert "SENDOFF_TOKEN" in raised("SendoffError", client.but(token="two\nlines").channels).message
    assert "SENDOFF_URL must be" in raised("SendoffError", client.but(url="localhost:8000").channels).message
    receiver.script("/api/v1/channels", Answer(200, b"<html>Sign in"))
    assert "not as Sendoff does" in raised("Refused", client.but(url=receiver.url).channels).message


def test_a_redirect_is_not_followed(proxied, proxy, receiver, tag):
    proxy.before = lambda _: Answer(307, b"", {"Location": f"{receiver.url}/elsewhere"})
    assert "pointing to" in raised("Refused", proxied.submit, "mail", mail(tag)).message
    assert receiver.requests == []


# Ask


def test_a_choice_comes_back_although_replies_are_lost(proxied, proxy, mira, tag):
    proxy.lose_first_replies()
    mira.will("answer", answer="courier", comment="It is urgent.")
    answered = proxied.ask(tag, choices=CARRIERS)
    assert (answered["answer"], answered["comment"]) == ("courier", "It is urgent.")
    assert len(mira.operations()) == 1


def test_an_answer_to_a_schema_keeps_its_types(client, mira, tag):
    schema = {"type": "object", "properties": {"order": {"type": "integer"}, "opened": {"type": "boolean"}}}
    mira.will("answer", answer={"order": 2**63 + 1, "opened": False})
    assert client.ask(tag, schema=schema)["answer"] == {"order": 2**63 + 1, "opened": False}


def test_after_a_time_out_asking_again_finds_the_answer(client, mira, tag):
    raised("Pending", client.ask, tag, choices=CARRIERS, timeout=0)
    mira.decides("answer", answer="post")
    assert client.ask(tag, choices=CARRIERS)["answer"] == "post"


@pytest.mark.parametrize("difference", ["key", "reason", "title", "repeats"])
def test_the_same_words_about_something_else_are_asked_anew(client, mira, tag, difference):
    mira.will("answer", answer="post")
    client.ask(tag, choices=CARRIERS)
    raised("Pending", client.ask, tag, choices=CARRIERS, timeout=0, **{difference: tag})


def test_of_two_open_questions_in_the_same_words_each_finds_its_own_answer(client, mira, tag):
    raised("Pending", client.ask, tag, choices=CARRIERS, timeout=0, title="Order 1")
    mira.decides("answer", answer="post")
    raised("Pending", client.ask, tag, choices=CARRIERS, timeout=0, title="Order 2")
    assert client.ask(tag, choices=CARRIERS, timeout=0, title="Order 1")["answer"] == "post"


def test_a_declined_question_has_no_answer(client, mira, tag):
    mira.will("reject", comment="Ask shipping")
    assert "Ask shipping" in raised("Rejected", client.ask, tag, choices=CARRIERS).message


def test_a_question_is_no_gate(client, order):
    raised("Invalid", client.gate, order, channel="ask")
    assert client.runs == []


# Gate


def test_it_runs_once_with_the_approved_arguments_and_a_replay_returns_the_result(client, mira, order):
    mira.will(arguments={"amount": 7.25})
    assert client.gate(order) == client.gate(order) == {"refunded": Decimal("7.25")}
    assert amounts(client) == [Decimal("7.25")]


def test_an_argument_keeps_every_digit(client, mira, order):
    amount = Decimal("0.10000000000000000001")
    mira.will()
    assert client.gate(order | {"amount": amount}) == client.gate(order | {"amount": amount}) == {"refunded": amount}


@pytest.mark.parametrize(("decision", "name"), [("reject", "Rejected"), ("request_changes", "ChangesRequested")])
def test_without_approval_it_does_not_run(client, mira, order, decision, name):
    raised("Pending", client.gate, order, timeout=0)
    mira.decides(decision, comment="Too much")
    assert "Too much" in raised(name, client.gate, order).message
    assert client.runs == []


@pytest.mark.parametrize(("tool", "edit"), [("refund", {"amount": "a lot"}), ("refund", {"fee": 1}), ("wipe", {})])
def test_an_edit_that_does_not_fit_fails_without_running(client, mira, order, tool, edit):
    mira.will(payload={"tool": tool, "arguments": order | {"amount": 10.5} | edit})
    assert "Not run" in raised("Failed", client.gate, order).message
    assert client.runs == []


@pytest.mark.parametrize(
    ("does", "name", "tries"),
    [
        ("crash", "Unknown", 1),
        ("no_effect", "Failed", 1),
        ("listed_no_effect", "Failed", 1),
        ("retry", "Failed", 3),
        ("listed_retry", "Failed", 3),
    ],
)
def test_only_an_error_that_promises_no_effect_is_a_failure(client, mira, order, does, name, tries):
    mira.will()
    raised(name, client.gate, order, does=does)
    assert raised(name, client.gate, order, does=does).operation["attempts"] == tries
    assert client.runs == client.runs[:1] * tries  # under one request id


def test_a_call_that_ran_with_an_error_is_known_and_asks_again(client, mira, order):
    mira.will()
    assert raised("RanWithError", client.gate, order, does="tool_error").operation["receipt"]["result"] == {"status": 1}
    raised("Pending", client.gate, order, timeout=0)


def test_of_many_callers_one_runs_it_and_all_get_its_result(client, mira, order, tag):
    calls = [client.start("gate", order, key=tag) for _ in range(8)]
    mira.decides()
    assert [call.result() for call in calls] == [{"refunded": order["amount"]}] * 8
    assert len(client.runs) == 1


def test_lost_replies_to_the_claim_and_the_report_still_run_it_once(proxied, proxy, mira, order):
    proxy.lose_first_replies()
    mira.will()
    proxied.gate(order)
    assert len(proxied.runs) == 1
    assert [operation["state"] for operation in mira.operations()] == ["sent"]


def test_a_result_is_returned_even_if_it_cannot_be_reported(proxied, proxy, mira, order):
    proxy.before = lambda request: DROP if request.path.endswith("/outcome") else None
    raised("Pending", proxied.gate, order, timeout=0)
    mira.decides()
    assert proxied.but(patience=0).gate(order) == {"refunded": order["amount"]}


def test_a_result_that_is_no_json_is_returned_and_the_call_is_done(client, mira, order):
    mira.will()
    assert [client.gate(order, does="return_no_json") for _ in range(2)] == ["no JSON", None]


def test_repeats_asks_again_for_what_was_done(client, mira, order):
    for _ in range(2):
        mira.will()
        client.gate(order, repeats=True)
    second, first = mira.operations()
    assert second["repeat_of"] == first["id"]
    assert len(client.runs) == 2


def test_heartbeats_go_on_while_it_runs_and_a_killed_one_is_unknown_for_good(
    start_driver, client, proxy, server, mira, order
):
    with closing(start_driver()) as doomed:
        Client(doomed, proxy.url, server.agent).start("gate", order, does="hang")
        operation = mira.decides()
        until(lambda: len(proxy.to("/heartbeat")) >= 2)
    server.reaches(operation, "unknown")
    raised("Unknown", client.gate, order)
    server.resolve(operation, "resend")
    client.gate(order)
    assert len(client.runs) == 1
