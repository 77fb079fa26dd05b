import asyncio
import json
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendoff_client import AsyncSendoff, Conflict, Invalid, Refused, Sendoff, SendoffError, Unreachable, exact
from tests.fakes.http import DROP, Answer
from tests.helpers import mail, until


def test_submit_revise_and_wait(sendoff, mira, mails, tag):
    operation = sendoff.submit("mail", mail(tag), title="Report")
    mira.decides("request_changes", comment="Shorter")
    operation = sendoff.wait(operation)
    assert (operation.state, operation.comment) == ("changes_requested", "Shorter")
    operation = sendoff.revise(operation, mail(tag, text="Short."))
    mira.will()
    assert sendoff.wait(operation.id).sent
    assert [sent.text.strip() for sent in mails.about(tag)] == ["Short."]
    with pytest.raises(Conflict, match="has been sent") as late:
        sendoff.cancel(operation)
    assert pickle.loads(pickle.dumps(late.value)).operation.sent


def test_a_wait_that_runs_out_returns_the_pending_operation(sendoff, tag):
    operation = sendoff.wait(sendoff.submit("mail", mail(tag)), timeout=0.1)
    assert operation.underway and "Pending, not sent" in str(operation)
    assert sendoff.cancel(operation).state == "cancelled"


def test_a_twin_comes_back_as_the_real_outcome_and_other_content_under_a_key_is_a_conflict(sendoff, mira, tag):
    first = sendoff.submit("mail", mail(tag), key=tag)
    mira.decides("reject", comment="Wrong quarter")
    again = sendoff.submit("mail", mail(tag))
    assert (again.id, again.twin, again.state, again.comment) == (first.id, True, "rejected", "Wrong quarter")
    assert sendoff.submit("mail", mail(tag), repeat_of=first).state == "pending"
    with pytest.raises(Conflict) as conflict:
        sendoff.submit("mail", mail(tag, text="Other"), key=tag)
    assert conflict.value.code == "key_conflict"


def test_a_callback_url_is_passed_on(server, tag):
    with Sendoff(server.url, server.agent) as sendoff, pytest.raises(Refused, match="not under a prefix"):
        sendoff.submit("mail", mail(tag), callback_url=f"{server.url}/done")


def test_a_time_is_set_and_cleared_although_replies_are_lost(proxy, server, tag):
    proxy.lose_first_replies()
    time = datetime.now(UTC) + timedelta(days=1)
    with Sendoff(proxy.url, server.agent) as sendoff:
        operation = sendoff.submit("mail", mail(tag), send_at=time)
        assert operation.send_at == time
        assert sendoff.revise(operation, mail(tag), send_at="now").send_at is None
        sendoff.cancel(operation)


def test_lost_replies_change_nothing(proxy, server, mira, tag):
    proxy.lose_first_replies()
    with Sendoff(proxy.url, server.agent) as sendoff:
        operation = sendoff.submit("mail", mail(tag))
        assert not operation.twin and len({request.json["key"] for request in proxy.to("/operations")}) == 1
        assert sendoff.revise(operation, mail(tag, to="Hana <hana@example.test>")).version == 2
        with pytest.raises(Conflict, match="you saw version 1"):
            sendoff.revise(operation, mail(tag, text="From a stale copy"))
        assert sendoff.cancel(operation).state == "cancelled"
    assert len(mira.operations()) == 1


def test_a_proxys_404_after_a_lost_reply_is_no_refusal(proxy, server, mira, tag):
    proxy.lose_first_replies()
    proxy.before = lambda _: Answer(404, b"404 page not found") if len(proxy.requests) == 2 else None
    with Sendoff(proxy.url, server.agent) as sendoff:
        assert sendoff.submit("mail", mail(tag)).id == mira.operations()[0]["id"]


def test_busy_answers_are_retried_and_silence_hands_back_the_key(proxy, server, tag):
    busy = [Answer(502, b"<html>"), Answer(429, {}, {"Retry-After": "0"})]
    proxy.before = lambda _: busy and busy.pop()
    with Sendoff(proxy.url, server.agent) as sendoff:
        assert sendoff.submit("mail", mail(tag)).state == "pending"
    proxy.after = lambda *_: DROP
    with Sendoff(proxy.url, server.agent, patience=0.2) as sendoff:
        with pytest.raises(Unreachable, match="may have been stored") as silence:
            sendoff.submit("mail", mail(tag, text="Second"))
        proxy.after = lambda *_: None
        operation = sendoff.submit("mail", mail(tag, text="Second"), key=silence.value.key)
        proxy.before = lambda _: DROP
        assert not operation.twin and sendoff.wait(operation, timeout=0.2) == operation
        proxy.before = lambda _: Answer(404, b"404 page not found")
        assert sendoff.wait(operation, timeout=0) == operation


