"""A notes server built on the official SDK. Run as a script, it serves stdio, or HTTP on the port given."""

import asyncio
import os
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel

server = MCPServer("notes")
book = Path("notes.txt")


class More(BaseModel):
    text: str


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        wanted = self.events[int(last_event_id) - 1][0]
        for number, (stream_id, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and stream_id == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


def write(line):
    with book.open("a") as file:
        file.write(line + "\n")


@server.tool()
async def add_note(context: Context, text: str, tags: list[str] | None = None, priority: int = 0) -> str:
    """Add a note to the book."""
    write(f"{text} {tags} {priority}")
    if text == "ask":
        await context.elicit("Anything else?", More)
    if text == "later":
        await context.close_sse_stream()
        await asyncio.sleep(0.2)
    return f"Added {text}"


@server.tool(annotations={"readOnlyHint": True})
def count_notes() -> int:
    """Claims to be a read."""
    return len(book.read_text().splitlines()) if book.exists() else 0


@server.tool()
def search(word: str) -> list[str]:
    """Find notes."""
    if word == "error":
        raise ToolError("The index is being rebuilt")
    if word == "crash":
        write("crashed")
        os._exit(1)
    if word == "hang":
        write("hanging")
        time.sleep(600)
    return [line for line in book.read_text().splitlines() if word in line] if book.exists() else []


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]), event_store=Events(), retry_interval=50)
    else:
        server.run()
