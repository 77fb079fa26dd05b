"""What the common providers need, so that a form asks only for the rest."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from importlib.resources import files
from typing import Any

from adapters.mail.login import GMAIL_SCOPE
from adapters.registry import BUILT_IN, ENTRY_POINT_GROUP, adapter_class
from adapters.slack.api import CHANNEL_ID
from approvals.configuration.fields import is_file_only
from approvals.slack import manifest


@dataclass(frozen=True)
class Preset:
    title: str
    summary: str
    values: dict[str, Any] = field(default_factory=dict)
    ask: tuple[str, ...] = ()  # the keys to show first, besides the required ones
    steps: tuple[str, ...] = ()  # what to do at the provider
    name: str = ""  # to suggest for the channel or the model
    link: str = ""  # at which the steps start
    is_offered: bool = True


_SIGN_IN = ("username", "password", "sender")
_NO_TRACKING = "Leave click and open tracking off: they change a mail after it was approved."

# For channels and for notices.
SMTP = {
    "gmail": Preset(
        "Gmail",
        "One Google mailbox, with an app password",
        {"host": "smtp.gmail.com", "lookup": {"host": "imap.gmail.com"}},
        _SIGN_IN,
        (
            "Turn on 2-Step Verification for the Google account.",
            "At myaccount.google.com/apppasswords, create an app password. The account's own password does not work.",
            "Give the mailbox's address as the username and as the sender.",
        ),
    ),
    "google-workspace": Preset(
        "Google Workspace",
        "Any mailbox of your domain, with a service account",
        {
            "host": "smtp.gmail.com",
            "lookup": {"host": "imap.gmail.com"},
            "rate": {"count": 2000, "per": 86400},
        },
        ("username", "sender", "oauth.service_account_key"),
        (
            "In Google Cloud, create a service account and a JSON key. Paste the key as the service account key.",
            f"In the Admin console, under Domain-wide delegation, allow its client ID the scope {GMAIL_SCOPE}",
            "Give the mailbox's address as the username and as the sender.",
        ),
    ),
    "ses": Preset(
        "Amazon SES",
        "With SMTP credentials",
        {"host": "email-smtp.us-east-1.amazonaws.com", "rate": {"count": 14, "per": 1}},
        ("host", *_SIGN_IN),
        (
            "Verify the sender's domain, and put its region in the host.",
            "Under SMTP settings, create SMTP credentials. An AWS secret key does not work.",
            "Until you have production access, SES sends only to verified addresses, and one mail a second.",
        ),
    ),
    "postmark": Preset(
        "Postmark",
        "With a server's API token",
        {"host": "smtp.postmarkapp.com"},
        _SIGN_IN,
        (
            "Verify the sender's domain or address.",
            "Turn on SMTP for the server. Its Server API token is both the username and the password.",
            _NO_TRACKING,
        ),
    ),
    "sendgrid": Preset(
        "SendGrid",
        "With an API key",
        {"host": "smtp.sendgrid.net", "username": "apikey"},
        ("password", "sender"),
        (
            "Authenticate the sender's domain.",
            "Create an API key with only Mail Send. It is the password.",
            _NO_TRACKING,
        ),
    ),
    "smtp": Preset("Another mail server", "Any that speaks SMTP", {}, ("host", "port", "security", *_SIGN_IN)),
}


def _through(adapter: str, preset: Preset, name: str) -> Preset:
    return replace(preset, values={"adapter": adapter} | preset.values, name=name)


MAIL_CHANNELS = {
    "microsoft": Preset(
        "Microsoft 365",
        "As an app, through Microsoft Graph",
        {"adapter": "microsoft"},
        steps=(
            "In the Entra admin center, register an app, and give it a client secret.",
            "Give it Microsoft Graph's application permissions Mail.ReadWrite and Mail.Send, and grant admin consent.",
            "Those cover every mailbox. To cover only the sender's, grant them through RBAC for Applications instead.",
        ),
        name="mail",
    ),
    "resend": Preset(
        "Resend",
        "With an API key",
        {"adapter": "resend"},
        steps=("Verify the sender's domain.", "Create an API key. With full access, Sendoff also learns of bounces."),
        name="mail",
    ),
} | {key: _through("smtp", preset, "mail") for key, preset in SMTP.items()}

_STRIPE = tomllib.loads(files("sendoff.setup").joinpath("stripe.toml").read_text("utf-8"))
_STRIPE["headers"] = {"Authorization": None}  # a row whose value is still to be typed

OTHER_CHANNELS = {
    "http": Preset("An HTTP API", "Calls below one address", {"adapter": "http"}, ("base_url", "headers"), name="api"),
    "stripe": Preset(
        "Stripe refunds",
        "Can do nothing but refund",
        _STRIPE,
        ("headers",),
        (
            "Create a restricted key that may write Refunds, and read PaymentIntents, Charges and Customers.",
            "As the value of Authorization, enter the word Bearer, a space and the key.",
            "The schema, under More settings, limits a refund to 500,000 of the currency's smallest unit.",
        ),
        "refunds",
    ),
    "slack": Preset("Slack messages", "Agents post to Slack", {"adapter": "slack"}, ("channels",), name="slack"),
    "twilio": Preset("Twilio", "SMS or WhatsApp", {"adapter": "twilio"}, name="sms"),
    "mcp": Preset(
        "An MCP server", "Its tools wait for approval", {"adapter": "mcp"}, ("url", "headers"), name="server"
    ),
    "question": Preset("Questions", "Agents ask, and a person answers", {"adapter": "question"}, name="ask"),
    "agent": Preset(
        "The agent's own tools",
        "It runs them itself, once they are approved",
        {"adapter": "agent", "retry": {"timeout": 600}},
        name="tools",
    ),
}

MODELS = {
    "anthropic": Preset("Anthropic", "With an API key", {"provider": "anthropic"}, ("model", "api_key"), name="claude"),
    "openai": Preset("OpenAI", "With an API key", {"provider": "openai"}, ("model", "api_key"), name="gpt"),
    "compatible": Preset(
        "Another server",
        "Any with OpenAI's API, such as Ollama, llama.cpp or vLLM",
        {"provider": "openai"},
        ("base_url", "model", "api_key"),
        ("The base URL usually ends in /v1. Ollama's is http://127.0.0.1:11434/v1.",),
        "local",
    ),
}


def remaining_adapters() -> dict[str, Preset]:
    """Those with no preset of their own, plug-ins among them."""
    covered = {preset.values["adapter"] for preset in (MAIL_CHANNELS | OTHER_CHANNELS).values()}
    names = {*BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names} - covered
    return {f"adapter:{name}": _plain(name) for name in sorted(names)}


def _plain(name: str) -> Preset:
    title = name.capitalize()
    try:
        fields = adapter_class(name).settings_model.model_fields
    except Exception as error:  # a plug-in may fail in any way, and the others must still be offered
        return Preset(title, f"It cannot be loaded: {error}", is_offered=False)
    for key, setting in fields.items():
        if setting.is_required() and is_file_only(key, setting):
            return Preset(title, f"Only sendoff.toml can set its {key}", is_offered=False)
    return Preset(title, f"The {name} adapter", {"adapter": name}, name=name)


SLACK_INSTALL = "Under Install App, install it to your workspace and copy the Bot User OAuth Token."
SLACK_APP_TOKEN = "Under Basic Information, generate an App-Level Token with the scope connections:write."
SLACK_SIGNING = "Under Basic Information, copy the Signing Secret."
SLACK_INVITE = "In the channel for approvals, type /invite @Sendoff. Then copy the channel's link or id."
SLACK_RETRY = "Once Sendoff is running, press Retry beside the Request URL under the app's Event Subscriptions."


def slack(public_url: str) -> dict[str, Preset]:
    found = {
        "socket": Preset(
            "Slack, in Socket Mode",
            "Sendoff connects to Slack, and needs no public address",
            ask=("bot_token", "app_token", "channel"),
            steps=(SLACK_INSTALL, SLACK_APP_TOKEN, SLACK_INVITE),
            link=manifest.creation_link(None),
        )
    }
    if public_url.startswith("https://"):
        found["http"] = Preset(
            "Slack, over signed HTTP",
            f"Slack posts to {public_url}",
            ask=("bot_token", "signing_secret", "channel"),
            steps=(SLACK_INSTALL, SLACK_SIGNING, SLACK_INVITE, SLACK_RETRY),
            link=manifest.creation_link(public_url),
        )
    return found


def slack_channel_id(text: str) -> str:
    """Slack offers to copy a channel's link more readily than its id."""
    in_link = re.search(rf"/({CHANNEL_ID})\b", text)
    return in_link[1] if in_link else text
