"""Resend's `POST /emails`, with its idempotency keys and errors as documented."""

import uuid

from tests.fakes.http import DROP, HANG, Answer, Receiver

FIELDS = {"from", "to", "cc", "bcc", "reply_to", "subject", "text", "html", "headers", "attachments", "tags"}


def error(status, name, message, **headers):
    return Answer(status, {"statusCode": status, "name": name, "message": message}, headers)


class Resend(Receiver):
    """`emails` holds what it would deliver. A scripted DROP or HANG follows the effect; other steps replace it."""

    api_key = "re_Test1234_abcdefghijklmnopqrstuvwx"

    def __init__(self, sending_only=False):
        self.emails, self.keys, self.sending_only = [], {}, sending_only
        super().__init__()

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
            restricted = error(401, "restricted_api_key", "This API key is restricted to only send emails")
            return restricted if self.sending_only else Answer(200, {"object": "list", "data": []})
        key, email = request.headers["Idempotency-Key"], request.json
        if key in self.keys:
            first, answer = self.keys[key]
            return answer if first == email else error(409, "invalid_idempotent_request", "Key used with another body")
        if not email.keys() >= {"from", "to", "subject"} or not (email.get("text") or email.get("html")):
            return error(422, "missing_required_field", "A required field is missing")
        if not email.keys() <= FIELDS or not 0 < len(email["to"]) <= 50:
            return error(422, "validation_error", "Invalid field")
        self.emails.append(email)
        answer = Answer(200, {"id": str(uuid.uuid4())})
        if key:
            self.keys[key] = email, answer
        return answer
