"""The OpenAI Agents SDK."""

from collections.abc import Callable
from typing import Any

from agents import FunctionTool, RunContextWrapper, RunState
from agents.tool_context import ToolContext

from sendoff_client import exact
from sendoff_client.frameworks.common import Tool, ToolCall, pause_for


def as_tool(function: Callable[..., Any], *, pause: bool = False) -> FunctionTool:
    """With `pause`, a pending call interrupts the run. Otherwise the call waits."""
    tool = Tool(function)

    async def invoke(context: ToolContext[Any], text: str) -> str:
        try:
            arguments = exact.restore(text.strip() or "{}")
        except ValueError as error:
            return f"Not done: the arguments are not complete, valid JSON ({error})."
        return await tool.link.adrive(tool.answer(ToolCall(arguments, context.tool_call_id, context=context)))

    async def is_pending(context: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        proposed = await tool.link.adrive(tool.propose(ToolCall(arguments, call_id, context=context)))
        return pause_for(proposed) is not None

    return FunctionTool(
        name=tool.name,
        description=tool.description,
        params_json_schema=tool.schema,
        on_invoke_tool=invoke,
        strict_json_schema=False,  # strict schemas allow no defaults and no open objects
        needs_approval=is_pending if pause else False,
    )


def resume(state: RunState[Any, Any], *tools: FunctionTool) -> RunState[Any, Any]:
    """Lets the paused calls of these tools go on. That approves nothing: each then waits for Sendoff's answer."""
    for item in state.get_interruptions():
        if item.name in {tool.name for tool in tools}:
            state.approve(item)
    return state
