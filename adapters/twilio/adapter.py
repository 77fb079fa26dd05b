"""Sends an approved SMS or WhatsApp message through Twilio.

Twilio has no idempotency key, and its list of messages cannot tell two equal ones apart. What settles doubt is
its signed status callback, whose URL holds the request id. A message can also fail after Twilio took it, which a
callback or a read of its SID shows.
"""

import base64
import hmac
import ipaddress
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from adapters import exact
from adapters.base import Adapter, FormLayout, Parcel, Payload, Site
from adapters.fields import Key, as_text, present, refuse
from adapters.http_client import BaseUrl, NoReply, RemoteSettings, Reply, read_verdict
from adapters.network.transport import DEFAULT_PORTS
from adapters.outcome import Outcome, Report, Verdict
from adapters.preview import Body, Preview, Recipient
from content import intake
from content.masking import excerpt

WHATSAPP = "whatsapp:"
MAX_TEXT = 1600

_FAILED = {"failed", "undelivered", "canceled"}
_ARRIVED = {"delivered", "read", "partially_delivered"}
_SERVICE_SID = re.compile(r"MG[0-9a-fA-F]{32}")

# The account, the sender, its permissions for a country, or the callback URL: nothing that an agent can fix.
_SET_UP_FAULTS = (10001, 20404, 21212, 21264, 21267, 21408, 21603, 21606, 21608, 21609, 21659, 21660, 21661, 63007)
_REFUSALS = {
    21610: Verdict.BLOCKED,  # the recipient has opted out
    **dict.fromkeys((30023, 30027, 63038), Verdict.OVER_QUOTA),
    **dict.fromkeys((20429, 21611, 63018), Verdict.RATE_LIMITED),  # 21611 is a sender whose queue is full
    **dict.fromkeys(_SET_UP_FAULTS, Verdict.DENIED),
    **dict.fromkeys((21701, 21703, 21704, 21705), Verdict.DENIED),  # the set-up of a messaging service
}
_MEANINGS = {
    "21610": "the recipient has opted out",
    "30003": "the phone is unreachable",
    "30005": "the number is unknown",
    "30006": "the number is a landline, or its carrier is unreachable",
    "30007": "the carrier filtered the message",
    "63016": "WhatsApp takes free text only within 24 hours of the recipient's last message; use a template",
}


def _phone(text: str) -> str:
    prefix = WHATSAPP if text.strip().lower().startswith(WHATSAPP) else ""
    number = re.sub(r"[ \xa0().\u2010-\u2013-]", "", text.strip()[len(prefix) :])
    if "(0)" in text or not re.fullmatch(r"\+[1-9][0-9]{6,14}", number):
        raise ValueError("must be one phone number with + and its country code, such as +821012345678")
    return prefix + number


def _sender(text: str) -> str:
    """A messaging service, a short code, an alphanumeric sender id, or a number."""
    if _SERVICE_SID.fullmatch(text.removeprefix(WHATSAPP)) or re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 ]{0,10}", text):
        return text
    return _phone(text)


def _variables(value: Any) -> dict[str, str | None]:
    if not isinstance(value, dict) or None in map(as_text, value.values()):
        raise ValueError('must be an object of texts, such as {"1": "Mira"}')
    return {name: as_text(item) for name, item in value.items()}


class TextMessage(Payload):
    """One SMS or WhatsApp message. Give text, or content_sid."""

    to: Annotated[str, AfterValidator(_phone)] = Field(description="One phone number, such as +821012345678.")
    text: str = Field("", max_length=MAX_TEXT, description="The message.")
    content_sid: str = Field(
        "",
        pattern=r"^(HX[0-9a-fA-F]{32})?$",
        description="A template's id. WhatsApp needs one unless the recipient wrote in the last 24 hours.",
    )
    content_variables: Annotated[dict[str, Any], BeforeValidator(_variables), WithJsonSchema({"type": "object"})] = (
        Field(default_factory=dict, description='Values for the template, such as {"1": "Mira"}.')
    )

    @model_validator(mode="after")
    def _text_or_template(self) -> Self:
        if bool(self.text.strip()) == bool(self.content_sid) or (self.text and self.content_sid):
            refuse([(("text",), "or content_sid is required, and not both")])
        if self.content_variables and not self.content_sid:
            refuse([(("content_variables",), "needs content_sid")])
        return self


