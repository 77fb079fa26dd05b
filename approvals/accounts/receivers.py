"""Puts sign-ins and changes of credentials on the audit trail, and ends what such a change makes void."""

import time
from typing import Any

from allauth.account import signals as account
from allauth.account.authentication import get_authentication_records
from allauth.mfa import signals as mfa
from allauth.mfa.models import Authenticator
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse

from approvals.accounts import passwords, second_factor
from approvals.accounts.passwords import LINK_USED_AT
from approvals.actions import login_links, people
from approvals.actions.controls import note
from approvals.models import Person

_CHANGES = {
    account.password_changed: "password.changed",
    account.password_set: "password.set",
    mfa.authenticator_added: "second_factor.added",
    mfa.authenticator_removed: "second_factor.removed",
    mfa.authenticator_reset: "second_factor.renewed",
    mfa.authentication_failed: "second_factor.failed",
}


@receiver(account.user_logged_in)
def _signed_in(request: HttpRequest, response: HttpResponse, user: Person, by_link: bool = False, **_: Any) -> None:
    steps = [step.get("type", step["method"]) for step in get_authentication_records(request, user)]
    methods = [str(step).replace("socialaccount", "oidc") for step in dict.fromkeys(steps)]
    if by_link:
        methods.insert(0, "link")
        request.session[LINK_USED_AT] = time.time()
    note(user.actor, "signin.succeeded", methods=methods, address=passwords.address_of(request))
    passwords.remember_browser(request, response, user.email)


@receiver(account.user_logged_out)
def _signed_out(user: Person | None, **_: Any) -> None:
    if user:
        note(user.actor, "signin.ended")


@receiver(list(_CHANGES))
def _credential_changed(signal: Any, request: HttpRequest, user: Person, authenticator: Any = None, **_: Any) -> None:
    factor = {"factor": str(authenticator.type)} if authenticator else {}
    note(user.actor, _CHANGES[signal], address=passwords.address_of(request), **factor)


@receiver([mfa.authenticator_used, mfa.authenticator_added])
def _second_factor_shown(request: HttpRequest, user: Person, **_: Any) -> None:
    request.session[second_factor.SHOWN_BY] = user.pk


@receiver(mfa.authenticator_added)
def _end_other_sessions(request: HttpRequest, user: Person, authenticator: Authenticator, **_: Any) -> None:
    """They were opened without the second factor. This one gets a new key, in case someone has a copy of it."""
    if authenticator.type == Authenticator.Type.TOTP:
        request.session.cycle_key()
        people.end_sessions(user, except_key=request.session.session_key)


@receiver(post_save, sender=Person)
def _void_links_on_deactivation(instance: Person, **_: Any) -> None:
    if not instance.is_active:
        login_links.void_all(instance)
