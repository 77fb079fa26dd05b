"""Finds an adapter by the name in a channel's `adapter` key."""

from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from adapters.base import Adapter

ENTRY_POINT_GROUP = "sendoff.adapters"

# Imported on first use, so that a process pays only for the adapters that it has channels for.
BUILT_IN = {
    "agent": "adapters.agent:AgentAdapter",
    "file": "adapters.file:FileAdapter",
    "http": "adapters.http:HttpAdapter",
    "mcp": "adapters.mcp:McpAdapter",
    "resend": "adapters.resend:ResendAdapter",
    "slack": "adapters.slack:SlackAdapter",
    "smtp": "adapters.smtp:SmtpAdapter",
    "twilio": "adapters.twilio:TwilioAdapter",
}


def adapter_class(name: str) -> type[Adapter[Any, Any]]:
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name not in installed.names:
        raise ValueError(
            f"there is no adapter {name!r}; choose from {', '.join(sorted({*BUILT_IN, *installed.names}))}"
        )
    return installed[name].load()
