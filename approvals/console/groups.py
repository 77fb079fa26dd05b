"""Where the groups that people are in and the groups that rules name do not meet. Most often one is misspelt."""

import difflib
from collections.abc import Sequence

from approvals.config import ApprovalsConfig
from approvals.models import Person


def named_by_rules(config: ApprovalsConfig) -> dict[str, str]:
    """Each group, with the first rule that names it."""
    named: dict[str, str] = {}
    for name, rule in config.named_rules:
        if rule.reviewers:
            named.setdefault(rule.reviewers, name)
        if rule.escalate:
            named.setdefault(rule.escalate.to, name)
    return named


def mismatches(config: ApprovalsConfig, everyone: Sequence[Person]) -> list[str]:
    named = named_by_rules(config)
    filled = {group for person in everyone if person.can_decide for group in person.groups}
    unnamed = sorted(filled - named.keys())
    found = []
    for group in sorted(named.keys() - filled):
        sentence = f"Nobody is in the group {group}, which “{named[group]}” names."
        for close in difflib.get_close_matches(group, unnamed, n=1):
            sentence += f" Is {close} meant?"
        found.append(sentence)
    for group in unnamed:
        owned = [name for name, channel in config.channels.items() if channel.owner == group]
        if owned:
            found.append(f"No rule names the group {group}. It is only told of trouble on {', '.join(owned)}.")
        else:
            found.append(f"No rule names the group {group}, so being in it changes nothing.")
    return found
