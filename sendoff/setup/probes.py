"""The Test button. It connects and signs in as `sendoff doctor` does, and sends nothing."""

from contextlib import closing
from dataclasses import dataclass

from django.core.checks import ERROR, WARNING, CheckMessage, Error

from adapters.mail.smtp import SmtpAdapter
from adapters.registry import adapter_class
from approvals.actions import controls
from approvals.llm import checks as model_checks
from approvals.slack.checks import workspace_messages
from content import masking
from ledger.checks import adapter_messages
from sendoff.config import Config

TESTED = "connection.tested"


@dataclass(frozen=True)
class Result:
    works: bool
    lines: list[tuple[str, str]]  # a tone, and a sentence


def test(actor: str, config: Config, part: str) -> Result:
    """`config` need not be in force. The test goes on the trail, since it calls out with credentials."""
    messages = _messages(config, part)
    works = not any(message.level >= ERROR for message in messages)
    controls.note(actor, TESTED, part=part, works=works)
    tones = {ERROR: "error", WARNING: "warning"}
    return Result(works, [(tones.get(message.level, "success"), _sentence(message, part)) for message in messages])


def _messages(config: Config, part: str) -> list[CheckMessage]:
    if part in config.unusable:
        return [Error(config.unusable[part], obj=part)]
    kind, _, name = part.partition(".")
    if kind == "models":
        connection = model_checks.probe(config.models[name], part)
        if connection.is_serious():
            return [connection]
        return [model_checks.key_message(config.models[name], part)]
    if config.slack and kind == "slack":
        return list(workspace_messages(config.slack, config))
    # An adapter of its own, since the channel's may be in use.
    if config.notices and kind == "notices":
        adapter = SmtpAdapter(config.notices, config.site("notices"))
    else:
        channel = config.channels[name]
        adapter = adapter_class(channel.adapter)(channel.settings, config.site(name))  # type: ignore[assignment]
    with closing(adapter):
        return adapter_messages(adapter, part)


def _sentence(message: CheckMessage, part: str) -> str:
    text = masking.mask(message.msg).rstrip(".")
    if message.obj != part:
        text = f"{message.obj}: {text}"
    return f"{text}."
