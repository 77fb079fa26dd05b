"""Tags for any page. templates/base.html lists them."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django import template
from django.template import Context
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from approvals.explanations import bounced_in_part, name_of, words_for
from approvals.pages import banners
from approvals.waits import duration
from content import characters
from ledger.models import Operation
from ledger.states import State

register = template.Library()
register.filter(duration)
register.simple_tag(banners.about_the_system, name="system_notices")
register.simple_tag(banners.changes_waiting_for)
register.simple_tag(banners.has_no_operations)
register.simple_tag(banners.about_a_refused_form, name="forgery_cause")

_MAX_MARKS = 500  # as elements; more than that are plain labels
_TONES: dict[str, str] = {
    State.PENDING: "info",
    State.APPROVED: "success",
    State.SENDING: "success",
    State.SENT: "success",
    State.ANSWERED: "success",
    State.FAILED: "error",
    State.UNKNOWN: "warning",
}


def zone_named(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _exact_time(context: Context, moment: datetime, target: str) -> tuple[str, str]:
    """The time in words and, unless the reader has set a zone, an attribute that has a script localize `target`."""
    zone = zone_named(getattr(context.get("user"), "time_zone", ""))
    local = moment.astimezone(zone or UTC)
    words = f"{local.day} {local:%b %Y, %H:%M %Z}"
    if zone:
        return words, ""
    return words, format_html(' data-local="{}"', target)


@register.simple_tag(takes_context=True)
def when(context: Context, moment: datetime | None) -> str:
    """A date and time in the reader's zone: their own if they set one, else the browser's, else UTC."""
    if not moment:
        return ""
    exact, attribute = _exact_time(context, moment, "textContent")
    return format_html('<time datetime="{}"{}>{}</time>', moment.isoformat(), attribute, exact)


@register.simple_tag(takes_context=True)
def ago(context: Context, moment: datetime | None) -> str:
    """Such as "5 minutes ago" or "in 2 days", with the exact time as its tooltip."""
    if not moment:
        return ""
    seconds = (timezone.now() - moment).total_seconds()
    words = "just now"
    if seconds >= 60:
        words = f"{duration(seconds)} ago"
    elif seconds <= -1:
        words = f"in {duration(-seconds)}"
    exact, attribute = _exact_time(context, moment, "title")
    return format_html('<time datetime="{}" title="{}"{}>{}</time>', moment.isoformat(), exact, attribute, words)


@register.filter
def actor(text: str) -> str:
    if text == "system" or text.startswith("worker:"):
        return "Sendoff"
    return name_of(text)


def _mark(run: str) -> str:
    return f'<mark class="unseen" title="{characters.name(run[0])}">{characters.label(run)}</mark>'


@register.filter
def marked(text: object) -> SafeString:
    """Escaped, with invisible and direction-changing characters made visible."""
    escaped = escape(text)
    if len(escaped) > _MAX_MARKS and characters.unseen(escaped).total() > _MAX_MARKS:
        return mark_safe(characters.mark(escaped, characters.label))
    return mark_safe(characters.mark(escaped, _mark))


@register.filter
def state_label(operation: Operation) -> str:
    if operation.resend_asked:
        return "Resend requested"
    if bounced_in_part(operation):
        return "Partly bounced"
    if operation.ran_with_error:
        return "Ran, with an error"
    if operation.failed_after_sending:
        return "Not delivered"
    if operation.state == State.APPROVED and operation.in_doubt:
        return "Resend queued"
    if operation.state == State.APPROVED and operation.is_scheduled:
        return "Scheduled"
    if operation.state == State.SENDING:
        return words_for(operation)["Sending"]
    if operation.state == State.SENT:
        return words_for(operation)["Done"]
    return State(operation.state).label.capitalize()


@register.simple_tag
def state_badge(operation: Operation) -> str:
    tone = _TONES.get(operation.state, "")
    if bounced_in_part(operation):
        tone = "warning"
    elif operation.failed_after_sending:
        tone = "error"
    elif operation.in_doubt and not operation.final:
        tone = "warning"
    return format_html('<span class="badge {}">{}</span>', tone, state_label(operation))
