"""LangChain and LangGraph."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.types import Command, Interrupt, interrupt

from sendoff_client.drivers import Flow
from sendoff_client.frameworks.common import Tool, ToolCall, pause_for

# The arguments as the model wrote them, and the id of its call. LangChain hands neither to `_run`.
_called: ContextVar[tuple[Any, str | None]] = ContextVar("called")


class _SendoffTool(BaseTool):
    tool: Tool
    pause: bool

    def run(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        _called.set((tool_input, options.get("tool_call_id")))
        return super().run(tool_input, *args, **options)

    async def arun(self, tool_input: Any, *args: Any, **options: Any) -> Any:
        _called.set((tool_input, options.get("tool_call_id")))
        return await super().arun(tool_input, *args, **options)

    def _run(self, /, **_: Any) -> str:
        return self.tool.link.drive(self._answer(*_called.get()))

    async def _arun(self, /, **_: Any) -> str:
        return await self.tool.link.adrive(self._answer(*_called.get()))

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
