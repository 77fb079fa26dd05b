"""Fits django-allauth's password sign-in to Sendoff."""

import time
from datetime import timedelta
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.authentication import get_authentication_records
from allauth.core.internal import ratelimit
from django.http import HttpRequest
from django.urls import reverse

from approvals.accounts import clients
from approvals.accounts.config import signin_config
from approvals.actions import invitations
from approvals.actions.controls import note
from approvals.models import Person

STRANGER = "stranger"
FRESH_SECONDS = 300

# Failed passwords. One client alone stays under the account's limit, so it cannot lock the owner out.
_LIMITS = {"client": "30/5m/key", "account_and_client": "5/5m/key", "account": "50/30m/key"}


def _counters(request: HttpRequest, email: str) -> dict[str, str]:
    if browser := clients.known_browser(request, email):
        return {"account_and_client": f"{email} {browser}"}
    network = clients.network_of(request)
    shared = {"account_and_client": f"{email} {network or clients.address_of(request)}", "account": email}
    return {"client": network} | shared if network else shared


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
        spent = ratelimit.RateLimitUsage([])
        for action, key in _counters(request, credentials["email"].lower()).items():
            if not (usage := ratelimit.consume(request, app="sendoff", action=action, key=key, config=_LIMITS)):
                spent.rollback()
                raise self.validation_error("too_many_login_attempts")
            spent.usage += usage.usage
        if person := super().authenticate(request, **credentials):
            spent.rollback()
        return person

    def pre_authenticate(self, request: HttpRequest, **credentials: Any) -> None:
        """allauth's own count is per account, which lets anyone lock anyone out."""

    def authentication_failed(self, request: HttpRequest, **credentials: Any) -> None:
        # An unknown address is left out: it may be a password typed into the wrong field.
        if Person.objects.filter(email=(email := credentials["email"].lower())).exists():
            note(STRANGER, "signin.failed", person=email, address=clients.address_of(request))

    def login(self, request: HttpRequest, user: Person) -> None:
        super().login(request, user)
        fix_session_end(request)

    def get_client_ip(self, request: HttpRequest) -> str:
        return clients.address_of(request)

    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def set_password(self, user: Person, password: str) -> None:
        invitations.set_password(user, password)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("accounts:profile")

    def is_reauthentication_required(self, **_: Any) -> bool:
        """Before a change of credentials, unless they have only just signed in."""
        steps = get_authentication_records(self.request, self.request.user)
        return not steps or time.time() - steps[-1]["at"] > FRESH_SECONDS

    def get_reauthentication_methods(self, user: Person) -> list[dict[str, str]]:
        methods = super().get_reauthentication_methods(user)
        usable = [method for method in methods if signin_config().passwords or method["id"] != "reauthenticate"]
        return usable or [{"id": "again", "description": "Sign in again", "url": reverse("accounts:again")}]

    def is_ajax(self, request: HttpRequest) -> bool:
        return False

    def add_message(self, request: HttpRequest, level: int, message_template: str = "", *args: Any, **kw: Any) -> None:
        if message_template not in ("account/messages/logged_in.txt", "mfa/messages/recovery_codes_generated.txt"):
            super().add_message(request, level, message_template, *args, **kw)
