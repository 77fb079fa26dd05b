"""Carries a reaction to the one person who acted, by whichever way Slack offers from there."""

import json
import logging
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

from adapters.http_client import Remote
from adapters.outcome import Verdict
from adapters.slack.api import ABOUT_CONTENT, LITERAL, SlackError
from approvals.slack import blocks, workspace
from approvals.slack.blocks import CARD, VIEW
from approvals.slack.interactions import Errors, Interaction, Reaction, Say, Show
from approvals.slack.rendering import parts

logger = logging.getLogger(__name__)

SLACKS_OWN = ("https", "hooks.slack.com")
NOT_OPENED = "Slack did not open the dialog in time. Press the button again."
NOT_SHOWN = "Slack refuses to show that dialog. Use Open, and decide in the browser."


def _view(reaction: Say | Show) -> dict[str, Any]:
    if isinstance(reaction, Show):
        return reaction.view
    return blocks.modal("Sendoff", parts.reply(reaction, VIEW).blocks)


def acknowledgement(interaction: Interaction, reaction: Reaction) -> dict[str, Any]:
    """Only that of a submitted modal can carry anything."""
    if interaction.place != "form" or reaction is None or (isinstance(reaction, Say) and reaction.routine):
        return {}
    if isinstance(reaction, Errors):
        return {"response_action": "errors", "errors": reaction.by_block}
    return {"response_action": "update", "view": _view(reaction)}


def follow_up(interaction: Interaction, reaction: Reaction, in_time: bool) -> None:
    if reaction is None or (interaction.place == "form" and in_time):
        return
    if isinstance(reaction, Errors):
        reaction = Say(f"Nothing was changed. {' '.join(reaction.by_block.values())}", unsaved=interaction.entered)
    elif isinstance(reaction, Show) and interaction.place == "form":
        reaction = Say(f"{reaction.summary} It waits for approval.")
    try:
        _deliver(interaction, reaction)
    except SlackError as error:
        logger.warning("A Slack user got no reply: %s", error)
        reachable = error.verdict is not Verdict.UNREACHABLE
        with suppress(SlackError):
            if isinstance(reaction, Say):
                if interaction.place == "home" and reachable:
                    _send_privately(interaction, reaction)
            elif error.code in ABOUT_CONTENT and interaction.place != "tab":
                _send_privately(interaction, Say(f"{NOT_SHOWN} {error}"))
            elif interaction.place in ("message", "home") and reachable:
                _send_privately(interaction, Say(NOT_OPENED))


def _deliver(interaction: Interaction, reaction: Say | Show) -> None:
    if interaction.place == "tab":
        workspace.call("views.publish", user_id=interaction.member.id, view=_view(reaction))
    elif interaction.place == "modal":
        workspace.call("views.update", view_id=interaction.view_id, view=_view(reaction))
    elif isinstance(reaction, Show) or interaction.place == "home":
        workspace.call("views.open", trigger_id=interaction.trigger_id, view=_view(reaction))
    elif not reaction.routine:
        _send_privately(interaction, reaction)


def _send_privately(interaction: Interaction, say: Say) -> None:
    message = parts.reply(say, CARD).message()
    if _respond(interaction.response_url, message):
        return
    if interaction.channel:
        workspace.call("chat.postEphemeral", channel=interaction.channel, user=interaction.member.id, **message)
    else:
        workspace.call("chat.postMessage", channel=interaction.member.id, **message, **LITERAL)


def _respond(url: str, message: dict[str, Any]) -> bool:
    """A URL in a payload is called only on Slack's own hosts."""
    api = urlsplit(workspace.settings().api_url)
    for scheme, host in (SLACKS_OWN, (api.scheme, api.netloc)):
        origin = f"{scheme}://{host}/"
        if url.startswith(origin) and url.isascii():
            body = json.dumps(message | {"response_type": "ephemeral", "replace_original": False}).encode()
            with closing(Remote(origin)) as remote:
                headers = {"Content-Type": "application/json"}
                outcome = remote.write("POST", "/" + url.removeprefix(origin), headers, body, workspace.deadline())
            return outcome.verdict is Verdict.DONE
    return False
