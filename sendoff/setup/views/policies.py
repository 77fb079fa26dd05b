from typing import Any

from django.http import HttpRequest, HttpResponse

from approvals.actions import configure
from approvals.console import groups
from approvals.console.pages import admin_page, page
from approvals.models import Person
from approvals.pages import requests
from approvals.policies import quorum
from approvals.policies.rules import Rule
from ledger.models import Agent
from sendoff.config import config
from sendoff.setup import subjects
from sendoff.setup.editing import Editor, base_of
from sendoff.setup.wording import Card

NAMED = 6


@admin_page
def policies(request: HttpRequest) -> HttpResponse:
    everyone = [person for person in Person.objects.order_by("email") if person.can_decide]
    agents = set(Agent.objects.values_list("name", flat=True))

    def row(name: str, rule: Rule) -> dict[str, Any]:
        able = []
        if not rule.deny and not rule.owner_decides:
            able = [person for person in everyone if rule.reviewers in (None, *person.groups)]
        return {
            "card": Card(name, rule),
            "able": able[:NAMED],
            "more": len(able[NAMED:]),
            "faults": quorum.unsatisfiable_rule(rule, everyone),
            "strangers": sorted(set(rule.agent or ()) - agents),
        }

    rows = [row(name, rule) for name, rule in config().named_rules]
    context = {
        "in_file": rows[: config().file_rules],
        "in_browser": rows[config().file_rules :],
        "otherwise": row("Everything else", Rule()),
        "mismatches": groups.mismatches(config(), everyone),
        "version": configure.current().number,
    }
    return page(request, "setup/policies.html", "policies", **context)


@admin_page
def new_rule(request: HttpRequest) -> HttpResponse:
    """It goes last, or before the rule whose number is `before`."""
    rules = configure.current().layers.get("policies") or []
    before = requests.number(request.GET, "before") or len(rules) + 1
    return Editor(request, subjects.Rule(index=before - 1)).respond()


@admin_page
def rule(request: HttpRequest, number: int) -> HttpResponse:
    return Editor(request, subjects.Rule.numbered(base_of(request).layers, number)).respond()
