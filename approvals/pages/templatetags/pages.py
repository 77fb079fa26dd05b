"""Tags for any page. templates/base.html lists them."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django import template
from django.http import HttpRequest
from django.template import Context
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from approvals import wording
from approvals.messages import name_of
from approvals.pages import banners
from content import characters
from ledger.models import Operation
from ledger.states import State

register = template.Library()

_MAX_MARKS = 500  # as elements; more than that are plain labels
_TONES: dict[str, str] = {
    State.PENDING: "info",
    State.APPROVED: "success",
    State.SENDING: "success",
    State.SENT: "success",
    State.FAILED: "error",
    State.UNKNOWN: "warning",
}


def zone_of(reader: object) -> tzinfo | None:
    """None unless a person has chosen one."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name) if (name := getattr(reader, "time_zone", "")) else None
    return None


def _spelled(moment: datetime, zone: tzinfo | None) -> str:
    local = moment.astimezone(zone or UTC)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


@register.simple_tag(takes_context=True)
def when(context: Context, moment: datetime | None) -> str:
    """A date and time in the reader's zone: their own if they set one, else the browser's, else UTC."""
    if not moment:
        return ""
    zone = zone_of(context.get("user"))
    local = mark_safe("" if zone else ' data-local="textContent"')
    return format_html('<time datetime="{}"{}>{}</time>', moment.isoformat(), local, _spelled(moment, zone))


@register.simple_tag(takes_context=True)
def ago(context: Context, moment: datetime | None) -> str:
    """Such as "5 minutes ago" or "in 2 days", with the exact time as its tooltip."""
    if not moment:
        return ""
    zone, seconds = zone_of(context.get("user")), (timezone.now() - moment).total_seconds()
    words = "just now" if -1 < seconds < 60 else ("{} ago" if seconds > 0 else "in {}").format(duration(abs(seconds)))
    local = mark_safe("" if zone else ' data-local="title"')
    return format_html(
        '<time datetime="{}" title="{}"{}>{}</time>', moment.isoformat(), _spelled(moment, zone), local, words
    )


@register.filter
def duration(seconds: float) -> str:
    return wording.duration(seconds)


@register.filter
def actor(text: str) -> str:
    return "Sendoff" if text == "system" or text.startswith("worker:") else name_of(text)


def _mark(run: str) -> str:
    return f'<mark class="unseen" title="{characters.name(run[0])}">{characters.label(run)}</mark>'


@register.filter
def marked(text: object) -> SafeString:
    """Escaped, with invisible and direction-changing characters made visible."""
    escaped = escape(text)
    dense = len(escaped) > _MAX_MARKS and characters.unseen(escaped).total() > _MAX_MARKS
    return mark_safe(characters.mark(escaped, characters.label if dense else _mark))


@register.filter
def state_label(operation: Operation) -> str:
    if operation.resend_asked:
        return "Resend requested"
    if operation.failed_after_sending:
        return "Not delivered"
    if operation.state == State.APPROVED and operation.in_doubt:
        return "Resend queued"
    return State(operation.state).label.capitalize()


@register.simple_tag
def state_badge(operation: Operation) -> str:
    tone = _TONES.get(operation.state, "")
    if operation.failed_after_sending:
        tone = "error"
    elif operation.in_doubt and not operation.final:
        tone = "warning"
    return format_html('<span class="badge {}">{}</span>', tone, state_label(operation))


@register.simple_tag
def system_notices() -> list[banners.Notice]:
    return list(banners.about_the_system())


@register.simple_tag
def forgery_cause(request: HttpRequest) -> banners.Notice:
    return banners.about_a_refused_form(request)
