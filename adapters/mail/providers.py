"""The mistakes that people make in setting up well-known mail providers, as far as the settings show them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import SecretStr

from adapters.mail.login import GMAIL_SCOPE
from adapters.mail.payload import MailSettings, mailbox

if TYPE_CHECKING:
    from adapters.mail.smtp import SmtpSettings

SES_HOST = re.compile(r"email-smtp(-fips)?\.[\w-]+\.(amazonaws\.com|api\.aws)\.?", re.IGNORECASE)
SHARED_TENANTS = ("common", "organizations", "consumers")  # they name no tenant, so an app alone cannot sign in

_GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_OUTLOOK = r"https://outlook\.office(365)?\.com"


def entra_secret_mistakes(secret: SecretStr | None) -> Iterator[str]:
    if secret and _GUID.fullmatch(secret.get_secret_value()):
        yield "client_secret looks like the Secret ID. Use the secret's Value, which Entra shows only when it is made."


def other_senders(settings: MailSettings, user: str, remedy: str) -> Iterator[str]:
    for sender in map(mailbox, [settings.sender, *settings.senders]):
        if user and sender.wire.lower() != user.lower():
            yield f"The sender {sender.address} is not the mailbox {user}. {remedy}"


def _google(settings: "SmtpSettings") -> Iterator[str]:
    oauth = settings.oauth
    if not oauth:
        if not re.fullmatch("[a-z]{16}", settings.password.get_secret_value().replace(" ", "")):
            yield "Google takes no account password. Use oauth, or an app password, which has 16 letters."
    elif not (oauth.is_service_account or oauth.refresh_token):
        yield "Google has no client credentials. Give oauth a service_account_file or a refresh_token."
    elif oauth.scope and GMAIL_SCOPE not in oauth.scope.split():
        yield f"Gmail's SMTP and IMAP need the scope {GMAIL_SCOPE}; those of the Gmail API do not work."
    elif oauth.subject and oauth.subject.lower() != settings.username.lower():
        yield "oauth.subject is not the username, so the token is for another mailbox. Leave it out."
    remedy = 'Gmail replaces it, unless it is listed there under "Send mail as".'
    yield from other_senders(settings, settings.username, remedy)


def _microsoft(settings: "SmtpSettings") -> Iterator[str]:
    yield from other_senders(settings, settings.username, "Exchange refuses it, unless the mailbox has Send As on it.")
    oauth = settings.oauth
    if not oauth:
        yield 'Microsoft 365 refuses passwords by default. Use oauth, or adapter = "microsoft".'
        return
    yield from entra_secret_mistakes(oauth.client_secret)
    if oauth.refresh_token:
        if oauth.scope and not re.search(rf"{_OUTLOOK}/(SMTP\.Send|\.default)", oauth.scope, re.IGNORECASE):
            yield "With a refresh token, the scope must include https://outlook.office.com/SMTP.Send."
        return
    if not re.fullmatch(rf"{_OUTLOOK}/\.default", oauth.scope):
        yield "For SMTP, the scope must be https://outlook.office365.com/.default."
    if any(f"/{name}/" in (oauth.token_url or "") for name in SHARED_TENANTS):
        yield "token_url must hold your own Directory (tenant) ID."


def _ses(settings: "SmtpSettings") -> Iterator[str]:
    if not settings.username.startswith("AKIA"):
        yield "The username of SES's SMTP credentials starts with AKIA. Temporary credentials do not work."
    if len(settings.password.get_secret_value()) == 40:
        yield "The password looks like an AWS secret access key. Create SMTP credentials for this region in SES."


def _postmark(settings: "SmtpSettings") -> Iterator[str]:
    is_half_a_token = _GUID.fullmatch(settings.username) and settings.username != settings.password.get_secret_value()
    if is_half_a_token or "@" in settings.username or not settings.username:
        yield "Postmark takes the Server API token as both username and password, or the two keys of an SMTP token."


def _sendgrid(settings: "SmtpSettings") -> Iterator[str]:
    if settings.username != "apikey":
        yield 'SendGrid\'s username is the word "apikey", whatever your account or key is called.'
    if not settings.password.get_secret_value().startswith("SG."):
        yield 'SendGrid\'s password is a whole API key, which starts with "SG.".'


@dataclass(frozen=True)
class Provider:
    name: str
    host: str  # a pattern
    starttls_ports: tuple[int, ...]
    tls_ports: tuple[int, ...]
    check: Callable[["SmtpSettings"], Iterator[str]]


PROVIDERS = [
    Provider("Google", r"smtp\.(gmail|googlemail)\.com", (587, 25), (465,), _google),
    Provider("Microsoft 365", r"(smtp|outlook)\.office365\.com", (587, 25), (), _microsoft),
    Provider("SES", SES_HOST.pattern, (587, 25, 2587), (465, 2465), _ses),
    Provider("Postmark", r"smtp(-broadcasts)?\.postmarkapp\.com", (587, 25, 2525), (), _postmark),
    Provider("SendGrid", r"smtp\.sendgrid\.net", (587, 25, 2525), (465,), _sendgrid),
]


def smtp_mistakes(settings: "SmtpSettings", port: int) -> Iterator[str]:
    for provider in PROVIDERS:
        if not re.fullmatch(provider.host, settings.host.rstrip("."), re.IGNORECASE):
            continue
        ports = {"starttls": provider.starttls_ports, "tls": provider.tls_ports}
        if port not in ports.get(settings.security, ()):
            yield (
                f'Port {port} with security = "{settings.security}" does not suit {provider.name}. '
                "Leave both out, for STARTTLS on port 587."
            )
        yield from provider.check(settings)
