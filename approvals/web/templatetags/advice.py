from typing import Any

from django import template

from approvals.inspection.figures import figure_check
from approvals.judge import advice
from ledger.models import Operation

register = template.Library()


@register.inclusion_tag("web/advice/panel.html")
def advice_panel(operation: Operation) -> dict[str, Any]:
    """Renders nothing if there is neither a judge nor a figure to check."""
    figures = figure_check(operation)
    opinion = advice.opinion(operation)
    return {
        "operation": operation,
        "opinion": opinion,
        "figures": figures if figures and figures.checked else None,
        "checking": figures is None,
        "awaited": figures is None or (opinion and opinion.awaited),
    }


@register.inclusion_tag("web/advice/verdict.html")
def advice_verdict(operation: Operation) -> dict[str, Any]:
    """One line for beside the buttons. The panel's script keeps it current."""
    return {"operation": operation, "opinion": advice.opinion(operation)}
