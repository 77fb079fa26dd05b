"""A channel on which the agent performs the approved call itself, and reports the result."""

from collections.abc import Mapping
from typing import Any

from adapters.amounts import Amounts
from adapters.base import Adapter, Parcel, Settings
from adapters.fields import present
from adapters.outcome import Outcome, Verdict
from adapters.preview import Preview
from adapters.tool_call import ToolCall


class AgentSettings(Amounts, Settings):
    pass


class AgentAdapter(Adapter[AgentSettings, ToolCall]):
    settings_model = AgentSettings
    payload_model = ToolCall
    effect = "action"
    performed_by_agent = True

    def destination(self) -> dict[str, str]:
        return present(performed_by="the agent", account=self.settings.account)

    def headline(self, payload: ToolCall) -> str:
        return payload.tool

    def preview(self, payload: ToolCall, precondition: Mapping[str, Any]) -> Preview:
        return payload.preview(f"Let the agent run {payload.tool}", layout=payload.layout(self.settings, precondition))

    def send(self, parcel: Parcel[ToolCall]) -> Outcome:
        return Outcome(Verdict.DENIED, "Only the agent can perform calls on this channel.")

    def where_to_check(self, request_id: str) -> str:
        return f"The agent ran this call itself. Search its logs for {request_id}, or look for the tool's effect."
