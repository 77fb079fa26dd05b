from typing import Any

from django import template

from approvals.judge import advice, sourcing
from ledger.models import Operation

register = template.Library()


@register.inclusion_tag("judge/panel.html")
def advice_panel(operation: Operation) -> dict[str, Any]:
    """Renders nothing if there is neither a judge nor a figure to check."""
    figures = sourcing.figure_check(operation)
    return {
        "version": operation.version,
        "opinion": advice.opinion(operation),
        "figures": figures if figures and figures.checked else None,
        "checking": figures is None,
    }
