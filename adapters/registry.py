"""Finds an adapter by the name in a channel's `adapter` key."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from adapters.base import Adapter

ENTRY_POINT_GROUP = "sendoff.adapters"

# Imported on first use, so that a process pays only for the adapters that it has channels for.
BUILT_IN = {
    "agent": "adapters.agent.adapter:AgentAdapter",
    "file": "adapters.file.adapter:FileAdapter",
    "http": "adapters.http.adapter:HttpAdapter",
    "mcp": "adapters.mcp.adapter:McpAdapter",
    "microsoft": "adapters.mail.microsoft:MicrosoftAdapter",
    "question": "adapters.question.adapter:QuestionAdapter",
    "resend": "adapters.mail.resend:ResendAdapter",
    "slack": "adapters.slack.adapter:SlackAdapter",
    "smtp": "adapters.mail.smtp:SmtpAdapter",
    "twilio": "adapters.twilio.adapter:TwilioAdapter",
}


def adapter_class(name: str) -> type[Adapter[Any, Any]]:
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        known = ", ".join(sorted({*BUILT_IN, *installed.names}))
        raise ValueError(f"there is no adapter {name!r}; choose from {known}")
    return installed[name].load()
