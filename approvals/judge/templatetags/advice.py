from typing import Any

from django import template

from approvals.judge import advice
from ledger.models import Operation

register = template.Library()


@register.inclusion_tag("judge/panel.html")
def advice_panel(operation: Operation) -> dict[str, Any]:
    """Renders nothing if there is neither a judge nor a figure to check."""
    checked = advice.figure_check(operation)
    return {
        "version": operation.version,
        "opinion": advice.opinion(operation),
        "figures": checked if checked and checked.checked else None,
    }
