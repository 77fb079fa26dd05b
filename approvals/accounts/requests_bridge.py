"""Puts libraries that use `requests` on Sendoff's transport, with its proxy, certificates and total deadline."""

import io
import time
from dataclasses import dataclass
from typing import Any

import requests
from requests.adapters import BaseAdapter

from adapters.http_client import NoReply, fetch


@dataclass
class _Bridge(BaseAdapter):
    deadline: float

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        headers: Any = request.headers
        body: Any = request.body or b""
        if isinstance(body, str):
            body = body.encode()
        try:
            reply = fetch(str(request.method), str(request.url), headers, body, self.deadline)
        except NoReply as failure:
            raise requests.ConnectionError(failure.outcome.detail, request=request) from None
        response = requests.Response()
        response.request = request
        response.url = str(request.url)
        response.status_code = reply.status
        response.reason = reply.reason
        response.raw = io.BytesIO(reply.body)
        response.headers.update(reply.headers)
        if not response.ok:
            response.reason = reply.status_and_complaint.removeprefix(f"{reply.status} ")  # for `raise_for_status`
        return response

    def close(self) -> None:
        pass


def session(seconds: float) -> requests.Session:
    """All of its requests, redirects included, end within `seconds` from now."""
    made = requests.Session()
    made.trust_env = False
    for prefix in ("http://", "https://"):
        made.mount(prefix, _Bridge(deadline=time.monotonic() + seconds))
    return made
