"""A call of a named tool, as the `agent` and `mcp` adapters take it."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema

from adapters import exact
from adapters.amounts import Amounts
from adapters.base import Payload
from adapters.fields import FilledLine
from adapters.labels import Layout
from adapters.preview import Body, Preview


class ToolCall(Payload):
    """One call of a tool."""

    tool: Annotated[FilledLine, AfterValidator(str.strip)] = Field(max_length=200, description="The tool's name.")
    arguments: Annotated[dict[str, Any], WithJsonSchema({"type": "object"})] = Field(
        default_factory=dict, description="The arguments, exactly as the tool is to get them."
    )

    def layout(self, amounts: Amounts, precondition: Mapping[str, Any]) -> Layout:
        currency = amounts.currency_in(self.arguments, precondition.get("currency", ""))
        return Layout("arguments", precondition.get("labels", {}), partial(amounts.money, currency=currency))

    def preview(self, consequence: str, facts: Iterable[tuple[str, str]] = (), layout: Layout | None = None) -> Preview:
        arguments = Body("Arguments", exact.pretty(self.arguments), "json", layout=layout)
        return Preview("tool", consequence, facts=[("Tool", self.tool), *facts], bodies=[arguments])
