"""JSON-RPC messages as MCP servers write them."""

from contextlib import suppress
from typing import Any

from content import intake

Message = dict[str, Any]

METHOD_NOT_FOUND = -32601
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022
# A server raises these before it runs a tool. JSON-RPC's own codes prove nothing: tools raise "invalid request" when
# they fail, and pass on the "method not found" with which Sendoff answers their questions.
BEFORE_DISPATCH = (HEADER_MISMATCH, UNSUPPORTED_VERSION)


def read(text: str | bytes) -> Message:
    """Empty unless it is a JSON object. Servers print banners and log lines between their messages."""
    with suppress(intake.Invalid):
        message = intake.read_json(text)
        if isinstance(message, dict):
            return message
    return {}


def answers(message: Message, id: Any) -> bool:
    return message.get("id") == id and any(isinstance(message.get(key), dict) for key in ("result", "error"))


def error_of(message: Message) -> dict[str, Any]:
    return message["error"] if isinstance(message.get("error"), dict) else {}


def answer_to(request: Message) -> Message:
    """Sendoff offers a server nothing: no model, no user and no roots."""
    if request["method"] == "ping":
        return {"jsonrpc": "2.0", "id": request["id"], "result": {}}
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
