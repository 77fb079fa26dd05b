"""Resend's `POST /emails` and `GET /emails/ID`, with its idempotency keys, limits and errors as documented."""

import uuid
from email.utils import parseaddr

from tests.fakes.http import DROP, HANG, Answer, Receiver

FIELDS = {"from", "to", "cc", "bcc", "reply_to", "subject", "text", "html", "headers", "attachments", "tags"}


def error(status, name, message, **headers):
    return Answer(status, {"statusCode": status, "name": name, "message": message}, headers)


class Resend(Receiver):
    """`emails` holds what it would deliver. A scripted DROP or HANG follows the effect; other steps replace it.

    Mail to an address in `suppressed` is accepted and never sent. `events` maps each accepted id to its `last_event`,
    which a test may change. Sends and reads share `per_second`; `quota` is the mails of one day.
    """

    api_key = "re_Test1234_abcdefghijklmnopqrstuvwx"
    too_many_requests = error(429, "rate_limit_exceeded", "Too many requests.", **{"Retry-After": "1"})

    def __init__(self, sending_only=False, *, per_second=None, quota=None):
        self.emails, self.keys, self.sending_only = [], {}, sending_only
        self.events, self.suppressed, self.quota = {}, set(), quota
        self._recipients = {}
        super().__init__(per_second=per_second)

    def answer(self, request):
        step = self.next_step(request)
        if step not in (None, DROP, HANG):
            return step
        with self.lock:
            answer = self._handle(request)
        return step or answer

    def _handle(self, request):
        if request.headers["Authorization"] != f"Bearer {self.api_key}":
            return error(401 if request.path == "/emails" else 400, "validation_error", "API key is invalid")
        if request.path != "/emails":
            return self._read(request.path)
        key, email = request.headers["Idempotency-Key"], request.json
        if key in self.keys:
            first, answer = self.keys[key]
            return answer if first == email else error(409, "invalid_idempotent_request", "Key used with another body")
        if not email.keys() >= {"from", "to", "subject"} or not (email.get("text") or email.get("html")):
            return error(422, "missing_required_field", "A required field is missing")
        if not email.keys() <= FIELDS or not email["to"]:
            return error(422, "validation_error", "Invalid field")
        recipients = [*email["to"], *email.get("cc", []), *email.get("bcc", [])]
        if len(recipients) > 50:
            return error(422, "validation_error", "The total number of recipients cannot exceed 50.")
        if self.quota is not None and len(self.events) >= self.quota:
            return error(429, "daily_quota_exceeded", "You have reached your daily email sending quota.")
        email_id = str(uuid.uuid4())
        self._recipients[email_id] = {role: email.get(role) for role in ("to", "cc", "bcc")}
        if self.suppressed & {parseaddr(recipient)[1] for recipient in recipients}:
            self.events[email_id] = "suppressed"
        else:
            self.events[email_id] = "sent"
            self.emails.append(email)
        answer = Answer(200, {"id": email_id})
        if key:
            self.keys[key] = email, answer
        return answer

    def _read(self, path):
        if self.sending_only:
            return error(401, "restricted_api_key", "This API key is restricted to only send emails")
        if not path.startswith("/emails/"):
            return Answer(200, {"object": "list", "data": []})
        email_id = path.removeprefix("/emails/")
        if email_id not in self.events:
            return error(404, "not_found", "Email not found")
        return Answer(
            200, {"object": "email", "id": email_id, "last_event": self.events[email_id]} | self._recipients[email_id]
        )
