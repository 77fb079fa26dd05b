"""The pages for someone who is not signed in yet."""

from typing import Any

from allauth.account import views as allauth_views
from allauth.account.utils import perform_login
from django import forms
from django.contrib import auth
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from approvals import login_links, mailer
from approvals.accounts import clients
from approvals.accounts.config import signin_config
from approvals.accounts.forms import AdminAndPasswordForm, AdminForm, PasswordForm
from approvals.accounts.passwords import fix_session_end
from approvals.actions import Refusal, invitations, people
from approvals.actions.controls import note
from approvals.models import LoginLink, Person


class LoginView(allauth_views.LoginView):
    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        facts = {"signin": signin_config(), "has_an_admin": login_links.has_an_admin()}
        return super().get_context_data(**kwargs) | facts

    def form_valid(self, form: forms.Form) -> HttpResponse:
        response = super().form_valid(form)
        fix_session_end(self.request)  # allauth's form has just replaced it with an age
        return response


def reset_password(request: HttpRequest) -> HttpResponse:
    if mailer.is_configured() and signin_config().passwords:
        return allauth_views.password_reset(request)
    return render(request, "accounts/no_reset.html", {"signin": signin_config()})


@never_cache
@sensitive_post_parameters()
def use_link(request: HttpRequest, secret: str) -> HttpResponse:
    link = login_links.find(secret)
    if link is None:
        return render(request, "accounts/link_gone.html", status=410)
    form = _form_for(link)(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            person = _redeem(request, link, form.cleaned_data)
        except Refusal as refusal:
            form.add_error(None, refusal.message)
        else:
            if person is None:
                return render(request, "accounts/link_gone.html", status=410)
            auth.logout(request)
            return perform_login(request, person, signal_kwargs={"by_link": True})  # it asks for the second factor
    return render(request, "accounts/link.html", {"link": link, "form": form})


def _form_for(link: LoginLink) -> type[forms.Form]:
    sets_password = signin_config().passwords and link.purpose != LoginLink.Purpose.SIGN_IN
    if link.person is None:
        return AdminAndPasswordForm if sets_password else AdminForm
    return PasswordForm if sets_password else forms.Form


@transaction.atomic
def _redeem(request: HttpRequest, link: LoginLink, given: dict[str, Any]) -> Person | None:
    if not login_links.spend(link):
        return None
    if link.person is None:
        actor = "operator:first-admin link"
        return people.add_person(actor, given["email"], given.get("password"), role="admin", name=given["name"])
    if "password" in given:
        invitations.set_password(link.person, given["password"])
        note(link.person.actor, "password.set", link=link.purpose, address=clients.address_of(request))
    return link.person
