"""Hears Slack over a connection that Sendoff opens, so that it needs no public address."""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from adapters.network import sockets, transport
from adapters.slack.api import SlackApi, SlackError
from approvals.slack import workspace
from ledger.config import in_use

logger = logging.getLogger(__name__)

CHECK_EVERY = 2.0
MAX_WAIT = 30

Receiver = Callable[[Any], dict[str, Any]]  # takes a payload, and returns the body of its acknowledgement


def keep_connected(stopped: threading.Event, receive: Receiver) -> None:
    """Returns when `stopped` is set. It connects anew whenever the configuration names another app."""
    while not stopped.is_set():
        app = _configured_app()
        if app:
            _stay_connected(app, stopped, receive)
        else:
            stopped.wait(CHECK_EVERY)


def _configured_app() -> tuple[SecretStr, str] | None:
    slack = in_use().slack
    return (slack.app_token, slack.api_url) if slack and slack.app_token else None


def _stay_connected(app: tuple[SecretStr, str], stopped: threading.Event, receive: Receiver) -> None:
    client = _client(*app, receive)
    failures, due = 0, 0.0
    try:
        while not stopped.is_set() and _configured_app() == app:
            if time.monotonic() < due:
                stopped.wait(min(due - time.monotonic(), CHECK_EVERY))
                continue
            pause = CHECK_EVERY
            try:
                if not client.is_connected():
                    failures += 1
                    pause = min(CHECK_EVERY * 2 ** min(failures - 1, 10), MAX_WAIT)
                    client.connect_to_new_endpoint()
                else:
                    failures = 0
                    _ping(client)
            except Exception as error:
                logger.warning("Socket Mode is not connected, so Slack's buttons do nothing: %s", error)
                if isinstance(error, SlackError):
                    pause = max(pause, min(error.outcome.retry_after or 0, 600))
            due = time.monotonic() + pause
    finally:
        client.close()


def _ping(client: Any) -> None:
    """After a bare hang-up the SDK spins on the dead socket for half a minute. A write finds it out sooner."""
    try:
        client.current_session.ping("alive")
    except OSError:
        client.disconnect()


def new_url(api: SlackApi) -> str:
    return str(api.call("apps.connections.open", workspace.deadline())["url"])


def _choose_proxy(client: Any, url: str) -> None:
    """The SDK's own choice ignores NO_PROXY and loopback. It logs the proxy's URL, so credentials go as a header."""
    address = urlsplit(url)
    proxy = transport.proxy_from_environment("https", address.hostname or "", address.port or 443)
    client.proxy, client.proxy_headers = None, None
    if proxy:
        client.proxy, client.proxy_headers = f"http://{proxy}", proxy.headers


def _client(token: SecretStr, api_url: str, receive: Receiver) -> Any:
    # Slow to import, and only Socket Mode needs it.
    from slack_sdk import WebClient
    from slack_sdk.socket_mode import SocketModeClient

    api = SlackApi(token, api_url)

    class Client(SocketModeClient):
        def issue_new_wss_url(self) -> str:
            url = new_url(api)
            _choose_proxy(self, url)
            return url

    def answer(client: Any, request: Any) -> None:
        body = receive(request.payload)
        client.send_socket_mode_response({"envelope_id": request.envelope_id} | ({"payload": body} if body else {}))

    tls = sockets.with_authorities(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    client = Client(
        token.get_secret_value(),
        web_client=WebClient(ssl=tls),  # only for its `ssl`
        auto_reconnect_enabled=False,
        concurrency=32,
        receive_buffer_size=65536,
    )
    client.socket_mode_request_listeners.append(answer)
    return client
