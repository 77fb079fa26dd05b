"""The steps of `sendoff init`: mail, Slack, and the account of whoever runs it."""

import json
import time
from contextlib import closing, suppress
from typing import Any

from django.core.management.base import CommandError
from pydantic import SecretStr

from adapters.fields import Host, Port
from adapters.http_client import BaseUrl
from adapters.mail.payload import Address
from adapters.mail.smtp import SMTP_PORTS
from adapters.outcome import Verdict
from adapters.slack.adapter import ChannelId
from adapters.slack.api import API_URL, LITERAL, SlackApi, SlackError
from approvals.actions import invitations, people
from approvals.commands import OPERATOR
from approvals.models import Person
from approvals.slack import manifest, socket_mode, workspace
from approvals.slack.models import SlackAccount
from approvals.slack.rendering import announcements
from approvals.slack.workspace import deadline
from ledger.checks import PROBE_SECONDS
from sendoff.config import config
from sendoff.onboarding import config_file, dialogue
from sendoff.onboarding.config_file import Value
from sendoff.onboarding.dialogue import InvalidAnswer, Secret, ask, ask_for, ask_secret, confirm, say, until_valid
from sendoff.setup import presets

CHANNEL = "mail"
PROVIDERS = [key for key, preset in presets.SMTP.items() if "host" in preset.values and "password" in preset.ask]


def set_up_mail() -> None:
    if CHANNEL in config().channels:
        say(f"The channel {CHANNEL} is already configured.")
    elif confirm("Set up mail, through an SMTP server?"):
        server = until_valid(_working_server)
        tables = {f"channels.{CHANNEL}": {"adapter": "smtp", **server}}
        if config().notices is None and confirm("Also use it for notices and invitations to reviewers?"):
            tables["notices"] = server
        config_file.add(tables)


def _working_server() -> dict[str, Value]:
    host = ask_for(Host, f"SMTP host, or one of {', '.join(PROVIDERS)}")
    known: dict[str, Any] = {}
    if host.lower() in PROVIDERS:
        preset = presets.SMTP[host.lower()]
        say("\n".join(f"  {step}" for step in preset.steps))
        known = preset.values
        host = ask_for(Host, "SMTP host", known["host"])
    server: dict[str, Value] = {"host": host}
    server["security"] = security = dialogue.choose("Security", list(SMTP_PORTS), "starttls")
    server["port"] = int(ask_for(Port, "Port", str(SMTP_PORTS[security])))
    username = ask("User name, or nothing", known.get("username", ""), optional=True)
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


def manifest_text(public_url: str | None) -> str:
    return json.dumps(manifest.manifest(public_url), indent=2)


def set_up_slack(api_url: str | None) -> None:
    if config().slack:
        say("Slack is already configured.")
        return
    if not confirm("Set up Slack?"):
        return
    say(f"To go on without Slack, type {dialogue.SKIP} at any question, or leave a token or the channel empty.")
    say("In Socket Mode, Sendoff connects to Slack. With http, Slack posts to Sendoff's public address.")
    public_url = None
    new_public_url = ""
    if dialogue.choose("Mode", ("socket", "http"), "socket") == "http":
        public_url = until_valid(_public_url)
        if not config_file.has_key("public_url"):
            new_public_url = public_url
    try:
        keys = _create_app(public_url, api_url)
    except dialogue.Skipped:
        if new_public_url:  # links in notices and invitations need it too
            config_file.add({}, new_public_url)
        raise
    config_file.add({"slack": keys}, new_public_url)
    if public_url:
        say(presets.SLACK_RETRY)


def _create_app(public_url: str | None, api_url: str | None) -> dict[str, Value]:
    say(f"\nThis is the app's manifest:\n\n{manifest_text(public_url)}\n")
    say(f"1. Create the app from it, by opening this link:\n\n{manifest.creation_link(public_url)}\n")
    say(f"2. {presets.SLACK_INSTALL}")
    url = api_url or API_URL
    bot_token, team_id = until_valid(lambda: _bot_token(url))
    keys: dict[str, Value] = {"bot_token": bot_token, "team_id": team_id}
    if public_url:
        say(f"3. {presets.SLACK_SIGNING}")
        keys["signing_secret"] = ask_secret("Signing secret", blank_skips=True)
    else:
        say(f"3. {presets.SLACK_APP_TOKEN}")
        keys["app_token"] = until_valid(lambda: _app_token(url))
    say(f"4. {presets.SLACK_INVITE}")
    keys["channel"] = until_valid(lambda: _channel(url, bot_token))
    if api_url:
        keys["api_url"] = api_url
    return keys


def _public_url() -> str:
    if config_file.has_key("public_url"):
        return config().public_url
    url = dialogue.validated(BaseUrl, ask("Sendoff's public address", blank_skips=True)).rstrip("/")
    if not url.startswith("https://"):
        raise InvalidAnswer("Slack posts only to an https:// address.")
    return url


def _bot_token(api_url: str) -> tuple[Secret, str]:
    """With its workspace's id. Like the next two answers, it is tried against Slack before it is kept."""
    token = ask_secret("Bot token, xoxb-…", blank_skips=True)
    with closing(SlackApi(SecretStr(token.value), api_url)) as api:
        identity = api.identify(deadline())
    if not identity.bot_id:
        raise InvalidAnswer("That is not a bot's token.")
    if identity.scopes is not None and "chat:write" not in identity.scopes:
        raise InvalidAnswer("The app lacks the scope chat:write; add it and reinstall the app.")
    say(f"  It works in the workspace {identity.team}.")
    return token, identity.team_id


def _app_token(api_url: str) -> Secret:
    token = ask_secret("App-level token, xapp-…", blank_skips=True)
    with closing(SlackApi(SecretStr(token.value), api_url)) as api:
        socket_mode.new_url(api)
    return token


def _channel(api_url: str, bot_token: Secret) -> str:
    id = dialogue.validated(ChannelId, presets.slack_channel_id(ask("Channel", blank_skips=True)))
    with closing(SlackApi(SecretStr(bot_token.value), api_url)) as api:
        api.call("conversations.history", deadline(), channel=id, limit=1)
    return id


def set_up_account() -> None:
    person = until_valid(_account)
    if not workspace.is_configured():
        return
    if person and not SlackAccount.objects.member_id_of(person):
        with suppress(dialogue.Skipped):
            until_valid(lambda: _link(person))
    if confirm("Post a test card?"):
        try:
            card = announcements.test_card().message()
            workspace.call("chat.postMessage", channel=workspace.settings().channel, **card, **LITERAL)
        except SlackError as error:
            raise CommandError(f"The settings are saved, but no test card was posted: {error}") from None
        say("Posted. Its button answers once Sendoff is running.")


def _account() -> Person | None:
    email = ask("Your mail address, or nothing to skip", optional=True).lower()
    if not email:
        return None
    if not Person.objects.filter(email=email).exists():
        if not confirm(f"{email} has no account. Add it as an admin?"):
            raise InvalidAnswer("Give another address, then.")
        link = invitations.invite(OPERATOR, email, role="admin")
        say(f"Once Sendoff is running, set your password at {link}")
    return Person.objects.get(email=email)


def _link(person: Person) -> None:
    found = ""
    with suppress(SlackError):
        found = workspace.call("users.lookupByEmail", email=person.email)["user"]["id"]
    hint = f"found by your address; or {dialogue.SKIP}" if found else "in your profile, under ⋮; or nothing to skip"
    id = ask(f"Your Slack member id ({hint})", found, optional=True).upper()
    if id:
        people.change_person(OPERATOR, person, slack_id=id)
        say(f"The Slack user {id} now decides as {person}.")
