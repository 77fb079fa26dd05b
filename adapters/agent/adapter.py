"""A channel on which the agent performs the approved call itself, and reports the result."""

from collections.abc import Mapping
from typing import Any

from adapters.agent import calls
from adapters.agent.payload import AgentCall
from adapters.amounts import Amounts
from adapters.base import Adapter, FormLayout, Parcel, Settings
from adapters.fields import present
from adapters.outcome import Outcome, Verdict
from adapters.preview import Preview


class AgentSettings(Amounts, Settings):
    pass


class AgentAdapter(Adapter[AgentSettings, AgentCall]):
    settings_model = AgentSettings
    payload_model = AgentCall
    effect = "action"
    performed_by_agent = True
    concurrency = 256  # Sendoff does none of the work, and a command may run in the background for hours
    form_layout = FormLayout(hidden=lambda stored: ("directory", "host", "conversation", "replaces"))

    def destination(self) -> dict[str, str]:
        return present(performed_by="the agent", account=self.settings.account)

    def headline(self, payload: AgentCall) -> str:
        shown = calls.shown(payload)
        return shown.headline if shown else payload.tool

    def preview(self, payload: AgentCall, precondition: Mapping[str, Any]) -> Preview:
        if shown := calls.shown(payload):
            return shown.preview
        layout = payload.layout(self.settings, precondition)
        return payload.preview(f"Let the agent run {payload.tool}", payload.place, layout)

    def send(self, parcel: Parcel[AgentCall]) -> Outcome:
        return Outcome(Verdict.DENIED, "Only the agent can perform calls on this channel.")

    def where_to_check(self, request_id: str) -> str:
        return f"The agent ran this call itself. Search its logs for {request_id}, or look for the tool's effect."
