"""Twilio's Messages API, which takes no idempotency key, and its signed status callbacks."""

import base64
import hmac
import urllib.error
import urllib.request
import uuid
from urllib.parse import urlencode

from tests.fakes.http import DROP, HANG, Answer, Receiver

OPTED_OUT = "+15005550004"
INVALID_NUMBER = "+15005550001"


def error(status, code, message):
    more = f"https://www.twilio.com/docs/errors/{code}"
    return Answer(status, {"code": code, "message": message, "more_info": more, "status": status})


def signature(token, url, fields, algorithm="sha1"):
    signed = url + "".join(name + fields[name] for name in sorted(fields))
    return base64.b64encode(hmac.digest(token.encode(), signed.encode(), algorithm)).decode()


class Twilio(Receiver):
    """`messages` holds what it took. A scripted DROP or HANG follows the effect; other steps replace it."""

    account_sid = "AC" + "0" * 32
    auth_token = "12345678901234567890123456789012"

    def __init__(self):
        self.messages = []
        super().__init__()

    def answer(self, request):
        step = self.next_step(request)
        if step not in (None, DROP, HANG):
            return step
        answer = self._handle(request)
        return step or answer

    def _handle(self, request):
        login = base64.b64encode(f"{self.account_sid}:{self.auth_token}".encode()).decode()
        account, form = f"/2010-04-01/Accounts/{self.account_sid}", request.form
        if request.headers["Authorization"] != f"Basic {login}":
            return error(401, 20003, "Authenticate")
        if request.path == f"{account}.json":
            return Answer(200, {"sid": self.account_sid, "status": "active", "auth_token": self.auth_token})
        if (request.method, request.path) != ("POST", f"{account}/Messages.json"):
            return error(404, 20404, "The requested resource was not found")
        if form["To"].startswith("whatsapp:") != form["From"].startswith("whatsapp:"):
            return error(400, 21910, "Invalid From and To pair")
        if form["To"].endswith(OPTED_OUT):
            return error(400, 21610, "Attempt to send to unsubscribed recipient")
        if form["To"].endswith(INVALID_NUMBER):
            return error(400, 21211, "Invalid 'To' Phone Number")
        if not (form.get("Body") or form.get("ContentSid")):
            return error(400, 21602, "Message body is required")
        self.messages.append(message := form | {"sid": f"SM{uuid.uuid4().hex}"})
        return Answer(201, {"sid": message["sid"], "status": "queued", "to": form["To"], "error_code": None})

    def callback(self, message, status, **extra):
        """The URL, headers and body of a status callback for one of `messages`."""
        url = message["StatusCallback"]
        fields = {"AccountSid": self.account_sid, "MessageSid": message["sid"], "MessageStatus": status, **extra}
        fields |= {"To": message["To"], "From": message["From"], "ApiVersion": "2010-04-01"}
        headers = {"content-type": "application/x-www-form-urlencoded"}
        return (
            url,
            headers | {"x-twilio-signature": signature(self.auth_token, url, fields)},
            urlencode(fields).encode(),
        )

    def report(self, message, status, **extra):
        """Post that callback. Returns the HTTP status."""
        url, headers, body = self.callback(message, status, **extra)
        try:
            with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=30) as response:
                return response.status
        except urllib.error.HTTPError as refusal:
            return refusal.code
