"""Pydantic AI."""

from collections.abc import Callable
from typing import Any

from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai import Tool as PydanticTool

from sendoff_client.frameworks.common import Tool, ToolCall, pause_for


def as_tool(function: Callable[..., Any], *, pause: bool = False) -> PydanticTool[Any]:
    """With `pause`, a pending call ends the run with `DeferredToolRequests`. Otherwise the call waits."""
    tool = Tool(function)

    async def invoke(context: RunContext[Any], /, **arguments: Any) -> str:
        call = ToolCall(arguments, context.tool_call_id, context.conversation_id, context)
        proposed = await tool.link.adrive(tool.propose(call))
        if pause and (details := pause_for(proposed)):
            raise ApprovalRequired(details)
        return await tool.link.adrive(tool.answer(call, proposed))

    return PydanticTool.from_schema(invoke, tool.name, tool.description, tool.schema, takes_ctx=True)


def resume(requests: DeferredToolRequests) -> DeferredToolResults:
    """Lets Sendoff's paused calls look at their operations again. That approves nothing."""
    ours = [id for id, details in requests.metadata.items() if "sendoff_operation" in details]
    return DeferredToolResults(approvals=dict.fromkeys(ours, True))
