"""LangChain and LangGraph."""

from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.types import Command, Interrupt, interrupt

from sendoff_client.drivers import Flow
from sendoff_client.frameworks.common import Tool, ToolCall, pause_for


class _SendoffTool(BaseTool):
    tool: Tool
    pause: bool

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[Any, dict[str, Any]]:
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Any, call_id: str | None) -> str:
        return self.tool.link.drive(self._answer(arguments, call_id))

    async def _arun(self, arguments: Any, call_id: str | None) -> str:
        return await self.tool.link.adrive(self._answer(arguments, call_id))

    def _answer(self, arguments: Any, call_id: str | None) -> Flow[str]:
        config = ensure_config()
        call = ToolCall(arguments, call_id, config["configurable"].get("thread_id"), config)
        proposed = yield from self.tool.propose(call)
        while self.pause and (details := pause_for(proposed)):
            interrupt(details)  # it returns once for each earlier resume, whose value decides nothing
        return (yield from self.tool.answer(call, proposed))


def as_tool(function: Callable[..., Any], *, pause: bool = False) -> BaseTool:
    """With `pause`, a pending call interrupts the graph, which needs a checkpointer. Otherwise the call waits."""
    tool = Tool(function)
    return _SendoffTool(name=tool.name, description=tool.description, args_schema=tool.schema, tool=tool, pause=pause)


def resume(interrupts: Iterable[Interrupt]) -> Command[Any]:
    """Continues Sendoff's interrupts. Each call looks at its operation again, and pauses anew if it is pending."""
    ours = [one.id for one in interrupts if isinstance(one.value, dict) and "sendoff_operation" in one.value]
    if not ours:
        raise ValueError("None of these interrupts is Sendoff's.")
    return Command(resume=dict.fromkeys(ours, "look again"))
