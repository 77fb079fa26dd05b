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
    """`messages` holds what it took. A scripted DROP or HANG follows the effect; other steps replace it.

    A message is `queued` until `settle` or `report` says otherwise. Free WhatsApp text to a number in `window_closed`
    is accepted and then fails. Sends and reads share `per_second`; `quota` is the messages of one day.
    """

    account_sid = "AC" + "0" * 32
    auth_token = "12345678901234567890123456789012"
    too_many_requests = error(429, 20429, "Too Many Requests")

    def __init__(self, *, per_second=None, quota=None):
        self.messages, self.statuses, self.window_closed, self.quota = [], {}, set(), quota
        super().__init__(per_second=per_second)

    def answer(self, request):
        step = self.next_step(request)
        if step not in (None, DROP, HANG):
            return step
        with self.lock:
            answer = self._handle(request)
        return step or answer

    def _handle(self, request):
        login = base64.b64encode(f"{self.account_sid}:{self.auth_token}".encode()).decode()
        account, form = f"/2010-04-01/Accounts/{self.account_sid}", request.form
        if request.headers["Authorization"] != f"Basic {login}":
            return error(401, 20003, "Authenticate")
        if request.path == f"{account}.json":
            return Answer(200, {"sid": self.account_sid, "status": "active", "auth_token": self.auth_token})
        sid = request.path.removeprefix(f"{account}/Messages/").removesuffix(".json")
        if request.method == "GET" and sid in self.statuses:
            return Answer(200, self.statuses[sid])
        if (request.method, request.path) != ("POST", f"{account}/Messages.json"):
            return error(404, 20404, "The requested resource was not found")
        return self._create(form)

    def _create(self, form):
        if not (form.get("From") or form.get("MessagingServiceSid")):
            return error(400, 21603, "A 'From' or 'MessagingServiceSid' parameter is required to send a message")
        if len(form.get("Body", "")) > 1600:
            return error(400, 21617, "The concatenated message body exceeds the 1600 character limit")
        if "From" in form and form["To"].startswith("whatsapp:") != form["From"].startswith("whatsapp:"):
            return error(400, 21910, "Invalid From and To pair")
        if form["To"].endswith(OPTED_OUT):
            return error(400, 21610, "Attempt to send to unsubscribed recipient")
        if form["To"].endswith(INVALID_NUMBER):
            return error(400, 21211, "Invalid 'To' Phone Number")
        if not (form.get("Body") or form.get("ContentSid")):
            return error(400, 21602, "Message body is required")
        if self.quota is not None and len(self.messages) >= self.quota:
            return error(429, 63038, f"Account {self.account_sid} exceeded the {self.quota} daily messages limit")
        message = form | {"sid": f"SM{uuid.uuid4().hex}"}
        self.messages.append(message)
        self.settle(message, "queued")
        accepted = Answer(201, self.statuses[message["sid"]])
        if form.get("Body") and form["To"] in {f"whatsapp:{number}" for number in self.window_closed}:
            self.settle(message, "undelivered", 63016)
        return accepted

    def settle(self, message, status, error_code=None):
        """Set what a read of one of `messages` says, with no callback."""
        fields = {"sid": message["sid"], "to": message["To"], "body": message.get("Body", "")}
        self.statuses[message["sid"]] = fields | {"status": status, "error_code": error_code, "error_message": None}

    def callback(self, message, status, **extra):
        """The URL, headers and body of a status callback for one of `messages`."""
        url = message["StatusCallback"]
        fields = {"AccountSid": self.account_sid, "MessageSid": message["sid"], "MessageStatus": status, **extra}
        fields |= {"To": message["To"], "From": message.get("From", ""), "ApiVersion": "2010-04-01"}
        headers = {"content-type": "application/x-www-form-urlencoded"}
        return (
            url,
            headers | {"x-twilio-signature": signature(self.auth_token, url, fields)},
            urlencode(fields).encode(),
        )

    def report(self, message, status, **extra):
        """Post that callback. Returns the HTTP status."""
        self.settle(message, status, int(extra.get("ErrorCode", 0)) or None)
        url, headers, body = self.callback(message, status, **extra)
        try:
            with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=30) as response:
                return response.status
        except urllib.error.HTTPError as refusal:
            return refusal.code
