"""Authenticator codes, through django-allauth."""

from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from django.contrib import auth
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin

from approvals.accounts.config import signin_config
from approvals.encryption import cipher
from approvals.models import Person
from approvals.pages.requests import View

SHOWN_BY = "second_factor_shown_by"  # in the session

_EXEMPT_VIEWS = {"mfa_activate_totp", "account_reauthenticate", "account_logout", "accounts:again", "accounts:link"}


def is_required(person: Person) -> bool:
    rule = signin_config().require_second_factor
    return rule == "everyone" or (rule == "admins" and person.reads_all)


def is_enrolled(person: Person) -> bool:
    return bool(Authenticator.objects.filter(user=person, type=Authenticator.Type.TOTP).exists())


class TotpAdapter(DefaultMFAAdapter):
    error_messages = DefaultMFAAdapter.error_messages | {
        "incorrect_code": "That code is wrong, or has been used. Try the next one.",
    }

    def encrypt(self, text: str) -> str:
        return cipher("second factor").encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return cipher("second factor").decrypt(encrypted_text).decode()


class SecondFactorMiddleware(MiddlewareMixin):
    """Enforces `require_second_factor`. allauth itself asks only those who have enrolled."""

    def __init__(self, get_response: View) -> None:
        if signin_config().require_second_factor == "nobody":
            raise MiddlewareNotUsed
        super().__init__(get_response)

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        assert request.resolver_match
        if request.path_info.startswith("/api/") or request.resolver_match.view_name in _EXEMPT_VIEWS:
            return None
        person = request.user
        if not isinstance(person, Person) or not is_required(person):
            return None
        if not is_enrolled(person):
            return redirect(reverse("mfa_activate_totp", query={"required": "yes"}))
        if request.session.get(SHOWN_BY) != person.pk:  # they enrolled in another browser
            auth.logout(request)
            return redirect(reverse("account_login", query={"next": request.get_full_path()}))
        return None