class TwilioSettings(RemoteSettings):
    account_sid: str = Field(pattern=r"^AC[0-9a-fA-F]{32}$", description="Starts with AC.")
    auth_token: Key
    sender: Annotated[str, AfterValidator(_sender)] = Field(
        description="A number such as +15005550006. For WhatsApp, put whatsapp: before it."
    )
    shared_key: Key | None = Field(None, description="If the account signs webhooks with one.")
    status_callbacks: bool | None = Field(None, description="By default, on unless Twilio cannot reach Sendoff.")
    api_url: BaseUrl = "https://api.twilio.com"


class TwilioAdapter(Adapter[TwilioSettings, TextMessage]):
    settings_model = TwilioSettings
    payload_model = TextMessage
    concurrency = 8  # Twilio answers 429 to too many requests at once, and publishes no number
    follows_up = True
    form_layout = FormLayout(first=("to",))

    def __init__(self, settings: TwilioSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._remote = settings.remote(settings.api_url, site)
        self._account = f"/2010-04-01/Accounts/{settings.account_sid}"
        self._prefix = WHATSAPP if settings.sender.startswith(WHATSAPP) else ""
        self._medium = "WhatsApp message" if self._prefix else "SMS"
        login = f"{settings.account_sid}:{settings.auth_token.get_secret_value()}"
        self._authorization = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
        # Twilio refuses the whole message if it cannot reach the callback's host.
        reachable = _is_private(settings.api_url) or not _is_private(site.public_url)
        self._calls_back = reachable if settings.status_callbacks is None else settings.status_callbacks

    def destination(self) -> dict[str, str]:
        settings = self.settings
        return present(
            api_url=settings.api_url, account_sid=settings.account_sid, sender=settings.sender, account=settings.account
        )

    def accept(self, value: Any, at: intake.Path = ("payload",)) -> TextMessage:
        payload = super().accept(value, at)
        return payload.model_copy(update={"to": payload.to.removeprefix(WHATSAPP)})

    def objections(self, payload: TextMessage) -> Iterator[tuple[intake.Path, str]]:
        if payload.to.startswith(WHATSAPP) and not self._prefix:
            yield ("to",), "is a WhatsApp address, but this channel sends SMS"

    def headline(self, payload: TextMessage) -> str:
        return f"{self._medium} to {payload.to}"

    def recipients(self, payload: TextMessage) -> list[Recipient]:
        return [Recipient("To", payload.to)]

    def preview(self, payload: TextMessage, precondition: Mapping[str, Any]) -> Preview:
        facts = present(From=self.settings.sender, Template=payload.content_sid)
        body = Body("Text", payload.text)
        if payload.content_sid:
            body = Body("Template values", exact.pretty(payload.content_variables), "json")
        return Preview("chat", f"Send the {self._medium}", self.recipients(payload), list(facts.items()), [body])

    def send(self, parcel: Parcel[TextMessage]) -> Outcome:
        message = parcel.payload
        form = present(
            To=self._prefix + message.to,
            **self._sender_field(),
            Body=message.text,
            ContentSid=message.content_sid,
            ContentVariables=message.content_variables and exact.dumps(message.content_variables).decode(),
            StatusCallback=self._calls_back and self.site.report_url(parcel.request_id),
        )
        headers = self._authorization | {"Content-Type": "application/x-www-form-urlencoded"}
        path, body = f"{self._account}/Messages.json", urlencode(form).encode()
        return self._remote.write(
            "POST", path, headers, body, parcel.deadline, refusal=_refusal, succeeded=_was_taken, id_field="sid"
        )

    def follow_up(self, remote_id: str, deadline: float) -> Report | Outcome:
        path = f"{self._account}/Messages/{quote(remote_id, safe='')}.json"
        try:
            reply = self._remote.exchange("GET", path, self._authorization, b"", deadline)
        except NoReply as failure:
            return failure.for_a_read
        message = reply.fields
        if reply.status == 200 and isinstance(message.get("status"), str):
            return _report(message["status"], message.get("error_code"), message.get("error_message"), remote_id)
        verdict = read_verdict(reply.status)
        if reply.status in (200, 404):  # a new message can take a moment to show
            verdict = Verdict.UNREACHABLE
        return reply.outcome(verdict, f"Twilio answered {reply.status_and_complaint}.")

    def read_report(self, request_id: str, headers: Mapping[str, str], body: bytes) -> Report | None:
        try:
            pairs = parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=200)
        except ValueError:
            return None
        fields = dict(pairs)
        status = fields.get("MessageStatus") or fields.get("SmsStatus")
        if not status or not self._is_signed(self.site.report_url(request_id), pairs, headers):
            return None
        return _report(status, fields.get("ErrorCode"), fields.get("ErrorMessage"), fields.get("MessageSid", ""))

    def where_to_check(self, request_id: str) -> str:
        advice = "Search the Messaging logs in Twilio's console by recipient and time"
        return f"{advice}; the status callback's URL ends in {request_id}." if self._calls_back else f"{advice}."

    def probe(self, deadline: float) -> Outcome:
        answer = self._remote.read(f"{self._account}.json", self._authorization, deadline)
        if answer.verdict is not Verdict.DONE:
            return answer
        # The reply holds the auth token, so none of it is passed on.
        if isinstance(answer.value, dict) and answer.value.get("status") in ("suspended", "closed"):
            return Outcome(Verdict.DENIED, f"The Twilio account is {answer.value['status']}.")
        silent = "" if self._calls_back else " Status callbacks are off, so an admin has to settle a lost reply."
        return Outcome(Verdict.DONE, f"Twilio accepts the credentials.{silent}")

    def close(self) -> None:
        self._remote.close()

    def _sender_field(self) -> dict[str, str]:
        service = self.settings.sender.removeprefix(WHATSAPP)
        if _SERVICE_SID.fullmatch(service):
            return {"MessagingServiceSid": service}
        return {"From": self.settings.sender}

    def _is_signed(self, url: str, pairs: list[tuple[str, str]], headers: Mapping[str, str]) -> bool:
        scheme = headers.get("x-twilio-webhooks-signature-settings", "")
        secret = self.settings.shared_key if scheme else self.settings.auth_token
        if secret is None:
            return False
        algorithm = "sha256" if "HMAC_SHA256" in scheme.upper() else "sha1"
        key, fields = secret.get_secret_value().encode(), "".join(name + value for name, value in sorted(set(pairs)))
        given = headers.get("x-twilio-signature", "").encode(errors="replace")
        expected = (hmac.digest(key, (spelling + fields).encode(), algorithm) for spelling in _spellings(url))
        return any(hmac.compare_digest(base64.b64encode(digest), given) for digest in expected)


