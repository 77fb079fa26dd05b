import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from django.core.checks import CheckMessage, Error, Info, Warning

from adapters.slack.api import CHANNEL_ID, SlackApi, SlackError
from approvals.config import ApprovalsConfig, config
from approvals.slack import members, refusals, socket_mode, workspace
from approvals.slack.config import SlackConfig
from approvals.slack.manifest import SCOPES
from approvals.slack.models import Card
from ledger.checks import doctor_check

_LOCAL = re.compile(r"https?://(127\.|localhost|\[::1\])")


@doctor_check
def slack(**kwargs: Any) -> Iterator[CheckMessage]:
    if not workspace.is_configured():
        return
    yield from workspace_messages(workspace.settings(), config())
    if not members.linked():
        yield Warning("nobody has linked a Slack user yet; pressing any button starts that", obj="slack")
    for refused in refusals.recent():
        yield Warning(refused.text, obj="slack")
    delayed = Card.objects.filter(due_at__isnull=False, refused_at=None).exclude(failure="").first()
    if delayed:
        yield Warning(f"cards are waiting for {delayed.channel}: {delayed.failure}", obj="slack")


def workspace_messages(settings: SlackConfig, whole: ApprovalsConfig) -> Iterator[CheckMessage]:
    """Whether the tokens work and the bot can reach each channel. Nothing is posted."""
    try:
        identity = settings.api.identify(workspace.deadline())
    except SlackError as error:
        yield Error(str(error), obj="slack")
        return
    if identity.team_id != settings.team_id:
        yield Error(f"bot_token belongs to {identity.team_id}, but team_id is {settings.team_id}", obj="slack")
    else:
        yield Info(f"bot_token works in {identity.team or identity.team_id}", obj="slack")
    for scope, loss in SCOPES.items():
        if identity.scopes is not None and scope not in identity.scopes:
            message = Warning if scope.startswith(("users:", "groups:")) else Error
            yield message(f"the app lacks the scope {scope}, so {loss}; add it and reinstall the app", obj="slack")
    by_rule = [rule.surface_options.get("slack_channel") for rule in whole.policies]
    named = [settings.channel, settings.trouble_channel, *by_rule]
    yield from (_channel(settings, id) for id in dict.fromkeys(named) if id)
    yield from _clicks(settings)


def _channel(settings: SlackConfig, id: str) -> CheckMessage:
    subject = f"slack channel {id}"
    if not re.fullmatch(CHANNEL_ID, id):
        return Error("give the channel's id, such as C012AB3CD, instead of its name", obj=subject)
    try:
        # Only a member may read the history, and that needs no further scope.
        settings.api.call("conversations.history", workspace.deadline(), channel=id, limit=1)
    except SlackError as error:
        return Error(str(error), obj=subject)
    return Info("the bot has joined it", obj=subject)


def _clicks(settings: SlackConfig) -> Iterator[CheckMessage]:
    if settings.app_token:
        try:
            with closing(SlackApi(settings.app_token, settings.api_url)) as api:
                socket_mode.new_url(api)
            yield Info("app_token works for Socket Mode", obj="slack")
        except SlackError as error:
            yield Error(f"app_token: {error}", obj="slack")
    elif _LOCAL.match(config().public_url) and not _LOCAL.match(settings.api_url):
        yield Error("Slack cannot reach public_url, so no button works; use app_token instead", obj="slack")
