"""The tools at /mcp. An app adds one in a module named `mcp_tools`:

    @tool(Workflow, read_only=True)
    def validate_workflow(caller: Caller, arguments: Any) -> dict[str, Any]:
        '''What the model reads about the tool.'''

The model gives the schema. `arguments` is the agent's JSON as it came, for `intake.parse`. A plain function runs on a
thread and may use the database. It returns a JSON object, or raises `Refusal` or `intake.Invalid`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from django.utils.module_loading import autodiscover_modules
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


_tools: dict[str, Tool] = {}


def tool(arguments: type[BaseModel], *, read_only: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        _tools[function.__name__] = Tool(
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


@cache
def tools() -> dict[str, Tool]:
    autodiscover_modules("mcp_tools")
    return _tools
