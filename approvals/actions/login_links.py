"""One-time links. Opening one shows a form; only posting that form uses it up."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from approvals.actions import Refusal
from approvals.config import absolute
from approvals.models import LoginLink, Person
from ledger import jobs, seals

Purpose = LoginLink.Purpose

MAIL_JOB = "signin.mail"
LIFETIMES = {
    Purpose.FIRST_ADMIN: timedelta(days=1),
    Purpose.INVITATION: timedelta(days=7),
    Purpose.RESET: timedelta(hours=1),
    Purpose.SIGN_IN: timedelta(hours=1),
}


def first_admin_link() -> str | None:
    """Creates the first admin. None once there is one."""
    if has_an_admin():
        return None
    return _issue(Purpose.FIRST_ADMIN, None)


@transaction.atomic
def invitation_link(person: Person) -> str:
    """Sets their password. Their earlier invitations stop working."""
    LoginLink.objects.filter(person=person, purpose=Purpose.INVITATION).delete()
    return _issue(Purpose.INVITATION, person)


def signin_link(person: Person) -> str:
    """Stands in for their password, once. A second factor is still asked for."""
    return _issue(Purpose.SIGN_IN, person)


@transaction.atomic
def mail_link(purpose: LoginLink.Purpose, person: Person) -> None:
    """Have the worker mail them a link of their own, so that no secret is stored while the mailer is down."""
    LoginLink.objects.filter(person=person, purpose=purpose, to_mail=True).delete()
    _issue(purpose, person, to_mail=True)
    jobs.enqueue(MAIL_JOB)


def _issue(purpose: LoginLink.Purpose, person: Person | None, *, to_mail: bool = False) -> str:
    if person and not person.is_active:
        raise Refusal(409, "inactive", f"{person} has been deactivated.")
    link = LoginLink(purpose=purpose, person=person, expires_at=timezone.now() + LIFETIMES[purpose], to_mail=to_mail)
    secret = link.new_secret()
    link.save()
    return url_of(secret)


def url_of(secret: str) -> str:
    return absolute(f"/accounts/link/{secret}/")


def find(secret: str) -> LoginLink | None:
    link = LoginLink.objects.filter(digest=seals.token_digest(secret), expires_at__gt=timezone.now()).first()
    if link and link.person:
        return link if link.person.is_active else None
    return None if has_an_admin() else link


def spend(link: LoginLink) -> bool:
    """False if another request was first. Its siblings go too, so two links cannot make two first admins."""
    return LoginLink.objects.filter(person=link.person, purpose=link.purpose).delete()[0] > 0


def void_all(person: Person) -> None:
    LoginLink.objects.filter(person=person).delete()


def has_an_admin() -> bool:
    return Person.objects.filter(role=Person.Role.ADMIN, is_active=True).exists()
