"""The tools at /mcp. To add one:

    @tool(Workflow, read_only=True)
    def validate_workflow(caller: Caller, arguments: Any) -> dict[str, Any]:
        '''What the model reads about the tool.'''

The model gives the schema. `arguments` is the agent's JSON as it came, for `intake.parse`. A plain function runs on a
thread and may use the database. It returns a JSON object, or raises `Refusal` or `intake.Invalid`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from adapters.mcp.schemas import plain
from approvals.callers import Caller
from sendoff.server import threads

F = TypeVar("F", bound=Callable[[Caller, Any], Any])


@dataclass(frozen=True)
class Tool:
    function: Callable[[Caller, Any], Any]
    listing: dict[str, Any]

    async def call(self, caller: Caller, arguments: Any) -> dict[str, Any]:
        if inspect.iscoroutinefunction(self.function):
            return await self.function(caller, arguments)
        return await threads.api.run(self.function, caller, arguments)


TOOLS: dict[str, Tool] = {}


def tool(arguments: type[BaseModel], *, read_only: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        TOOLS[function.__name__] = Tool(
            function,
            {
                "name": function.__name__,
                "description": " ".join((function.__doc__ or "").split()),
                "inputSchema": plain(arguments.model_json_schema()),
                "annotations": hints(read_only=read_only),
            },
        )
        return function

    return register


def hints(*, read_only: bool) -> dict[str, bool]:
    """Proposing destroys nothing, so a host has no reason to ask its user before the reviewer is asked."""
    return {"readOnlyHint": read_only, "destructiveHint": False}
