"""How far an installation has come toward its first delivery, and the lines that let an agent propose it."""

import json
import shlex
from typing import Any

from adapters.mail.payload import MailAdapter
from ledger.models import Control, Event, Operation
from ledger.states import State
from sendoff.config import config
from sendoff.setup.probes import TESTED

RECENT_EVENTS = 2000
TOKEN_VARIABLE = "SENDOFF_TOKEN"


def is_finished() -> bool:
    return Operation.objects.filter(state=State.SENT).exists()


def first_channel() -> str:
    """One for mail, if there is any."""
    mail = [name for name, channel in config().routes.items() if isinstance(channel.adapter, MailAdapter)]
    return next(iter(mail or config().routes), "")


def passed_a_test(channel: str) -> bool:
    """By its latest one."""
    recent = Event.objects.filter(operation=None, seq__gt=Control.objects.get().seq - RECENT_EVENTS, kind=TESTED)
    tests = (event.facts for event in recent.order_by("-seq"))
    return next((bool(facts["works"]) for facts in tests if facts["part"] == f"channels.{channel}"), False)


def snippets(channel: str, recipient: str, token: str) -> dict[str, str]:
    """By what they are for. Without a `token`, they take it from the environment."""
    url = config().public_url
    bearer = f'-H "Authorization: Bearer {token or "$" + TOKEN_VARIABLE}"'
    client = f"Sendoff({json.dumps(url)}, {json.dumps(token)})" if token else f"Sendoff({json.dumps(url)})"
    found = {
        "A terminal": f"curl {shlex.quote(url + '/api/v1/channels')} \\\n  {bearer}",
        "Python": f"from sendoff_client import Sendoff\n\nprint({client}.channels())",
        "MCP": json.dumps({"mcpServers": {"sendoff": _mcp_server(url, token)}}, indent=2),
    }
    if channel and isinstance(config().routes[channel].adapter, MailAdapter):
        mail = {"to": recipient, "subject": "Hello from Sendoff", "text": "You approved this, so it was sent."}
        body = shlex.quote(json.dumps({"channel": channel, "payload": mail}))
        found["A terminal"] = (
            f"curl {shlex.quote(url + '/api/v1/operations')} \\\n  {bearer} \\\n"
            f'  -H "Content-Type: application/json" \\\n  -d {body}'
        )
        found["Python"] = (
            f"from sendoff_client import Sendoff\n\nsendoff = {client}\nmail = {json.dumps(mail)}\n"
            f"print(sendoff.wait(sendoff.submit({json.dumps(channel)}, mail)).message)"
        )
    return found


def _mcp_server(url: str, token: str) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {token or '${' + TOKEN_VARIABLE + '}'}"}
    return {"type": "http", "url": f"{url}/mcp", "headers": headers}
