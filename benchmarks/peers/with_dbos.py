"""A workflow that waits in `recv`, then sends in a step."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

import front
from dbos import DBOS, SetWorkflowID

if not front.DATABASE_URL:  # the write-ahead log and a small pool nearly double its rate on SQLite
    with closing(sqlite3.connect("peer.sqlite3")) as database:
        database.execute("PRAGMA journal_mode=WAL")

DBOS(
    config={
        "name": "peer",
        "system_database_url": front.DATABASE_URL or "sqlite:///peer.sqlite3",
        "log_level": "WARNING",
        "sys_db_pool_size": 20 if front.DATABASE_URL else 2,
        # On SQLite, quick polling shortens one wait and lowers the throughput, so each measure gets its better setting.
        "notification_listener_polling_interval_sec": 0.01 if os.environ["MEASURE"] == "latency" else 1.0,
    }
)
send = DBOS.step()(front.send)


@DBOS.workflow()
async def review_and_send(payload: dict[str, Any]) -> int:
    await DBOS.recv_async(timeout_seconds=3600)
    return await send(payload)


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    DBOS.launch()
    yield


async def submit(id: str, payload: Any) -> None:
    with SetWorkflowID(id):
        handle = await DBOS.start_workflow_async(review_and_send, payload)
    front.count_when_done(asyncio.create_task(handle.get_result()))


async def approve(id: str) -> None:
    await DBOS.send_async(id, True)


front.serve(submit, approve, lifespan)
