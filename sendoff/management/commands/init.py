from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from adapters.slack.api import ApiUrl
from approvals import commands
from sendoff.config import config
from sendoff.onboarding import steps
from sendoff.onboarding.dialogue import Skipped, say, validated


class Command(commands.Command):
    help = "Set up mail, Slack and your own account by answering questions. It only ever adds to sendoff.toml."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--manifest", choices=("socket", "http"), help="only print the Slack app's manifest")
        parser.add_argument("--slack-api-url", metavar="URL", help="if it is not https://slack.com/api/")

    def handle(self, *args: Any, manifest: str | None, slack_api_url: str | None, **options: Any) -> None:
        if manifest:
            say(steps.manifest_text(config().public_url if manifest == "http" else None))
            return
        try:
            api_url = slack_api_url and validated(ApiUrl, slack_api_url)
            for step in (steps.set_up_mail, lambda: steps.set_up_slack(api_url), steps.set_up_account):
                try:
                    step()
                except Skipped:
                    say("Skipped. Finished steps are saved; run `sendoff init` again to add this one.")
                say()
        except EOFError:
            raise CommandError("The input ended. Finished steps are saved; run it again for the rest.") from None
        say("Next, `sendoff agent add NAME` gives an agent its token, and `sendoff serve` starts Sendoff.")
        say("If it is running already, `sendoff config apply` applies what was added.")
