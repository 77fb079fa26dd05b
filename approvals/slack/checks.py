import re
from collections.abc import Iterator
from contextlib import closing

from adapters.slack.api import CHANNEL_ID, SlackApi, SlackError
from approvals.config import config
from approvals.slack import members, refusals, socket_mode, workspace
from approvals.slack.config import SlackConfig
from approvals.slack.manifest import SCOPES
from approvals.slack.models import Card
from ledger.checks import Result, checkup

_LOCAL = re.compile(r"https?://(127\.|localhost|\[::1\])")


@checkup
def slack() -> Iterator[Result]:
    if not workspace.is_configured():
        return
    settings = workspace.settings()
    try:
        identity = settings.api.identify(workspace.deadline())
    except SlackError as error:
        yield Result("fault", "slack", str(error))
        return
    if identity.team_id != settings.team_id:
        yield Result("fault", "slack", f"bot_token belongs to {identity.team_id}, but team_id is {settings.team_id}")
    else:
        yield Result("ok", "slack", f"bot_token works in {identity.team or identity.team_id}")
    for scope, loss in SCOPES.items():
        if identity.scopes is not None and scope not in identity.scopes:
            advice = f"the app lacks the scope {scope}, so {loss}; add it and reinstall the app"
            yield Result("warning" if scope.startswith(("users:", "groups:")) else "fault", "slack", advice)
    named = [
        settings.channel,
        settings.trouble_channel,
        *(rule.surface_options.get("slack_channel") for rule in config().policies),
    ]
    yield from (_channel(id) for id in dict.fromkeys(named) if id)
    yield from _clicks(settings)
    if not members.linked():
        yield Result("warning", "slack", "nobody has linked a Slack user yet; pressing any button starts that")
    for refused in refusals.recent():
        yield Result("warning", "slack", refused.text)
    delayed = Card.objects.filter(due_at__isnull=False, refused_at=None).exclude(failure="").first()
    if delayed:
        yield Result("warning", "slack", f"cards are waiting for {delayed.channel}: {delayed.failure}")


def _channel(id: str) -> Result:
    subject = f"slack channel {id}"
    if not re.fullmatch(CHANNEL_ID, id):
        return Result("fault", subject, "give the channel's id, such as C012AB3CD, instead of its name")
    try:
        workspace.call(
            "conversations.history", channel=id, limit=1
        )  # only a member may, and no further scope is needed
    except SlackError as error:
        return Result("fault", subject, str(error))
    return Result("ok", subject, "the bot has joined it")


def _clicks(settings: SlackConfig) -> Iterator[Result]:
    if settings.app_token:
        try:
            with closing(SlackApi(settings.app_token, settings.api_url)) as api:
                socket_mode.new_url(api)
            yield Result("ok", "slack", "app_token works for Socket Mode")
        except SlackError as error:
            yield Result("fault", "slack", f"app_token: {error}")
    elif _LOCAL.match(config().public_url) and not _LOCAL.match(settings.api_url):
        yield Result("fault", "slack", "Slack cannot reach public_url, so no button works; use app_token instead")
