"""Each measure takes a running system and returns its figures."""

import asyncio
import itertools
import random
import statistics
import time
from typing import Any

import psutil

from benchmarks.systems import System
from benchmarks.wire import Connection, Receiver, spread
from tests.installation import Installation

Figures = dict[str, float]

OPERATIONS = "/api/v1/operations"
APPROVAL = {"version": 1, "decision": "approve"}
_WORDS = "order refund customer parcel arrived damaged invoice paid the and was with for 주문 환불 2027 late".split()  # noqa: SIM905
_numbers, _chance = itertools.count(), random.Random(1)


def proposal() -> dict[str, Any]:
    """About 1 KB. Half of them fall under the policy."""
    number, note = next(_numbers), " ".join(_chance.choices(_WORDS, k=160))
    payload = {"path": f"/refunds/{number}", "json": {"order": number, "amount": 500 + number % 2 * 1000, "note": note}}
    return {"channel": "crm", "key": f"refund-{number}", "payload": payload}


async def _submit(system: System, proposals: list[Any]) -> list[str]:
    answers = await spread(system.port, proposals, lambda to, body: to.call(system.agent, OPERATIONS, body))
    return [answer["id"] for answer in answers]


async def _approve(system: System, ids: list[str]) -> None:
    await spread(system.port, ids, lambda to, id: to.call(system.reviewer, f"{OPERATIONS}/{id}/decision", APPROVAL))


async def _in_batches(system: System, token: str, path: str, items: list[Any]) -> list[str]:
    batches = [{"items": items[start : start + 100]} for start in range(0, len(items), 100)]
    answers = await spread(system.port, batches, lambda to, body: to.call(token, f"/api/v1/batch/{path}", body))
    return [item["operation"]["id"] for answer in answers for item in answer["items"]]


async def _submit_in_batches(system: System, proposals: list[Any]) -> list[str]:
    return await _in_batches(system, system.agent, "operations", proposals)


async def _approve_in_batches(system: System, ids: list[str]) -> None:
    await _in_batches(system, system.reviewer, "decisions", [{"id": id} | APPROVAL for id in ids])


async def _delivered(system: System, receiver: Receiver, total: int) -> None:
    await receiver.has(total)
    while await asyncio.to_thread(system.recorded) < total:
        await asyncio.sleep(0.01)
    if len(receiver.arrivals) != total:
        raise RuntimeError(f"{len(receiver.arrivals)} arrivals for {total} approvals")


async def _indexed(installation: Installation) -> None:
    behind = "SELECT (SELECT max(id) FROM ledger_event) - position FROM ledger_cursor WHERE name = 'web.index'"
    while await asyncio.to_thread(installation.query, behind) != [(0,)]:
        await asyncio.sleep(0.2)


async def cycles(system: System, receiver: Receiver, count: int = 1000, *, batched: bool = False) -> Figures:
    submit, approve = (_submit_in_batches, _approve_in_batches) if batched else (_submit, _approve)
    proposals, total = [proposal() for _ in range(count)], len(receiver.arrivals) + count
    began = time.perf_counter()
    await approve(system, await submit(system, proposals))
    await _delivered(system, receiver, total)
    return {"cycles/s in batches" if batched else "cycles/s": count / (time.perf_counter() - began)}


async def batches(system: System, receiver: Receiver) -> Figures:
    return await cycles(system, receiver, batched=True)


async def sustained(system: System, receiver: Receiver) -> Figures:
    """Also waits for the search index, which sits out a short burst and so is not counted in `cycles`."""
    assert system.installation
    count, began = 10_000, time.perf_counter()
    for _ in range(count // 1000):
        await cycles(system, receiver)
    await _indexed(system.installation)
    return {"cycles/s sustained, with indexing": count / (time.perf_counter() - began)}


async def backlog(system: System, receiver: Receiver, count: int = 2000) -> Figures:
    """From the first arrival to the last record. Sendoff is paused while its backlog is approved; a peer cannot be."""
    ids, first = await _submit(system, [proposal() for _ in range(count)]), len(receiver.arrivals)
    receiver.delay = 0.1
    if system.installation:
        await asyncio.to_thread(system.installation.cli, "pause")
    await _approve(system, ids)
    if system.installation:
        await _indexed(system.installation)
        await asyncio.to_thread(system.installation.cli, "resume")
    await _delivered(system, receiver, first + count)
    receiver.delay = 0
    return {"backlog/s": count / (time.perf_counter() - receiver.arrivals[first])}


async def latency(system: System, receiver: Receiver, count: int = 200) -> Figures:
    ids, connection, waits = (
        await _submit(system, [proposal() for _ in range(count)]),
        await Connection.to(system.port),
        [],
    )
    await asyncio.sleep(3)
    for id in ids:
        await asyncio.sleep(_chance.uniform(0.03, 0.06))
        expected, began = len(receiver.arrivals) + 1, time.perf_counter()
        await connection.call(system.reviewer, f"{OPERATIONS}/{id}/decision", APPROVAL)
        await receiver.has(expected)
        waits.append((receiver.arrivals[-1] - began) * 1000)
    percentiles = statistics.quantiles(waits, n=100)
    return {"approve to arrival p50, ms": percentiles[49], "approve to arrival p99, ms": percentiles[98]}


async def waiting(system: System, receiver: Receiver, count: int = 2000) -> Figures:
    async def submit_rate() -> float:
        assert system.installation
        await _indexed(system.installation)  # or it would share the machine with work left from the step before
        proposals, began = [proposal() for _ in range(count)], time.perf_counter()
        await _submit(system, proposals)
        return count / (time.perf_counter() - began)

    awaited, before = await _submit(system, [proposal() for _ in range(1000)]), await submit_rate()
    waits = asyncio.ensure_future(
        spread(system.port, awaited, lambda to, id: to.call(system.agent, f"{OPERATIONS}/{id}?wait=120"), 1000)
    )
    await asyncio.sleep(5)
    crowded = await submit_rate()
    await _approve_in_batches(system, awaited)
    await waits
    idle = (before + await submit_rate()) / 2
    return {"submits/s": idle, "submit rate with 1,000 waiting, %": 100 * crowded / idle}


async def footprint(system: System, receiver: Receiver, seconds: float = 20) -> Figures:
    assert system.installation
    await _submit(system, [proposal() for _ in range(5000)])
    await _indexed(system.installation)
    await asyncio.sleep(12)  # for the other jobs
    parent = psutil.Process(system.installation.processes["serve"].pid)
    family = [parent, *parent.children(recursive=True)]
    used = -sum(sum(process.cpu_times()[:2]) for process in family)
    await asyncio.sleep(seconds)
    used += sum(sum(process.cpu_times()[:2]) for process in family)
    memory = sum(process.memory_full_info().pss for process in family)
    return {"memory (PSS), MB": memory / 1e6, "idle CPU, % of a core": 100 * used / seconds}


COMPARED = {"cycles": cycles, "backlog": backlog, "latency": latency}
SENDOFF_ONLY = {"batches": batches, "sustained": sustained, "waiting": waiting, "footprint": footprint}
