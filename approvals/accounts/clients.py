"""Tells one client from another, so that one's failed sign-ins do not lock out the rest."""

import secrets
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from ledger.seals import keyed_hash

Address = IPv4Address | IPv6Address

_INTERNAL_V4 = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")
_INTERNAL = [ip_network(block) for block in (*_INTERNAL_V4, "::1/128", "fc00::/7", "fe80::/10")]
_BROWSER_COOKIE = "sendoff_browser"
_A_YEAR = 365 * 86400


def _is_internal(address: Address) -> bool:
    return any(address in block for block in _INTERNAL)


def _parse(hop: str) -> Address | None:
    hop = hop.strip()
    # Some proxies add the port.
    if hop.startswith("["):
        hop = hop[1:].partition("]")[0]
    elif hop.count(":") == 1:
        hop = hop.partition(":")[0]
    try:
        address = ip_address(hop.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _client(request: HttpRequest) -> Address | None:
    """The nearest hop outside the private network. Only hops inside it are believed about who came before them."""
    hops = [*request.headers.get("X-Forwarded-For", "").split(",")[-10:], request.META.get("REMOTE_ADDR", "")]
    client = None
    for address in map(_parse, reversed(hops)):
        if address is None:
            break
        client = address
        if not _is_internal(address):
            break
    return client


def address_of(request: HttpRequest) -> str:
    return str(_client(request) or "")


def network_of(request: HttpRequest) -> str | None:
    """What one outside client controls. None for a private address, which may be a proxy that hides everyone."""
    client = _client(request)
    if client is None or _is_internal(client):
        return None
    return str(ip_network((client, 64 if client.version == 6 else 32), strict=False))


def remember_browser(request: HttpRequest, response: HttpResponse, email: str) -> None:
    response.set_signed_cookie(
        _BROWSER_COOKIE,
        known_browser(request, email) or secrets.token_hex(8),
        salt=keyed_hash("browser", email),
        max_age=_A_YEAR,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )


def known_browser(request: HttpRequest, email: str) -> str | None:
    """The browser's id, if this person was the last to sign in with it."""
    return request.get_signed_cookie(_BROWSER_COOKIE, None, salt=keyed_hash("browser", email), max_age=_A_YEAR)
