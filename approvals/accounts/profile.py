"""A person's own settings. Their address, role and groups are an admin's to change."""

from allauth.account.decorators import reauthentication_required
from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from approvals.accounts import second_factor
from approvals.accounts.config import signin_config
from approvals.accounts.forms import ProfileForm
from approvals.actions import access, people
from approvals.models import Person, PersonalToken
from approvals.pages.access import person_of, signed_in
from approvals.pages.forms import TokenForm
from approvals.pages.responses import render_secret
from approvals.surfaces import all_surfaces


@signed_in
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
def new_token(request: HttpRequest) -> HttpResponse:
    me = person_of(request)
    form = TokenForm(request.POST if request.method == "POST" else None, holder=me)
    secret = form.issue(me.actor)
    if secret:
        return render_secret(
            request, "accounts/token.html", {"secret": secret, "use": access.describe_channels(secret)}
        )
    return render(request, "accounts/token.html", {"form": form})


@signed_in
@require_POST
def revoke_token(request: HttpRequest, id: int) -> HttpResponse:
    me = person_of(request)
    token = get_object_or_404(PersonalToken, pk=id, person=me)
    access.revoke_token(me.actor, token)
    messages.success(request, f"The token ending in {token.hint} is revoked.")
    return redirect("accounts:profile")