def test_a_wait_survives_a_restart_and_a_crash_of_the_server(server, mira, tag):
    with Sendoff(server.url, server.agent, patience=0) as sendoff, ThreadPoolExecutor() as pool:
        waiting = pool.submit(sendoff.wait, sendoff.submit("mail", mail(tag)), 120)
        for number in (signal.SIGTERM, signal.SIGKILL):
            server.stop("web", number=number)
            server.start("web")
        mira.decides()
        assert waiting.result().sent


def test_async_waits_hold_no_thread_and_the_client_outlives_its_event_loop(sendoff, mira, tag):
    client = AsyncSendoff()
    operation = asyncio.run(client.submit("mail", mail(tag)))

    async def wait_together():
        async with client:
            before, waits = threading.active_count(), asyncio.gather(*(client.wait(operation) for _ in range(150)))
            assert (await client.get(operation)).state == "pending"
            assert threading.active_count() < before + 10
            mira.will("reject")
            return await waits

    assert {waited.state for waited in asyncio.run(wait_together())} == {"rejected"}


def test_numbers_keep_their_value_both_ways(sendoff, tag):
    arguments = {"id": 2**64 - 1, "amount": Decimal("1234567890.12345678901234567890"), "price": Decimal("10.50")}
    back = sendoff.get(sendoff.submit("tools", {"tool": tag, "arguments": arguments})).payload["arguments"]
    assert {name: repr(value) for name, value in back.items()} == {name: repr(v) for name, v in arguments.items()}


def test_lists_follow_their_pages(sendoff, server, tag):
    items = [{"channel": "tools", "payload": {"tool": f"{tag}-{n}"}, "run": tag} for n in range(103)]
    for part in (items[:100], items[100:]):
        server.api(server.agent, "/batch/operations", {"items": part})
    until(lambda: len({operation.id for operation in sendoff.list(run=tag, state="pending", limit=102)}) == 102)
    assert {channel["name"] for channel in sendoff.channels()} == {"mail", "tools"}


def test_faults_name_their_cause(sendoff, server, receiver):
    with pytest.raises(Invalid) as invalid:
        sendoff.submit("mail", mail("\ud83d", to="nobody"))
    assert {fault["path"].split("[")[0] for fault in invalid.value.errors} == {"payload.to", "payload.subject"}
    with pytest.raises(Refused, match="not the id"):
        sendoff.get("../channels")
    for url, token, cause in [
        (server.url, "sendoff_agent_wrong", "valid token"),
        (server.url, "two\nlines", "SENDOFF_TOKEN"),
        ("localhost:8000", server.agent, "SENDOFF_URL must be"),
        (receiver.url, server.agent, "not as Sendoff does"),
    ]:
        receiver.script("/api/v1/channels", Answer(200, b"<html>Sign in"))
        with pytest.raises(SendoffError, match=cause), Sendoff(url, token) as wrong:
            wrong.channels()


_numbers = (
    st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.decimals(allow_nan=False, allow_infinity=False)
)
_values = st.recursive(
    st.none() | st.booleans() | st.text() | _numbers,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=10,
)


@given(_values)
def test_a_stored_value_comes_back_with_its_types(value):
    assert repr(exact.restore(exact.store(value))) == repr(value)
    assert json.loads(exact.dumps(value), parse_float=Decimal) == exact.loads(exact.store(value))


def test_reviews_give_the_proposal_beside_what_was_approved(server, sendoff, tag):
    operation = sendoff.submit("mail", mail(tag, text="Pay now."))
    server.decide({"id": operation.id, "version": 1}, payload=mail(tag, text="Pay soon."), comment="Too blunt.")
    [review] = sendoff.reviews(channel="mail", outcome=["edited"], limit=1)
    assert (review.proposed["text"], review.approved["text"]) == ("Pay now.", "Pay soon.")
    assert [each.comment for each in review.comments] == ["Too blunt."]
