"""The reply to one HTTP request, read up to a limit. Adapters get it from `http_client`."""

import re
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, cast

import httpx

from adapters.base import TEN_YEARS
from adapters.network import replies, transport
from adapters.outcome import Outcome, Verdict
from content import intake
from content.masking import excerpt, mask_value, one_line

MAX_REPLY = 64 * 1024
MAX_RESULT = 256 * 1024  # a receipt is read whenever its operation is listed


@dataclass(frozen=True)
class Reply:
    status: int
    reason: str
    headers: Mapping[str, str]  # with lower-case names
    body: bytes
    cut: bool  # the body went past the limit, or that of an error broke off

    @classmethod
    def of(cls, response: httpx.Response, body: bytes = b"", cut: bool = False) -> "Reply":
        headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers.raw}
        return cls(response.status_code, response.extensions["reason_phrase"].decode("latin-1"), headers, body, cut)

    @cached_property
    def json(self) -> Any:
        """The decoded body. None if it is not JSON."""
        with suppress(intake.Invalid):
            return intake.read_json(self.body)
        return None

    @property
    def fields(self) -> dict[str, Any]:
        """The body as a JSON object, or nothing."""
        return self.json if isinstance(self.json, dict) else {}

    @property
    def result(self) -> Any:
        """The JSON as the agent gets it: exact numbers, masked secrets. None if it cannot be stored so."""
        if len(self.body) > MAX_RESULT or not intake.is_storable(self.json):
            return None
        return mask_value(self.json)

    @cached_property
    def text(self) -> str:
        charset = re.search(r'charset="?([\w-]+)', self.headers.get("content-type", ""), re.IGNORECASE)
        if charset:
            with suppress(LookupError, UnicodeError):
                return self.body.decode(charset[1], "replace")
        return self.body.decode(errors="replace")

    @property
    def status_line(self) -> str:
        return excerpt(f"{self.status} {self.reason}", 100)

    @cached_property
    def complaint(self) -> str:
        """The remote's own words about an error, on one line."""
        said = self.text
        if self.json:
            said = replies.message_in(self.json) or said
        elif self.json is not None or said.strip() == "null":
            return ""
        elif "html" in self.headers.get("content-type", ""):
            said = replies.words_of_page(said[:MAX_REPLY])
        return one_line(said, 300)

    @property
    def status_and_complaint(self) -> str:
        return f"{self.status_line} ({self.complaint})" if self.complaint else self.status_line

    @property
    def retry_after(self) -> float | None:
        wait = self.headers.get("retry-after", "").strip()
        if not wait:
            return None
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", wait):
            return min(float(wait), TEN_YEARS)
        with suppress(ValueError, OverflowError):
            moment = parsedate_to_datetime(wait)
            return min(max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()), TEN_YEARS)
        return None

    def id(self, field: str = "id") -> str:
        value = self.fields.get(field)
        return excerpt(str(value), 200) if isinstance(value, str | int) else ""

    def outcome(self, verdict: Verdict, detail: str, *, id_field: str = "id", value: Any = None) -> Outcome:
        said = excerpt(f"HTTP {self.status} {self.reason}\n{self.text}")
        remote_id = self.id(id_field) if verdict is Verdict.DONE else ""
        return Outcome(verdict, detail, "reply received", said, remote_id, self.retry_after, value)


def read_reply(response: httpx.Response, limit: int) -> Reply:
    body = bytearray()
    is_whole = False
    try:
        for chunk in cast(httpx.SyncByteStream, response.stream):  # `iter_raw` adds only bookkeeping
            body += chunk
            if len(body) > limit:
                break
        is_whole = len(body) <= limit
    except transport.BrokeOff:
        # A server that refuses a request without reading it all resets the connection. Its refusal stands.
        if not response.is_error:
            raise
    reply = Reply.of(response, bytes(body[:limit]), cut=not is_whole)
    if reply.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
        return _unpacked(reply, limit)
    return reply


def _unpacked(reply: Reply, limit: int) -> Reply:
    """Some servers compress unasked. httpx's own decoding would have no limit."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either kind of header
    try:
        body = unpacker.decompress(reply.body, limit)
    except zlib.error:
        return reply
    return replace(reply, headers={**reply.headers, "content-encoding": "identity"}, body=body, cut=not unpacker.eof)
