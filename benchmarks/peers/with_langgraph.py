"""`interrupt`, then a send, with every checkpoint durable. An approval is answered before it is stored."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypedDict

import front
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool


class State(TypedDict, total=False):
    payload: dict[str, Any]
    status: int


async def review_and_send(state: State) -> State:
    interrupt("approve?")
    return {"status": await front.send(state["payload"])}


graph: Any = None


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    global graph
    async with AsyncExitStack() as stack:
        if front.DATABASE_URL:
            options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
            pool = AsyncConnectionPool(front.DATABASE_URL, min_size=16, kwargs=options, open=False)
            saver = AsyncPostgresSaver(await stack.enter_async_context(pool))
        else:
            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string("peer.sqlite3"))
        await saver.setup()
        graph = StateGraph(State).add_node(review_and_send).add_edge(START, "review_and_send").compile(saver)
        yield


async def invoke(id: str, value: Any) -> None:
    await graph.ainvoke(value, {"configurable": {"thread_id": id}}, durability="sync")


async def submit(id: str, payload: Any) -> None:
    await invoke(id, {"payload": payload})


async def approve(id: str) -> None:
    front.count_when_done(asyncio.create_task(invoke(id, Command(resume=True))))


front.serve(submit, approve, lifespan)
