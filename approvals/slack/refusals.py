"""What people are told of cards that Slack refuses."""

from datetime import timedelta

from django.db.models import Count, Min
from django.utils import timezone

from adapters.fields import count
from adapters.slack.api import escape
from approvals.slack import workspace
from approvals.slack.models import Card
from approvals.surfaces import Failure

TOLD_FOR = timedelta(days=3)


def recent() -> list[Failure]:
    if not workspace.is_configured():
        return []
    cards = Card.objects.filter(refused_at__gt=timezone.now() - TOLD_FOR)
    groups = cards.values_list("channel", "failure").annotate(Count("id"), Min("refused_at"))
    failures = []
    for channel, reason, number, since in groups.order_by("channel", "failure"):
        text = (
            f"Slack has refused {count(number, 'card')} in {channel}. {reason} "
            "Everything can still be decided in the browser. "
            "What waits is posted at the next change of the configuration, or the next start."
        )
        failures.append(Failure(f"{channel} {reason}", text, since))
    return failures


def tell_main_channel(channel: str, reason: str) -> None:
    """Once a day. The cards themselves stay out of it, since their policy chose another channel."""
    main = workspace.settings().channel
    if channel == main:
        return
    text = f"Cards cannot be posted in {escape(channel)}, and wait in the browser. {escape(reason)}"
    Card.objects.add_notice(f"blocked {channel} {timezone.now().date()}", main, text)
