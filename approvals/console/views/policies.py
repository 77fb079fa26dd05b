from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse

from adapters import exact
from approvals.config import config
from approvals.console.pages import admin_page, page
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.results import DEFAULT_LIFETIME, requirement_of
from approvals.policies.rules import FieldTest, Rule
from approvals.surfaces import all_surfaces
from approvals.wording import duration
from ledger.models import Agent

NAMED = 6

_MATCHES = {
    "channel": "the channel is",
    "agent": "the agent is",
    "any_domain": "some recipient is in",
    "only_domains": "every recipient is in",
    "outside_domains": "some recipient is outside",
}


@admin_page
def policies(request: HttpRequest) -> HttpResponse:
    everyone, agents = list(Person.objects.filter(is_active=True).order_by("email")), Agent.objects.all()
    names, cards = set(agents.values_list("name", flat=True)), []
    for name, rule in [*config().named_rules, ("Everything else", Rule())]:
        able = [] if rule.deny else [p for p in everyone if rule.reviewers is None or rule.reviewers in p.groups]
        cards.append(
            {
                "name": name,
                "rule": rule,
                "conditions": list(_conditions(rule)),
                "demands": list(_demands(rule)),
                "able": able[:NAMED],
                "more": len(able[NAMED:]),
                "faults": quorum.unsatisfiable_rule(rule, everyone),
                "strangers": sorted(set(rule.agent or ()) - names),
            }
        )
    return page(request, "console/policies.html", "policies", cards=cards)


def _conditions(rule: Rule) -> Iterator[str]:
    for key, words in _MATCHES.items():
        if values := getattr(rule, key):
            yield f"{words} {' or '.join(values)}"
    yield from map(_field_test, rule.when or ())


def _field_test(test: FieldTest) -> str:
    def spelled(value: object) -> str:
        return " or ".join(exact.dumps(one).decode() for one in (value if isinstance(value, list) else [value]))

    parts = [
        f"{'' if key in ('equals', 'starts_with') else 'is '}{key.replace('_', ' ')} {spelled(value)}"
        for key, value in test
        if key != "field" and value is not None
    ]
    return f"{test.field} {' and '.join(parts)}"


def _demands(rule: Rule) -> Iterator[tuple[str, str]]:
    if rule.deny:
        yield "Then", "it is denied" + (f": {rule.deny}" if isinstance(rule.deny, str) else "")
        return
    yield "Needs", f"{requirement_of(rule, '')}{', other than the requester' * rule.exclude_requester}"
    yield "Expires", f"after {duration(rule.expires_in or DEFAULT_LIFETIME)}"
    if rule.remind_after:
        yield "Reminder", f"after {duration(rule.remind_after)}"
    if rule.escalate:
        yield "Escalation", f"to {rule.escalate.to} after {duration(rule.escalate.after)}"
    for surface in all_surfaces():
        for key, label in surface.option_labels.items():
            if rule.surface_options.get(key):
                yield label, rule.surface_options[key]
