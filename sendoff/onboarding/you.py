"""The account of whoever runs the set-up, their Slack user, and a card to try the buttons on."""

from contextlib import suppress

from django.core.management.base import CommandError

from adapters.slack.api import LITERAL, SlackError
from approvals.actions import Refusal, invitations, people
from approvals.commands import OPERATOR
from approvals.models import Person
from approvals.slack import workspace
from approvals.slack.models import SlackAccount
from approvals.slack.rendering import announcements
from sendoff.onboarding.dialogue import SKIP, InvalidAnswer, Skipped, ask, confirm, say, until_valid


def set_up() -> None:
    person = until_valid(_account)
    if not workspace.is_configured():
        return
    if person and not SlackAccount.objects.member_id_of(person):
        with suppress(Skipped):
            until_valid(lambda: _link(person))
    if confirm("Post a test card?"):
        try:
            card = announcements.test_card().message()
            workspace.call("chat.postMessage", channel=workspace.settings().channel, **card, **LITERAL)
        except SlackError as error:
            raise CommandError(f"The settings are saved, but no test card was posted: {error}") from None
        say("Posted. Its button answers once Sendoff is running.")


def _account() -> Person | None:
    email = ask("Your mail address, or nothing to skip", optional=True).lower()
    if not email:
        return None
    if not Person.objects.filter(email=email).exists():
        if not confirm(f"{email} has no account. Add it as an admin?"):
            raise InvalidAnswer("Give another address, then.")
        try:
            link = invitations.invite(OPERATOR, email, role="admin")
        except Refusal as refusal:
            raise InvalidAnswer(refusal.message) from None
        say(f"Once Sendoff is running, set your password at {link}")
    return Person.objects.get(email=email)


def _link(person: Person) -> None:
    found = ""
    with suppress(SlackError):
        found = workspace.call("users.lookupByEmail", email=person.email)["user"]["id"]
    hint = f"found by your address; or {SKIP}" if found else "in your profile, under ⋮; or nothing to skip"
    id = ask(f"Your Slack member id ({hint})", found, optional=True).upper()
    if id:
        try:
            people.change_person(OPERATOR, person, slack_id=id)
        except Refusal as refusal:
            raise InvalidAnswer(refusal.message) from None
        say(f"The Slack user {id} now decides as {person}.")
