import asyncio
import json
import pickle
import threading
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from sendoff_client import AsyncSendoff, Conflict, exact
from tests.helpers import mail


def test_an_error_can_be_pickled(sendoff, tag):
    sendoff.submit("mail", mail(tag), key=tag)
    with pytest.raises(Conflict) as conflict:
        sendoff.submit("mail", mail(tag, text="Other"), key=tag)
    assert pickle.loads(pickle.dumps(conflict.value)).operation.key == tag


def test_a_model_can_be_the_schema_of_a_question(sendoff, mira, tag):
    class Return(BaseModel):
        order: str
        opened: bool | None = None

    mira.will("answer", answer={"order": "A-1042"})
    assert Return(**sendoff.ask(tag, schema=Return).answer) == Return(order="A-1042")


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
