"""An SMTP server, for agents' mail and for notices to people."""

import time
from contextlib import closing

from adapters.fields import Host, Port
from adapters.mail.payload import Address
from adapters.outcome import Verdict
from ledger.checks import PROBE_SECONDS
from sendoff.config import config
from sendoff.onboarding import config_file
from sendoff.onboarding.config_file import Value
from sendoff.onboarding.dialogue import (
    InvalidAnswer,
    ask,
    ask_for,
    ask_secret,
    choose,
    confirm,
    say,
    until_valid,
)

CHANNEL = "mail"
_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def set_up() -> None:
    if CHANNEL in config().channels:
        say(f"The channel {CHANNEL} is already configured.")
    elif confirm("Set up mail, through an SMTP server?"):
        server = until_valid(_working_server)
        tables = {f"channels.{CHANNEL}": {"adapter": "smtp", **server}}
        if config().notices is None and confirm("Also use it for notices and invitations to reviewers?"):
            tables["notices"] = server
        config_file.add(tables)


def _working_server() -> dict[str, Value]:
    server: dict[str, Value] = {"host": ask_for(Host, "SMTP host")}
    server["security"] = security = choose("Security", list(_PORTS), "starttls")
    server["port"] = int(ask_for(Port, "Port", str(_PORTS[security])))
    username = ask("User name, or nothing", optional=True)
    if username:
        server |= {"username": username, "password": ask_secret("Password")}
    likely_sender = username if "@" in username else ""
    server["sender"] = ask_for(Address, "Sender", likely_sender)
    channel = config_file.preview({f"channels.{CHANNEL}": {"adapter": "smtp", **server}}).routes[CHANNEL]
    with closing(channel.adapter) as adapter:
        outcome = adapter.probe(time.monotonic() + PROBE_SECONDS)
    if outcome:
        say(f"  {outcome.detail}")
    if outcome and outcome.verdict is not Verdict.DONE and not confirm("Keep these settings anyway?", default="no"):
        raise InvalidAnswer("Once more, then.")
    return server
