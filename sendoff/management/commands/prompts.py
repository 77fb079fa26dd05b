from argparse import ArgumentParser
from collections import Counter
from typing import Any

from django.core.management.base import CommandError

from adapters.fields import count
from approvals import commands
from approvals.llm import regression
from sendoff.config import config


class Command(commands.Command):
    help = "Compare prompts, and a model's replies to them, with their golden files."

    def add_arguments(self, parser: ArgumentParser) -> None:
        check = parser.add_subparsers(required=True).add_parser("check", help="show what changed, and fail if any did")
        check.add_argument("--accept", action="store_true", help="make the present state the golden one")
        check.add_argument("--no-model", action="store_true", help="compare the prompts alone, and ask no model")

    def handle(self, *args: Any, accept: bool, no_model: bool, **options: Any) -> None:
        cases = regression.all_cases()
        self.tally = Counter[str]()
        for comparison in regression.compare_prompts(cases):
            self.report(comparison, accept)
        judge = config().judge
        model = judge.model if judge else config().first_model
        if not no_model:
            for case in cases:
                self.compare_reply(case, model, accept)
        self.stdout.write(f"{count(len(cases), 'case')}: " + ", ".join(f"{n} {what}" for what, n in self.tally.items()))
        if self.tally.keys() - {"unchanged", "accepted", "not compared"}:
            raise CommandError("If these changes are intended, run `sendoff prompts check --accept`.")
        if self.tally["not compared"]:
            raise CommandError("A model could not be asked. --no-model compares the prompts alone.")

    def compare_reply(self, case: regression.Case, model: str, accept: bool) -> None:
        try:
            reply = regression.compare_reply(case, model)
        except regression.Unanswered as why:
            self.tally["not compared"] += 1
            self.stdout.write(f"not compared: the reply to {case.name}, because {why}")
            return
        if reply:
            self.report(reply, accept)

    def report(self, comparison: regression.Comparison, accept: bool) -> None:
        diff = comparison.diff()
        if not diff:
            self.tally["unchanged"] += 1
            return
        what = "changed" if comparison.golden.exists() else "new"
        if comparison.now is None:
            what = "gone"
        self.stdout.write(f"{what}: {comparison.subject}\n{diff}")
        if accept:
            try:
                comparison.accept()
            except OSError as error:
                raise CommandError(f"{comparison.golden} cannot be written: {error.strerror}") from None
        self.tally["accepted" if accept else what] += 1
