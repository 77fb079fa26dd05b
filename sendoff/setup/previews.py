"""What a change will do, as it is shown to whoever saves or approves it."""

from dataclasses import dataclass, field
from functools import cached_property

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from adapters import exact
from approvals.actions import configure
from approvals.config import ApprovalsConfig
from approvals.configuration import voiding
from approvals.configuration.models import Proposal
from approvals.console import groups
from approvals.models import Person
from approvals.pages.requests import caller_of, text
from approvals.policies import quorum
from ledger.models import Operation
from ledger.seals import keyed_hash
from ledger.states import OPEN
from sendoff.config import config
from sendoff.setup import replay, wording


@dataclass
class Preview:
    plan: configure.Plan
    remarks: list[str] = field(default_factory=list)

    @property
    def proposed(self) -> ApprovalsConfig:
        assert self.plan.config, "a plan with faults has no preview"
        return self.plan.config

    @cached_property
    def voided(self) -> voiding.Voided:
        return voiding.voided_by(self.proposed, quickly=True)

    @property
    def may_void(self) -> bool:
        return bool(self.voided.approvals or self.voided.is_partial)

    @property
    def voided_sentence(self) -> str:
        return wording.voided(self.voided)

    @cached_property
    def stranded(self) -> list[str]:
        """The channels that it removes while they have open operations."""
        removed = sorted(config().channels.keys() - self.proposed.channels.keys())
        return [name for name in removed if Operation.objects.filter(state__in=OPEN, channel=name).exists()]

    @property
    def changes_rules(self) -> bool:
        return self.proposed.policies != config().policies

    @cached_property
    def replay(self) -> replay.Replay | None:
        if not self.changes_rules:
            return None
        return replay.replay(config(), self.proposed)

    @cached_property
    def new_rules(self) -> list[wording.Card]:
        """Those that are new or changed, in words."""
        return [wording.Card(name, rule) for name, rule in self.proposed.named_rules if rule not in config().policies]

    @cached_property
    def old_rules(self) -> list[wording.Card]:
        """Those that are changed or removed, as they are today."""
        kept = self.proposed.policies
        return [wording.Card(name, rule) for name, rule in config().named_rules if rule not in kept]

    @property
    def new_order(self) -> list[str]:
        """The browser's rules by name, if any has come, gone or moved."""
        before, after = (
            [name for name, _ in each.named_rules[each.file_rules :]] for each in (config(), self.proposed)
        )
        return after if after != before and len(after) > 1 else []

    @cached_property
    def warnings(self) -> list[str]:
        """What the change would leave wrong that is not wrong today."""
        everyone = list(Person.objects.filter(is_active=True))
        today = groups.mismatches(config(), everyone)
        found = [sentence for sentence in groups.mismatches(self.proposed, everyone) if sentence not in today]
        found += [f"The channel {name} has open operations, which cannot be sent without it." for name in self.stranded]
        for card in self.new_rules:
            found += [f"{card.name}: {sentence}" for sentence in quorum.unsatisfiable_rule(card.rule, everyone)]
        return found

    @property
    def is_needed(self) -> bool:
        return bool(self.remarks or self.plan.needs_approval or self.changes_rules or self.may_void or self.stranded)


def mark_of(*shown: object) -> str:
    """Stands for what a preview was made from, so that nothing else is saved under its button."""
    return keyed_hash("preview", exact.canonical(shown))


def save(request: HttpRequest, plan: configure.Plan, then: str) -> HttpResponse:
    saved = configure.save(caller_of(request), plan, note=text(request, "note").strip())
    if isinstance(saved, Proposal):
        messages.info(request, "Nothing has changed yet: this waits for another admin's approval.")
        return redirect("console:proposal", saved.pk)
    messages.success(request, f"Saved as revision {saved.number}. It is in force, with no restart.")
    return redirect(then)
