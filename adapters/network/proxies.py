"""Which proxy, if any, a request goes through. httpx and urllib do not read networks or wildcards in NO_PROXY."""

import base64
import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated
from urllib.parse import unquote_to_bytes, urlsplit

from pydantic import AfterValidator, SecretStr

from adapters.fields import Credential

NOT_A_PROXY = (
    "must be an http:// URL with no path, such as http://proxy.example.com:3128; "
    "percent-encode any punctuation in a user name or password"
)


class Unusable(ValueError):
    """It never quotes the URL, which may hold a password."""


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    headers: dict[str, str] = field(repr=False)  # its credentials

    def __str__(self) -> str:
        return authority(self.host, self.port)


def authority(host: str, port: int) -> str:
    if ":" in host:
        return f"[{host}]:{port}"
    return f"{host}:{port}"


def parse(url: str) -> Proxy:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise Unusable(NOT_A_PROXY) from None
    has_more = parts.path not in ("", "/") or re.search(r"[\s\\?#]", url)
    if parts.scheme != "http" or not parts.hostname or port == 0 or has_more:
        raise Unusable(NOT_A_PROXY)
    headers = {}
    if parts.username or parts.password:
        credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    return Proxy(parts.hostname, port or 80, headers)


def _usable(url: SecretStr) -> SecretStr:
    parse(url.get_secret_value())
    return url


ProxyUrl = Annotated[Credential, AfterValidator(_usable)]


def from_environment(scheme: str, host: str, port: int) -> Proxy | None:
    """The proxy for an `http` or `https` address. Raises `Unusable`."""
    url = _url_for(scheme)
    if not url or _is_loopback(host):
        return None
    if any(_covers(entry, host, port) for entry in re.findall(r"[^,\s]+", _variable("no_proxy"))):
        return None
    try:
        return parse(url)
    except Unusable as error:
        raise Unusable(f"{scheme.upper()}_PROXY {error}") from None


def secrets_in_environment() -> list[str]:
    return [url for url in (_url_for("http"), _url_for("https")) if "@" in url]


def _variable(name: str) -> str:
    """As in curl, the lower-case variable wins."""
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _url_for(scheme: str) -> str:
    url = _variable(f"{scheme}_proxy")
    if url and "://" not in url:
        return f"http://{url}"
    return url


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # short forms, such as 127.1
    return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    if address is None:
        return _is_within(host, "localhost")
    return address.is_loopback or address.is_unspecified


def _is_within(host: str, domain: str) -> bool:
    return f".{host.lower().rstrip('.')}".endswith(f".{domain.lower().strip('.')}")


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY does: `*`, a domain, an address or a network, perhaps with a port."""
    with_port = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", entry)
    if with_port:
        return with_port[2] == str(port) and _covers(with_port[1], host, port)
    if entry == "*":
        return True
    address = _address(host)
    if address is None:
        return _is_within(host, entry.removeprefix("*"))
    with suppress(ValueError):
        return address in ip_network(entry.strip("[]"), strict=False)
    return False
