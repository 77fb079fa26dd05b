"""Letting people in. `actor` has been authorised by the interface: an admin's page, or the command line."""

from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db import transaction

from approvals.actions import people
from approvals.actions.controls import note
from approvals.config import config
from approvals.models import Person
from approvals.signin import links


@transaction.atomic
def invite(actor: str, email: str, **profile: Any) -> str:
    """Add a person and return the link that sets their password. With a mailer, they are mailed one too."""
    return invite_again(actor, people.add_person(actor, email, **profile))


@transaction.atomic
def invite_again(actor: str, person: Person) -> str:
    """A new link for someone whose invitation ran out, or who forgot their password. Their second factor stays."""
    link = links.invitation_link(person)
    if config().notices:
        links.mail_link(links.Purpose.INVITATION, person)
    note(actor, "person.invited", person=person.email)
    return link


@transaction.atomic
def recover(actor: str, person: Person) -> str:
    """Forget their password, second factor and single sign-on identity, which ends their sessions.

    The link is not mailed: with the second factor gone, their mailbox alone would open the account.
    """
    set_password(person, None)
    Authenticator.objects.filter(user=person).delete()
    SocialAccount.objects.filter(user=person).delete()
    link = links.invitation_link(person)
    note(actor, "person.recovered", person=person.email)
    return link


@transaction.atomic
def set_password(person: Person, password: str | None) -> None:
    """Every link that they held stops working."""
    people.set_password(person, password)
    person.save(update_fields=["password"])
    links.void_all(person)
