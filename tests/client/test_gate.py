import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest
from pydantic import BaseModel, SecretStr

from sendoff_client import (
    Failed,
    Invalid,
    NoEffect,
    Sendoff,
    Unknown,
    current_claim,
)
from tests.helpers import mail, until


class Kind(Enum):
    FULL = "full"


class Line(BaseModel):
    price: Decimal
    due: date


@dataclass
class Refund:
    amount: Decimal
    rate: float


@pytest.fixture
def calls():
    return []


@pytest.fixture
def refund(calls):
    def refund(order: str, amount: Decimal = Decimal("10.50")) -> Refund:
        calls.append(amount)
        return Refund(amount, 0.1)

    return refund


def test_it_runs_once_with_the_approved_arguments_and_a_replay_returns_the_result(sendoff, mira, refund, calls, tag):
    gated = sendoff.gate()(refund)
    mira.will(arguments={"amount": 7.25})
    assert gated(tag) == gated(order=tag, amount=10.5) == Refund(Decimal("7.25"), 0.1)
    assert calls == [Decimal("7.25")] and len(mira.operations()) == 1


def test_arguments_come_back_with_their_types(sendoff, mira, tag):
    @sendoff.gate(unreviewed=["connection"])
    def book(json: str, /, lines: list[Line], *ids: int, kind: Kind, by: dict[UUID, set[int]], connection, **rest):
        return json, lines, ids, kind, by, connection, rest

    lines, connection = [Line(price=Decimal("0.10000000000000000001"), due=date(2027, 1, 4))], object()
    by, rest = {UUID(int=1): {3, 1}}, {"rate": 0.1, "whole": Decimal(5), "cents": Decimal("19.99"), "schema": "[1]"}
    approved = mira.will()
    returned = book(tag, lines, 2**63 + 1, kind=Kind.FULL, by=by, connection=connection, **rest)
    assert returned == (tag, lines, (2**63 + 1,), Kind.FULL, by, connection, rest)
    assert [type(returned[-1][name]) for name in rest] == [float, Decimal, Decimal, str]
    assert "connection" not in approved.result()["payload"]["arguments"]
    assert mira.operations()[0]["state"] == "sent"  # though its result is not JSON


def test_a_change_to_an_argument_while_it_waits_is_not_what_runs(sendoff, mira, tag):
    recipients = [tag]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sendoff.gate(name="notify")(lambda to: to), recipients)
        until(mira.operations)
        recipients.append("unseen")
        mira.decides()
        assert running.result() == [tag]


def test_what_a_reviewer_could_not_see_exactly_is_refused_before_it_is_proposed(sendoff, mira, refund, tag):
    def login(user, password: SecretStr = None, since=None): ...

    gated = sendoff.gate()(login)
    for name, value in [("password", "hunter2"), ("since", date(2027, 1, 1)), ("since", object())]:
        with pytest.raises(TypeError, match=f"argument '{name}'"):
            gated(tag, **{name: value})
    with pytest.raises(Invalid, match="amount"):
        sendoff.gate()(refund)(tag, "ten")
    assert mira.operations() == []


def test_misuse_of_the_decorator_is_caught_at_once(sendoff, refund):
    def rows():
        yield

    for misuse in (lambda: sendoff.gate(refund), lambda: sendoff.gate()(rows), lambda: sendoff.gate(titel="")(refund)):
        with pytest.raises(TypeError):
            misuse()


@pytest.mark.parametrize(
    ("error", "raised", "tries"),
    [
        (RuntimeError("half\0way"), Unknown, 1),
        (NoEffect("No such order."), Failed, 1),
        (KeyError("order"), Failed, 1),
        (ConnectionRefusedError(), Failed, 3),
        (NoEffect(retry=True), Failed, 3),
    ],
)
def test_only_an_exception_that_promises_no_effect_is_a_failure(sendoff, mira, calls, tag, error, raised, tries):
    @sendoff.gate(no_effect=KeyError, retry_on=ConnectionRefusedError)
    def charge(order):
        calls.append(current_claim().request_id)
        raise error

    mira.will()
    with pytest.raises(raised) as first:
        charge(tag)
    with pytest.raises(raised):
        charge(tag)
    assert first.value.__cause__ is error and calls == calls[:1] * tries


def test_an_async_method_is_gated_and_cancelling_it_leaves_it_unknown(proxy, server, mira, tag):
    class Shop:
        @Sendoff(proxy.url, server.agent).gate()
        async def ship(self, order: str, hang: bool = False) -> str:
            await asyncio.sleep(600 * hang)
            return f"{type(self).__name__} in {threading.current_thread().name}"

    async def cancel_it():
        task = asyncio.create_task(Shop().ship(tag, hang=True))
        await asyncio.to_thread(until, lambda: proxy.to("/heartbeat"))
        task.cancel()
        await task

    mira.will()
    assert asyncio.run(Shop().ship(tag)) == f"Shop in {threading.current_thread().name}"
    mira.will()
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_it())
    assert [operation["state"] for operation in mira.operations()] == ["unknown", "sent"]


def test_a_proposal_is_delivered_by_sendoff(sendoff, mira, mails, tag):
    mira.will()
    assert sendoff.proposal("mail")(lambda subject: mail(subject))(tag).sent
    assert len(mails.about(tag)) == 1
