"""Compares what the receivers logged with what was approved, and with what Sendoff says."""

from collections import Counter
from dataclasses import dataclass, field

NOT_SENT = {"pending", "changes_requested", "failed", "rejected", "cancelled", "expired"}
PATIENT = {"plain", "mail", "graph"}  # channels with no stated limit on attempts


@dataclass
class Verdict:
    faults: dict = field(default_factory=dict)
    states: Counter = field(default_factory=Counter)
    doubts: Counter = field(default_factory=Counter)  # by channel; for a look-up, only those that did arrive
    settled: Counter = field(default_factory=Counter)
    left: Counter = field(default_factory=Counter)  # why unknowns on the keyed and graph channels were not settled
    violations: list = field(default_factory=list)

    def __str__(self):
        lines = [
            f"operations: {self.states.total():,} ({_listed(self.states)})",
            f"faults: {_listed(self.faults)}",
            *(
                f"unknowns settled without a person, {channel}: {self.settled[channel]} of {count}"
                for channel, count in sorted(self.doubts.items())
            ),
            *(f"  {count} left on {channel}: {why}" for (channel, why), count in self.left.most_common()),
            f"violations: {len(self.violations)}",
        ]
        return "\n".join(lines + self.violations[:20])


def _listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def judge(stories, operations, effects, doubted, not_repeated):
    verdict = Verdict()
    for story in stories:
        operation, arrived = operations.get(story.id), effects.get(story.number, [])
        state = operation["state"] if operation else "missing"
        verdict.states[state] += 1
        verdict.violations += [
            f"{kind}: operation {story.number} ({story.id}) on {story.channel} is {state}; arrived: {arrived}"
            for kind in _violations(story, operation, arrived)
        ]
        if story.id in doubted and (arrived or story.channel != "listed"):
            verdict.doubts[story.channel] += 1
            verdict.settled[story.channel] += state == "sent"
            if story.channel == "keyed" and state != "sent":
                verdict.left["keyed", doubted[story.id] or "attempt_limit"] += 1
        if story.channel == "graph" and state == "unknown":
            why = doubted[story.id] or not_repeated.get(story.id)
            verdict.left["graph", why] += 1
            if arrived or not why:
                verdict.violations.append(f"unsettled: operation {story.number} ({story.id}); arrived: {arrived}")
    return verdict


def _violations(story, operation, arrived):
    if operation is None or len(story.ids_seen) != 1:
        return ["lost"]
    state, payload = operation["state"], operation["payload"]
    current = (payload.get("subject") or payload["json"]["mark"]).partition("/")[2]
    found = {
        "duplicate": len(arrived) > 1,
        "unapproved": not story.offered.issuperset(arrived),
        "stale": any(variant in story.voided or variant != current for variant in arrived),
        "false sent": state == "sent" and not arrived,
        "false failed": state in NOT_SENT and arrived,
        "lost approval": story.approved and state not in ("sent", "failed", "unknown"),
        "needless failure": state == "failed" and story.channel in PATIENT and story.approved and not story.refused,
        "stuck": state in ("approved", "sending"),
    }
    return [kind for kind, holds in found.items() if holds]
