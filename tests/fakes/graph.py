"""One mailbox of Microsoft Graph, and its tenant's token endpoint, with the limits and errors as documented.

Where the documentation promises nothing, this does the worst: a message that is sent twice arrives twice, and
deleting one that Exchange has taken does not stop it.
"""

import base64
import binascii
import json
import re
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.utils import getaddresses, parseaddr

from tests.fakes.http import DROP, HANG, Answer, Receiver

MAX_REQUEST = 4 * 1024 * 1024
AT_ONCE = 4
READ, SUBMITTED, UNSENT = 1, 4, 8  # bits of PidTagMessageFlags


def error(status, code, message, **headers):
    return Answer(status, {"error": {"code": code, "message": message}}, headers)


def throttled(limit="MailboxConcurrency", seconds=1):
    return error(429, "ApplicationThrottled", f"Application is over its {limit} limit.", **{"Retry-After": seconds})


NOT_FOUND = error(404, "ErrorItemNotFound", "The specified object was not found in the store.")
ACCESS_DENIED = error(403, "ErrorAccessDenied", "Access is denied. Check credentials and try again.")


def report(address, author="postmaster@example.test", message_id="<r1@example.test>"):
    """A non-delivery report, as `$value` gives it."""
    return (
        f'From: {author}\nContent-Type: multipart/report; report-type=delivery-status; boundary="b"\n\n'
        "--b\nContent-Type: text/plain\n\nUndeliverable\n"
        "--b\nContent-Type: message/delivery-status\n\nReporting-MTA: dns;mail.example.test\n\n"
        f"Final-Recipient: rfc822;{address}\nAction: failed\nStatus: 5.1.10\n\n"
        f"--b\nContent-Type: message/rfc822\n\nMessage-ID: {message_id}\n\nHello\n--b--\n"
    ).encode()


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Item:
    raw: bytes
    folder: str = "drafts"  # or outbox (taken, but still a draft), transport (out of sight), sentitems, inbox
    kind: str = "IPM.Note"
    at: str = field(default_factory=_now)
    id: str = field(default_factory=lambda: f"AAkALg{uuid.uuid4().hex}/-_==")
    moves_at: float = 0

    def __post_init__(self):
        self.message = message_from_bytes(self.raw, policy=policy.default)
        self.message_id = self.message["Message-ID"]

    @property
    def recipients(self):
        lines = [str(line) for name in ("To", "Cc", "Bcc") for line in self.message.get_all(name, [])]
        return [address for _, address in getaddresses(lines) if address]

    def shown(self, query):
        flags = {"drafts": READ | UNSENT, "outbox": READ | UNSENT | SUBMITTED}.get(self.folder, READ)
        fields = {
            "isDraft": bool(flags & UNSENT),
            "internetMessageId": self.message_id,
            "createdDateTime": self.at,
            "receivedDateTime": self.at,
            "from": {"emailAddress": {"address": parseaddr(str(self.message["From"]))[1]}},
        }
        if "$select" in query:
            fields["internetMessageHeaders"] = [{"name": n, "value": v} for n, v in self.message.raw_items()]
            fields = {name: fields[name] for name in query["$select"].split(",") if name != "id"}
        # Graph answers with a property's id in its own spelling.
        for asked, id, value in [("0x0E07", "Integer 0xe07", flags), ("0x001A", "String 0x1a", self.kind)]:
            if asked in query.get("$expand", ""):
                fields["singleValueExtendedProperties"] = [{"id": id, "value": str(value)}]
        return fields | {"id": self.id}


