import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from approvals import commands
from approvals.actions import invitations, login_links, people
from approvals.models import Person, PersonalToken
from approvals.surfaces import all_surfaces, handles_of
from ledger.models import AgentToken
from sendoff.management.commands import _tokens


class Command(commands.Command):
    help = "Add, invite, change and list people, recover their accounts, and issue or revoke their tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        summaries = {
            "add": "add a person; without a password, print their invitation link",
            "invite": "print a new link that sets a person's password",
            "recover": "remove a person's password, second factor and single sign-on identity, and print a new link",
            "change": "change a person's role, groups, name or Slack user",
            "deactivate": "end a person's sessions and tokens, and withdraw their votes",
            "activate": "let a deactivated person sign in again",
            "token": "print a personal API token",
            "revoke": "revoke a person's API tokens",
        }
        named = {name: actions.add_parser(name, help=summary) for name, summary in summaries.items()}
        actions.add_parser("list", help="list the people")
        for action in named.values():
            action.add_argument("email")
        for action in (named["add"], named["change"]):
            action.add_argument("--role", choices=Person.Role.values, help="auditors only read; default: reviewer")
            action.add_argument("--group", dest="groups", action="append", help="may be repeated; '' for none")
            action.add_argument("--name")
            for surface in all_surfaces():
                action.add_argument(f"--{surface.handle_key.replace('_', '-')}", help=surface.handle_help)
        named["add"].add_argument("--password-stdin", action="store_true", help="read their password from stdin")
        _tokens.add_issue_options(named["token"])
        _tokens.add_revoke_option(named["revoke"])

    def handle(self, *args: Any, action: str, email: str = "", **options: Any) -> str:
        if action == "list":
            return "\n".join(map(_describe, Person.objects.order_by("email"))) or "There are no people yet."
        if action == "add":
            return _add(email, options)
        person = Person.objects.filter(email=email.strip().lower()).first()
        if person is None:
            raise CommandError(f"{email} has no account.")
        if action == "invite":
            return _hand_over(invitations.invite_again(commands.OPERATOR, person), mailed=invitations.may_mail(person))
        if action == "recover":
            link = _hand_over(invitations.recover(commands.OPERATOR, person), mailed=False)
            return f"{person} is signed out everywhere, and has no password or second factor now.\n{link}"
        if action == "token":
            return _tokens.issue(person, options["channel"], options["widen"])
        if action == "revoke":
            of_apps = AgentToken.objects.filter(connection__person=person)
            return _tokens.revoke([*PersonalToken.objects.filter(person=person), *of_apps], options["token"])
        changes = _profile(options) if action == "change" else {"is_active": action == "activate"}
        return _describe(people.change_person(commands.OPERATOR, person, **changes))


def _add(email: str, options: dict[str, Any]) -> str:
    if options["password_stdin"]:
        password = sys.stdin.readline().rstrip("\r\n")
        return f"Added {_describe(people.add_person(commands.OPERATOR, email, password, **_profile(options)))}"
    person = people.add_person(commands.OPERATOR, email, **_profile(options))
    link = invitations.invite_again(commands.OPERATOR, person)
    return f"Added {_describe(person)}\n{_hand_over(link, mailed=invitations.may_mail(person))}"


def _hand_over(link: str, *, mailed: bool) -> str:
    lead = "The worker mails them an invitation. You can also give them" if mailed else "Give them"
    days = login_links.LIFETIMES[login_links.Purpose.INVITATION].days
    return f"{lead} this link, which works once, for {days} days:\n{link}"


def _profile(options: dict[str, Any]) -> dict[str, Any]:
    names = ["role", "groups", "name", *(surface.handle_key for surface in all_surfaces())]
    given = {name: options[name] for name in names if options[name] is not None}
    if "groups" in given:
        given["groups"] = [name for names in given["groups"] for name in names.split(",") if name.strip()]
    return given


def _describe(person: Person) -> str:
    parts = [person.email, person.role, ",".join(person.groups), *handles_of(person).values()]
    if not person.is_active:
        parts.append("deactivated")
    return "\t".join(filter(None, parts))
