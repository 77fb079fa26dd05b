"""slack-sdk's client, made safe for writes. Imported on first use, since the SDK is large."""

import logging
from typing import Any
from urllib.request import Request

from slack_sdk import WebClient

from adapters.http_client import MAX_READ, Remote, Reply

_SILENT = logging.Logger(__name__, logging.CRITICAL)  # callers report failures, with their meaning


class OneCall(WebClient):
    """By default the SDK repeats a request after a reset, which posts twice.

    Its urllib transport also follows redirects, has no total time-out and cannot tell whether a request left,
    so `Remote` carries the bytes instead.
    """

    reply: Reply

    def __init__(self, token: str, api_url: str, remote: Remote, deadline: float) -> None:
        super().__init__(token, api_url, retry_handlers=[], logger=_SILENT)
        self._remote, self._deadline = remote, deadline

    def _perform_urllib_http_request_internal(self, url: str, req: Request) -> dict[str, Any]:
        target, body = "/" + url.removeprefix(self.base_url), req.data if isinstance(req.data, bytes) else b""
        self.reply = self._remote.exchange("POST", target, dict(req.header_items()), body, self._deadline, MAX_READ)
        return {"status": self.reply.status, "headers": self.reply.headers, "body": self.reply.text}