def _spellings(url: str) -> list[str]:
    """Twilio signs a URL sometimes with its port, and sometimes without."""
    parts = urlsplit(url)
    host = re.sub(r":\d+$", "", parts.netloc)
    port = parts.port or DEFAULT_PORTS[parts.scheme]
    return [parts._replace(netloc=netloc).geturl() for netloc in (host, f"{host}:{port}")]


def _is_private(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def _report(status: str, code: object, message: object, sid: str) -> Report:
    detail = ""
    if code:
        words = "; ".join(str(part) for part in (message, _MEANINGS.get(str(code))) if part)
        words = words.rstrip(".") or f"see https://www.twilio.com/docs/api/errors/{code}"
        detail = f"Twilio error {code} ({words})."
    failed = status in _FAILED
    return Report(excerpt(status, 40), failed, excerpt(detail, 500), excerpt(sid, 200), failed or status in _ARRIVED)


def _was_taken(reply: Reply) -> bool:
    return bool(reply.id("sid")) and str(reply.fields.get("status")) not in _FAILED


def _refusal(reply: Reply) -> Verdict | None:
    """A 2xx comes here if it names no message, or one that has failed already."""
    code = reply.fields.get("code") or reply.fields.get("error_code")
    if isinstance(code, int) and code in _REFUSALS:
        return _REFUSALS[code]
    if reply.status < 300 and reply.id("sid"):
        return Verdict.INVALID
    return None
