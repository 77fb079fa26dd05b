from functools import cache
from typing import Any
from zoneinfo import available_timezones

from allauth.account import forms as allauth_forms
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest

from approvals.accounts import passwords
from approvals.accounts.passwords import STRANGER
from approvals.actions import login_links
from approvals.actions.controls import note
from approvals.pages.forms import ChangeForm


def _password(label: str, **options: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, strip=False, max_length=1000, widget=widget, **options)


class PasswordForm(forms.Form):
    password = _password("Password", help_text="At least 10 characters.", validators=[validate_password])
    again = _password("Repeat it")

    def clean_again(self) -> None:
        if self.data.get("password") != self.cleaned_data["again"]:
            raise forms.ValidationError("The two passwords differ.")


class AdminForm(forms.Form):
    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "username"}))
    name = forms.CharField(max_length=150, required=False, help_text="Optional.")


class AdminAndPasswordForm(PasswordForm, AdminForm):
    pass


class ResetForm(allauth_forms.ResetPasswordForm):
    def save(self, request: HttpRequest, **_: Any) -> None:
        """The worker sends the mail, so the page takes no longer for a real address than the write does."""
        for person in self.users:
            if person.has_usable_password():  # else the mailbox alone would open an account whose sign-in was reset
                login_links.mail_link(login_links.Purpose.RESET, person)
            note(STRANGER, "password.reset_requested", person=person.email, address=passwords.address_of(request))


@cache
def _zones() -> list[tuple[str, str]]:
    named = sorted(zone for zone in available_timezones() if "/" in zone and not zone.startswith("Etc/"))
    return [("", "As in my browser"), *((zone, zone.replace("_", " ")) for zone in ["UTC", *named])]


class ProfileForm(ChangeForm):
    name = forms.CharField(max_length=150, required=False)
    time_zone = forms.ChoiceField(choices=_zones, required=False)
