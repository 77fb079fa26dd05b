from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse

from adapters import exact
from approvals.config import config
from approvals.console.pages import admin_page, page
from approvals.models import Person
from approvals.policies import quorum
from approvals.policies.field_tests import FieldTest
from approvals.policies.rules import DEFAULT_LIFETIME, Rule, requirement_of
from approvals.surfaces import all_surfaces
from approvals.waits import duration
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
    everyone = [person for person in Person.objects.order_by("email") if person.can_decide]
    agents = set(Agent.objects.values_list("name", flat=True))
    cards = []
    for name, rule in [*config().named_rules, ("Everything else", Rule())]:
        able = [person for person in everyone if not rule.deny and rule.reviewers in (None, *person.groups)]
        card = {
            "name": name,
            "rule": rule,
            "conditions": list(_conditions(rule)),
            "demands": list(_demands(rule)),
            "able": able[:NAMED],
            "more": len(able[NAMED:]),
            "faults": quorum.unsatisfiable_rule(rule, everyone),
            "strangers": sorted(set(rule.agent or ()) - agents),
        }
        cards.append(card)
    return page(request, "console/policies.html", "policies", cards=cards)


def _conditions(rule: Rule) -> Iterator[str]:
    for key, words in _MATCHES.items():
        values = getattr(rule, key)
        if values:
            yield f"{words} {' or '.join(values)}"
    yield from map(_field_test, rule.when or ())


def _field_test(test: FieldTest) -> str:
    parts = []
    for key, value in test:
        if key != "field" and value is not None:
            verb = {"equals": "equals", "starts_with": "starts with"}.get(key, f"is {key.replace('_', ' ')}")
            values = value if isinstance(value, list) else [value]
            parts.append(f"{verb} {' or '.join(exact.dumps(one).decode() for one in values)}")
    return f"{test.field} {' and '.join(parts)}"


def _demands(rule: Rule) -> Iterator[tuple[str, str]]:
    if rule.deny:
        yield "Then", "it is denied" if rule.deny is True else f"it is denied: {rule.deny}"
        return
    needs = str(requirement_of(rule, ""))
    if rule.exclude_requester:
        needs += ", other than the requester"
    yield "Needs", needs
    yield "Expires", f"after {duration(rule.expires_in or DEFAULT_LIFETIME)}"
    if rule.remind_after:
        yield "Reminder", f"after {duration(rule.remind_after)}"
    if rule.escalate:
        yield "Escalation", f"to {rule.escalate.to} after {duration(rule.escalate.after)}"
    for surface in all_surfaces():
        for key, label in surface.option_labels.items():
            if rule.surface_options.get(key):
                yield label, rule.surface_options[key]
