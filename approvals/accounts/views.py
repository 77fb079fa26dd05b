"""The pages for someone who is not signed in yet, and a person's own settings."""

from typing import Any

from allauth.account import views as allauth_views
from allauth.account.decorators import reauthentication_required
from allauth.account.utils import perform_login
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django import forms
from django.contrib import auth, messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from approvals import mailer
from approvals.accounts import passwords, second_factor
from approvals.accounts.config import signin_config
from approvals.accounts.forms import AdminAndPasswordForm, AdminForm, PasswordForm, ProfileForm
from approvals.accounts.passwords import fix_session_end
from approvals.actions import Refusal, access, invitations, login_links, people
from approvals.actions.controls import note
from approvals.models import LoginLink, Person, PersonalToken
from approvals.pages.forms import TokenForm
from approvals.pages.requests import auditors_may_post, person_of, render_secret, signed_in
from approvals.surfaces import all_surfaces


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
            then = None if link.person else reverse("console:start")
            # It asks for the second factor.
            return perform_login(request, person, redirect_url=then, signal_kwargs={"by_link": True})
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
        note(link.person.actor, "password.set", link=link.purpose, address=passwords.address_of(request))
    return link.person


@signed_in
@auditors_may_post
def profile(request: HttpRequest) -> HttpResponse:
    me = person_of(request)
    posted = request.POST if request.method == "POST" else None
    form = ProfileForm(posted, initial={"name": me.name, "time_zone": me.time_zone})
    if form.is_valid():
        if "name" in form.changes:
            people.change_person(me.actor, me, name=form.changes["name"])
        if "time_zone" in form.changes:
            Person.objects.filter(pk=me.pk).update(time_zone=form.changes["time_zone"])
        messages.success(request, "Your profile is saved.")
        return redirect("accounts:profile")
    codes = Authenticator.objects.filter(user=me, type=Authenticator.Type.RECOVERY_CODES).first()
    context = {
        "form": form,
        "signin": signin_config(),
        "surfaces": [(each.label, bool(each.handle_of(me)), each.describe_link(me)) for each in all_surfaces()],
        "enrolled": second_factor.is_enrolled(me),
        "required": second_factor.is_required(me),
        "codes_left": len(codes.wrap().get_unused_codes()) if codes else 0,
        "oidc_linked": SocialAccount.objects.filter(user=me).exists(),
        "tokens": PersonalToken.objects.filter(person=me, revoked_at=None).order_by("-id"),
    }
    return render(request, "accounts/profile.html", context)


@signed_in
@reauthentication_required(app="allauth.account")
@auditors_may_post
def new_token(request: HttpRequest) -> HttpResponse:
    me = person_of(request)
    form = TokenForm(request.POST if request.method == "POST" else None, holder=me)
    secret = form.issue(me.actor)
    if secret:
        context = {"secret": secret, "use": access.describe_channels(secret)}
        return render_secret(request, "accounts/token.html", context)
    return render(request, "accounts/token.html", {"form": form})


@signed_in
@require_POST
@auditors_may_post
def revoke_token(request: HttpRequest, id: int) -> HttpResponse:
    me = person_of(request)
    token = get_object_or_404(PersonalToken, pk=id, person=me)
    access.revoke_token(me.actor, token)
    messages.success(request, f"The token ending in {token.hint} is revoked.")
    return redirect("accounts:profile")
