"""Fits django-allauth's password sign-in to Sendoff."""

import secrets
import time
from collections.abc import Iterator
from datetime import timedelta
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from approvals.accounts.config import signin_config
from approvals.actions import invitations
from approvals.actions.controls import note
from approvals.models import Person
from ledger.seals import keyed_hash

Address = IPv4Address | IPv6Address

_INTERNAL_V4 = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")
_INTERNAL = [ip_network(block) for block in (*_INTERNAL_V4, "::1/128", "fc00::/7", "fe80::/10")]
_BROWSER_COOKIE = "sendoff_browser"
_A_YEAR = 365 * 86400
STRANGER = "stranger"
FRESH_SECONDS = 300
LINK_USED_AT = "link_used_at"  # in the session; allauth records only its own ways to sign in

# Failed passwords, in so many seconds. One client alone stays under the account's limit, so it locks nobody out.
_LIMITS = {"client": (30, 300), "account_and_client": (5, 300), "account": (50, 1800)}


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


def _counters(request: HttpRequest, email: str) -> Iterator[tuple[str, str]]:
    browser = known_browser(request, email)
    if browser:
        yield "account_and_client", f"{email} {browser}"
        return
    network = network_of(request)
    if network:
        yield "client", network
    yield "account_and_client", f"{email} {network or address_of(request)}"
    yield "account", email


def _count_attempt(counter: str, key: str) -> str | None:
    """Take one of the counter's slots in the cache, and return its name. allauth's limits offer no refund."""
    limit, seconds = _LIMITS[counter]
    slots = [f"login:{keyed_hash(counter, key)}:{number}" for number in range(limit)]
    taken = cache.get_many(slots)
    return next((slot for slot in slots if slot not in taken and cache.add(slot, True, seconds)), None)


def fix_session_end(request: HttpRequest) -> None:
    """A moment, since a mere age would start again whenever the session is written."""
    request.session.set_expiry(timedelta(seconds=signin_config().session))


class AccountAdapter(DefaultAccountAdapter):
    error_messages = DefaultAccountAdapter.error_messages | {
        "email_password_mismatch": "That address and password do not match an account.",
        "too_many_login_attempts": "Too many failed attempts. Wait a few minutes, then try again.",
        "enter_current_password": "That is not your current password.",
        "passwords_off": "Passwords are turned off here. Use single sign-on.",
    }

    def authenticate(self, request: HttpRequest, **credentials: Any) -> Person | None:
        """Counted before the password is checked and refunded on success, so parallel guesses gain nothing."""
        if not signin_config().passwords:
            raise self.validation_error("passwords_off")
        slots: list[str] = []
        for counter, key in _counters(request, credentials["email"].lower()):
            slot = _count_attempt(counter, key)
            if slot is None:
                cache.delete_many(slots)
                raise self.validation_error("too_many_login_attempts")
            slots.append(slot)
        person = super().authenticate(request, **credentials)
        if person:
            cache.delete_many(slots)
        return person

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        """allauth's own count is per account, which lets anyone lock anyone out."""

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # An unknown address is left out: it may be a password typed into the wrong field.
        email = credentials["email"].lower()
        if Person.objects.filter(email=email).exists():
            note(STRANGER, "signin.failed", person=email, address=address_of(request))

    def login(self, request: HttpRequest, user: Person) -> None:
        super().login(request, user)
        fix_session_end(request)

    def get_client_ip(self, request: HttpRequest) -> str:
        return address_of(request)

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def set_password(self, user: Person, password: str) -> None:
        invitations.set_password(user, password)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("accounts:profile")

    def is_reauthentication_required(self, **_: Any) -> bool:
        """Before a change of credentials, unless they have only just signed in."""
        steps = get_authentication_records(self.request, self.request.user)
        times = [self.request.session.get(LINK_USED_AT, 0), *(step["at"] for step in steps)]
        return time.time() - max(times) > FRESH_SECONDS

    def get_reauthentication_methods(self, user: Person) -> list[dict[str, str]]:
        methods = super().get_reauthentication_methods(user)
        usable = [method for method in methods if signin_config().passwords or method["id"] != "reauthenticate"]
        return usable or [{"id": "again", "description": "Sign in again", "url": reverse("accounts:again")}]

    def is_ajax(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if message_template not in ("account/messages/logged_in.txt", "mfa/messages/recovery_codes_generated.txt"):
            super().add_message(request, level, message_template, *args, **kw)
