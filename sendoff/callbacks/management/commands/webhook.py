from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from approvals import commands
from approvals.commands import OPERATOR
from content import masking
from ledger.models import Agent
from sendoff.callbacks import posting, prefixes, webhooks
from sendoff.callbacks.models import Prefix, Webhook

SHOWN_ONCE = "Its signing secret is shown only once:"


class Command(commands.Command):
    help = "Have an agent told of its operations' changes, at a URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        for action, summary in {
            "set": "set the URL; for a new webhook, print its signing secret",
            "test": "post a signed test message",
            "rotate": "print a new signing secret; the old one also signs for a day",
            "remove": "remove the webhook and its backlog",
            "allow": "let its submissions give a callback_url under a prefix, and print the signing secret for that",
            "disallow": "remove such a prefix, and post nothing more under it",
        }.items():
            actions.add_parser(action, help=summary).add_argument("agent")
        actions.choices["set"].add_argument("url")
        for action in ("allow", "disallow"):
            actions.choices[action].add_argument("url", metavar="prefix")
        actions.add_parser("list", help="list the webhooks and prefixes, and how they are doing")

    def handle(self, *args: Any, action: str, agent: str = "", url: str = "", **options: Any) -> str:
        if action == "list":
            listed = Webhook.objects.select_related("agent").order_by("agent__name")
            lines = [f"{w.agent}\t{masking.mask(masking.mask_url(w.url))}\t{webhooks.status(w)[1]}" for w in listed]
            for prefix in Prefix.objects.select_related("agent").order_by("agent__name", "url"):
                lines.append(f"{prefix.agent}\tunder {prefix.masked_url}\t{prefixes.status(prefix)[1]}")
            return "\n".join(lines) or "There are no webhooks."
        found = Agent.objects.filter(name=agent).first()
        if found is None:
            raise CommandError(f"There is no agent named {agent}.")
        if action == "set":
            secret = webhooks.set_url(OPERATOR, found, url)
            return f"Added the webhook. {SHOWN_ONCE}\n{secret}" if secret else "Set the URL. The secret is unchanged."
        if action == "allow":
            return f"Allowed the prefix. {SHOWN_ONCE}\n{prefixes.allow(OPERATOR, found, url)}"
        if action == "disallow":
            prefixes.disallow(OPERATOR, found, prefixes.find(found, url.strip()))
            return "Removed the prefix."
        if action == "rotate":
            return f"{SHOWN_ONCE}\n{webhooks.rotate(OPERATOR, found)}"
        if action == "remove":
            webhooks.remove(OPERATOR, found)
            return "Removed the webhook."
        result = posting.post_test(webhooks.of(found))
        if not result.accepted:
            raise CommandError(result.detail)
        return result.detail