class Graph(Receiver):
    """`delivered` holds what left. A scripted DROP or HANG follows the effect; other steps replace it.

    A sent message spends `transit` seconds in the outbox, and as long out of sight, before it is in Sent Items.
    Beyond `per_minute` messages, Exchange keeps the rest in the outbox. `quota` is the recipients of one day.
    """

    tenant, client_id = "example.test", "11111111-2222-3333-4444-555555555555"
    client_secret = "Abc8Q~secret.value-of-the-app_0123456789"
    mailbox = "reports@example.test"

    def __init__(self, *, transit=0.0, per_minute=30, quota=10_000, latency=0.0):
        self.transit, self.per_minute, self.quota, self.latency = transit, per_minute, quota, latency
        self.roles, self.send_as = ["Mail.ReadWrite", "Mail.Send"], {self.mailbox}
        self.items, self.delivered, self.tokens = {}, [], {}
        self.keeps_message_ids = True
        self._busy, self._sent_at = 0, []
        super().__init__()

    def settings(self):
        """The keys of a channel."""
        app = {"tenant": self.tenant, "client_id": self.client_id, "client_secret": self.client_secret}
        return app | {"sender": f"Reports <{self.mailbox}>", "api_url": f"{self.url}/v1.0", "login_url": self.url}

    def channel(self, *lines, name="mail"):
        keys = [f'{key} = "{value}"' for key, value in self.settings().items()]
        return "\n".join([f'[channels.{name}]\nadapter = "microsoft"', *keys, *lines, ""])

    def put(self, raw, folder, **fields):
        item = Item(raw, folder, **fields)
        with self.lock:
            self.items[item.id] = item
        return item

    def folder(self, name):
        with self.lock:
            self._run_transport()
            return [item for item in self.items.values() if item.folder == name]

    def answer(self, request):
        step = self.next_step(request)
        if step not in (None, DROP, HANG):
            return step
        answer = self.handle(request)
        return step or answer

    def handle(self, request):
        if request.path.endswith("/oauth2/v2.0/token"):
            return self._token(request)
        with self.lock:
            if self._busy >= AT_ONCE:
                self.throttled.append(request)
                return throttled()
            self._busy += 1
        time.sleep(self.latency)
        with self.lock:
            self._busy -= 1
            self._run_transport()
            return self._refusal(request) or self._route(request)

    def _token(self, request):
        form = request.form
        if basic := request.headers.get("Authorization"):
            form["client_id"], _, form["client_secret"] = base64.b64decode(basic[6:]).decode().partition(":")
        faults = [
            (request.path.split("/")[1] != self.tenant, 400, "invalid_request", "AADSTS90002: Tenant not found."),
            (form.get("client_id") != self.client_id, 400, "unauthorized_client", "AADSTS700016: No such application."),
            (form.get("client_secret") != self.client_secret, 401, "invalid_client", "AADSTS7000215: Invalid secret."),
            (form.get("scope") != f"{self.url}/.default", 400, "invalid_scope", "AADSTS1002012: Invalid scope."),
        ]
        for is_wrong, status, code, words in faults:
            if is_wrong:
                return Answer(status, {"error": code, "error_description": words})
        claims = {"aud": self.url, "uti": uuid.uuid4().hex}
        if self.roles:
            claims["roles"] = self.roles
        parts = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "RS256"}, claims)]
        token = ".".join([*parts, "c2lnbmVk"]).replace("=", "")
        self.tokens[token] = list(self.roles)
        return Answer(200, {"token_type": "Bearer", "expires_in": 3599, "access_token": token})

    def _refusal(self, request):
        roles = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        user = request.path.removeprefix("/v1.0/users/").partition("/")[0]
        needed = {"Mail.ReadWrite"}
        if request.path.endswith("/send"):
            needed = {"Mail.Send"}
        elif request.method == "GET":
            needed.add("Mail.Read")
        if len(request.body) > MAX_REQUEST:
            return error(413, "RequestEntityTooLarge", "The maximum request length supported is 4MB.")
        if roles is None:
            return error(401, "InvalidAuthenticationToken", "Lifetime validation failed, the token is expired.")
        if user.lower() != self.mailbox:
            return error(404, "ErrorInvalidUser", f"The requested user '{user}' is invalid.")
        return None if needed & set(roles) else ACCESS_DENIED

    def _route(self, request):
        # Split before unquoting, since an id may hold a slash.
        steps = request.target.partition("?")[0].split("/")[4:]
        match request.method, steps:
            case "GET", ["messages"]:
                return self._list(request.query, self.items.values())
            case "GET", ["mailFolders", folder, "messages"]:
                return self._list(request.query, self.folder(folder))
            case "POST", ["messages"]:
                return self._create(request)
            case _, ["messages", id, *action]:
                item = self.items.get(id.replace("%2F", "/").replace("%3D", "="))
                if item is None or item.folder == "transport":
                    return NOT_FOUND
                return self._act(request, item, action)
        return error(400, "BadRequest", "Resource not found for the segment.")

    def _act(self, request, item, action):
        match request.method, action:
            case "POST", ["send"]:
                return self._send(item)
            case "GET", ["$value"]:
                return Answer(200, item.raw, {"Content-Type": "text/plain"})
            case "PATCH", []:
                item.message_id = request.json["internetMessageId"]
                return Answer(200, item.shown({}))
            case "DELETE", []:
                del self.items[item.id]
                return Answer(204)
        return error(405, "ErrorInvalidRequest", "The OData request is not supported.")

    def _list(self, query, items):
        items = [item for item in items if item.folder != "transport"]
        if "$filter" in query:
            name, operator, value = query["$filter"].split(" ", 2)
            if (name, operator) == ("internetMessageId", "eq") and re.fullmatch("'([^']|'')*'", value):
                items = [item for item in items if item.message_id == value[1:-1].replace("''", "'")]
            elif name.endswith("DateTime") and re.fullmatch(r"[\d-]+T[\d:]+Z", value):
                items = [item for item in items if (item.at >= value) == (operator == "ge")]
            else:
                return error(400, "BadRequest", "Invalid filter clause")
            if not query.get("$orderby", name).startswith(name):
                return error(400, "InefficientFilter", "The restriction or sort order is too complex.")
        items.sort(key=lambda item: item.at, reverse="$orderby" not in query or "desc" in query["$orderby"])
        page = items[int(query.get("$skip", 0)) :][: int(query.get("$top", 10))]
        return Answer(200, {"value": [item.shown(query) for item in page]})

    def _create(self, request):
        if request.headers["Content-Type"] != "text/plain":
            return error(400, "BadRequest", "Unable to read JSON request payload.")
        try:
            item = self.put(base64.b64decode(request.body, validate=True), "drafts")
        except binascii.Error:
            return error(400, "ErrorMimeContentInvalidBase64String", "Invalid base64 string for MIME content.")
        if not self.keeps_message_ids:
            item.message_id = f"<{uuid.uuid4().hex}@prod.outlook.example.test>"
        return Answer(201, item.shown({}) | {"body": {"content": item.raw.decode(errors="replace")}})

    def _send(self, item):
        if parseaddr(str(item.message["From"]))[1] not in self.send_as:
            words = "The user account which was used to submit this request does not have the right to send mail."
            return error(403, "ErrorSendAsDenied", words)
        if not item.recipients:
            return error(400, "ErrorInvalidRecipients", "At least one recipient is not valid.")
        if len(item.recipients) > self.quota:
            return error(429, "ErrorExceededMessageLimit", "Cannot send mail. Daily Message/Recipient limit exceeded.")
        self.quota -= len(item.recipients)
        leaves_at = time.monotonic() + self.transit
        if len(self._sent_at) >= self.per_minute:
            leaves_at = max(leaves_at, self._sent_at[-self.per_minute] + 60)
        self._sent_at.append(leaves_at)
        item.folder, item.moves_at = "outbox", leaves_at
        self.delivered.append(Item(item.raw))
        return Answer(202, b"")

    def _run_transport(self):
        for item in self.items.values():
            if item.folder in ("outbox", "transport") and time.monotonic() >= item.moves_at:
                has_arrived = time.monotonic() >= item.moves_at + self.transit
                item.folder = "sentitems" if has_arrived else "transport"
