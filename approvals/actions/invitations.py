"""Letting people in. `actor` has been authorised by the interface: an admin's page, or the command line."""

from collections.abc import Iterable
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.db import transaction

from adapters import exact
from approvals.actions import Refusal, login_links, people, proposals
from approvals.actions.controls import note
from approvals.config import config
from approvals.models import LoginLink, Person
from ledger.models import Event


@transaction.atomic
def invite(actor: str, email: str, **profile: Any) -> str:
    """Add a person and return the link that sets their password. With a mailer, they are mailed one too."""
    return invite_again(actor, people.add_person(actor, email, **profile))


@transaction.atomic
def invite_again(actor: str, person: Person) -> str:
    """A new link for someone whose invitation ran out, or who forgot their password. Their second factor stays."""
    _refuse_own_account(actor, person)
    link = login_links.invitation_link(person)
    if may_mail(person):
        login_links.mail_link(login_links.Purpose.INVITATION, person)
    note(actor, "person.invited", person=person.email)
    return link


@transaction.atomic
def recover(actor: str, person: Person) -> str:
    """Forget their password, second factor and single sign-on identity, which ends their sessions.

    The link is not mailed: with the second factor gone, their mailbox alone would open the account.
    """
    _refuse_own_account(actor, person)
    set_password(person, None)
    Authenticator.objects.filter(user=person).delete()
    SocialAccount.objects.filter(user=person).delete()
    link = login_links.invitation_link(person)
    note(actor, "person.recovered", person=person.email)
    return link


def _refuse_own_account(actor: str, person: Person) -> None:
    """Else a browser left signed in could replace the password and the second factor without knowing either."""
    if actor == person.actor:
        raise Refusal(403, "own_access", "Change your own password and second factor on your profile.")
    # With the other admin's account, one person could approve their own change of the configuration.
    if person.is_admin and person.has_claimed_account and proposals.who_must_ask(actor):
        message = "Only whoever runs the server can make a link to another admin's account, with `sendoff user`."
        raise Refusal(403, "other_admin", message)


def may_mail(person: Person) -> bool:
    """Whether their invitation is mailed. From a recovery until they are back in, none is."""
    if not config().notices:
        return False
    if person.has_usable_password():
        return True
    recoveries = Event.objects.filter(
        operation=None,
        kind="person.recovered",
        data=exact.canonical({"person": person.email}),
        at__gte=person.last_login or person.created_at,
    )
    return not recoveries.exists()


def undelivered(persons: Iterable[Person]) -> dict[int, LoginLink]:
    """The invitations whose mail has failed, by the id of their person."""
    invited = LoginLink.objects.filter(person__in=persons, purpose=LoginLink.Purpose.INVITATION)
    return {link.person_id: link for link in invited.exclude(mail_detail="")}


@transaction.atomic
def set_password(person: Person, password: str | None) -> None:
    """Every link that they held stops working."""
    people.set_password(person, password)
    person.save(update_fields=["password"])
    login_links.void_all(person)
