from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError
from django.db import transaction

from approvals import commands
from approvals.actions import access, people
from approvals.models import Person
from ledger.models import Agent, AgentToken
from sendoff.management.commands import _tokens


class Command(commands.Command):
    help = "Add and list agents, set their owners, and issue or revoke their tokens."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="add an agent and print its token")
        token = actions.add_parser("token", help="print another token, for the channels that the agent has")
        revoke = actions.add_parser("revoke", help="revoke an agent's tokens")
        change = actions.add_parser("change", help="give an agent another owner")
        actions.add_parser("list", help="list the agents, their tokens and their owners")
        for action in (add, token, revoke, change):
            action.add_argument("name")
        for action in (add, change):
            summary = "the person who decides where a rule says owner_decides; '' for none"
            action.add_argument("--owner", metavar="EMAIL", required=action is change, help=summary)
        _tokens.add_channel_option(add)
        _tokens.add_issue_options(token)
        _tokens.add_revoke_option(revoke)

    def handle(self, *args: Any, action: str, name: str = "", **options: Any) -> str:
        if action == "list":
            return "\n".join(map(_describe, Agent.objects.order_by("name"))) or "There are no agents yet."
        if action == "add":
            with transaction.atomic():
                added, secret = access.add_agent(commands.OPERATOR, name, options["channel"])
                people.set_owner(commands.OPERATOR, added, _person(options["owner"]))
            return f"Added the agent {name}. {_tokens.show(secret)}"
        agent = Agent.objects.filter(name=name).first()
        if agent is None:
            raise CommandError(f"There is no agent named {name}.")
        if action == "change":
            people.set_owner(commands.OPERATOR, agent, _person(options["owner"]))
            return _describe(agent)
        if action == "revoke":
            return _tokens.revoke(AgentToken.objects.filter(agent=agent), options["token"])
        return _tokens.issue(agent, options["channel"], options["widen"])


def _person(email: str | None) -> Person | None:
    if not email:
        return None
    person = Person.objects.filter(email=email.strip().lower()).first()
    if person is None:
        raise CommandError(f"{email} has no account. Add them first, with `sendoff user add`.")
    return person


def _describe(agent: Agent) -> str:
    tokens = AgentToken.objects.filter(agent=agent, revoked_at=None)
    listed = ", ".join(f"…{token.hint} ({token.channels or 'all channels'})" for token in tokens)
    line = f"{agent.name}\t{listed or 'no token'}"
    if agent.owner:
        line += f"\towned by {agent.owner}"
    return line if agent.is_active else f"{line}\tdeactivated"
