"""A call of a named tool, as the `agent` and `mcp` adapters take it."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from adapters import exact
from adapters.base import Payload
from adapters.fields import FilledLine
from adapters.preview import Body, Preview


class ToolCall(Payload):
    """One call of a tool."""

    tool: Annotated[FilledLine, AfterValidator(str.strip)] = Field(max_length=200, description="The tool's name.")
    arguments: Annotated[dict[str, Any], WithJsonSchema({"type": "object"})] = Field(
        default_factory=dict, description="The arguments, exactly as the tool is to get them."
    )

    def preview(self, consequence: str, facts: Iterable[tuple[str, str]] = ()) -> Preview:
        arguments = Body("Arguments", exact.pretty(self.arguments), "json")
        return Preview("tool", consequence, facts=[("Tool", self.tool), *facts], bodies=[arguments])
