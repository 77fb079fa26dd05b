from typing import Any

from allauth.mfa.models import Authenticator
from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from approvals.actions import invitations, login_links, proposals
from approvals.actions import people as accounts
from approvals.config import config
from approvals.console import pages
from approvals.console.groups import mismatches as mismatched_groups
from approvals.console.pages import PAGE_SIZE, actor_of, admin_page, attempt, back, button, list_query, page, show_once
from approvals.models import Person, PersonalToken
from approvals.pages.forms import ChangeForm
from approvals.pages.requests import person_of
from approvals.surfaces import all_surfaces, handles_of
from approvals.waits import duration


class ProfileForm(forms.Form):
    name = forms.CharField(required=False, max_length=150)
    role = forms.ChoiceField(
        choices=Person.Role.choices,
        help_text="Admins also review, and settle unknown sends. Auditors read everything and change nothing.",
    )
    groups = forms.CharField(required=False, help_text="Joined by commas.")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for surface in all_surfaces():
            self.fields[surface.handle_key] = surface.handle_field()
        named = _configured_groups()
        if named:
            self.fields["groups"].help_text = f"Joined by commas. The configuration names {', '.join(named)}."

    def clean_groups(self) -> list[str]:
        return [name for name in self.cleaned_data["groups"].split(",") if name.strip()]


class PersonForm(ChangeForm, ProfileForm):
    pass


class InvitationForm(ProfileForm):
    email = forms.EmailField(label="Mail address")

    field_order = ["email"]


def _configured_groups() -> list[str]:
    named = {channel.owner for channel in config().channels.values()}
    for rule in config().policies:
        named.add(rule.reviewers)
        if rule.escalate:
            named.add(rule.escalate.to)
    return sorted(filter(None, named))


@admin_page
def people(request: HttpRequest) -> HttpResponse:
    form = InvitationForm(request.POST if button(request) == "invite" else None)
    with attempt(form) as fields:
        if fields:
            link = invitations.invite(actor_of(request), **fields)
            return _show(request, fields["email"], link, mailed=bool(config().notices))
    words, _ = list_query(request)
    # Searched here, since databases fold the case of other scripts, and match inside JSON, each in its own way.
    everyone = Person.objects.order_by("-is_active", "email")
    texts = everyone.values_list("id", "email", "name", "role", "groups")
    ids = [id for id, *said, groups in texts if words.casefold() in " ".join([*said, *groups]).casefold()]
    shown = Paginator(ids, PAGE_SIZE).get_page(request.GET.get("page"))
    listed = list(everyone.filter(id__in=shown.object_list))
    undelivered = invitations.undelivered(listed)
    rows = [(each, undelivered.get(each.pk)) for each in listed]
    mismatches = mismatched_groups(config(), list(Person.objects.filter(is_active=True)))
    context = {"form": form, "rows": rows, "shown": shown, "q": words, "mismatches": mismatches}
    return page(request, "console/people.html", "people", **context)


@admin_page
def person(request: HttpRequest, id: int) -> HttpResponse:
    found = get_object_or_404(Person, pk=id)
    actor = actor_of(request)
    held = PersonalToken.objects.filter(person=found)
    profile = {"name": found.name, "role": found.role, "groups": ", ".join(found.groups)} | handles_of(found)
    form = PersonForm(initial=profile)
    action = button(request)
    match action:
        case "save":
            form = PersonForm(request.POST, initial=profile)
            with attempt(form) as fields:
                if fields:
                    return _after_change(request, accounts.change_person(actor, found, **form.changes), "Saved.")
        case "activate" | "deactivate":
            changed = accounts.change_person(actor, found, is_active=action == "activate")
            return _after_change(request, changed, f"{action.capitalize()}d {found}.")
        case "revoke" | "reconfirm":
            return pages.act_on_token(request, held)
        case "invite":
            link = invitations.invite_again(actor, found)
            return _show(request, found.email, link, mailed=invitations.may_mail(found))
        case "recover":
            return _show(request, found.email, invitations.recover(actor, found), mailed=False)
    second_factor = Authenticator.objects.filter(user=found).exists()
    context = {"person": found, "form": form, "tokens": pages.token_rows(held), "second_factor": second_factor}
    invitation = invitations.undelivered([found]).get(found.pk)
    return page(request, "console/person.html", "people", invitation=invitation, **context)


def _after_change(request: HttpRequest, changed: Person, success: str) -> HttpResponse:
    if changed == person_of(request) and not changed.is_admin:  # they have stepped down
        return redirect("inbox")
    return back(request, " ".join(proposals.waiting_about(changed)) or success)


def _show(request: HttpRequest, email: str, link: str, *, mailed: bool) -> HttpResponse:
    lifetime = duration(login_links.LIFETIMES[login_links.Purpose.INVITATION].total_seconds())
    delivery = "They are also being mailed one." if mailed else "Pass it on yourself: it is not mailed."
    advice = f"Whoever opens it can set this account's password, once, within {lifetime}. {delivery}"
    advice = " ".join([advice, *proposals.waiting_about(Person.objects.get_by_natural_key(email))])
    return show_once(request, "people", f"Link for {email}", link, advice, reverse("console:people"))
