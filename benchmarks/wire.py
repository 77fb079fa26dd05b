"""A load generator and a receiver that cost next to nothing, since they share the cores with what they measure."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


async def _read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readuntil(b"\r\n\r\n")
    length = _LENGTH.search(head)
    return head, await reader.readexactly(int(length[1])) if length else b""


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    @classmethod
    async def to(cls, port: int) -> "Connection":
        return cls(*await asyncio.open_connection("127.0.0.1", port))

    async def call(self, token: str, path: str, body: Any = None) -> Any:
        content = b"" if body is None else json.dumps(body).encode()
        head = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        self.writer.write(
            f"{head}Authorization: Bearer {token}\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content
        )
        answer_head, answer = await _read_message(self.reader)
        if not answer_head.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{path}: {answer_head[:20]!r} {answer[:300]!r}")
        return json.loads(answer)


async def spread(
    port: int, items: Iterable[T], call: Callable[[Connection, T], Awaitable[Any]], connections: int = 16
) -> list[Any]:
    """Make a call for each item, over so many connections at once."""
    queue, answers = iter(items), []

    async def drain() -> None:
        connection = await Connection.to(port)
        for item in queue:
            answers.append(await call(connection, item))
        connection.writer.close()

    await asyncio.gather(*(drain() for _ in range(connections)))
    return answers


class Receiver:
    def __init__(self) -> None:
        self.delay, self.arrivals, self._arrived = 0.0, list[float](), asyncio.Event()

    async def start(self) -> str:
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        return f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                await _read_message(reader)
                self.arrivals.append(time.perf_counter())
                self._arrived.set()
                if self.delay:
                    await asyncio.sleep(self.delay)
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}")
        except (asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            writer.close()

    async def has(self, count: int) -> None:
        while len(self.arrivals) < count:
            self._arrived.clear()
            await asyncio.wait_for(self._arrived.wait(), 120)
