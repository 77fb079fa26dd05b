"""Setting webhooks up. `actor` has been authorised by the interface: an admin's page, or the command line."""

import secrets
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import field_validator

from adapters.http_client import BaseUrl
from approvals.actions.answers import Refusal, invalid
from approvals.actions.controls import note
from content import intake
from ledger.jobs import enqueue
from ledger.jobs.consumers import newest_event
from ledger.models import Agent, Cursor
from sendoff.callbacks.models import Webhook

CONSUMER = "callbacks.gather"
POSTING = "callbacks.post"
MAX_URL = 2000


class _Address(intake.Loose):
    url: BaseUrl

    @field_validator("url", mode="before")
    @classmethod
    def _without_query(cls, url: str) -> str:
        if len(url) > MAX_URL or "#" in url or " " in url or not url.isprintable():
            raise ValueError(f"must have no space or fragment, and at most {MAX_URL:,} characters")
        if "@" in urlsplit(url).netloc:
            raise ValueError("must not hold a user name or password; the signature proves who is calling")
        return url.partition("?")[0]


def require_usable(url: str, field: str) -> None:
    try:
        intake.parse(_Address, {"url": url})
    except intake.Invalid as error:
        raise invalid([intake.fault((field,), fault.message) for fault in error.faults]) from None


def working() -> QuerySet[Webhook]:
    return Webhook.objects.filter(disabled="", agent__is_active=True)


def of(agent: Agent) -> Webhook:
    webhook = Webhook.objects.filter(agent=agent).first()
    if webhook is None:
        raise Refusal(404, "not_found", f"{agent} has no webhook.")
    return webhook


@transaction.atomic
def set_url(actor: str, agent: Agent, url: str) -> str | None:
    """Returns the secret if the webhook is new. One that exists keeps its secret and backlog, and is enabled again."""
    url = url.strip()
    require_usable(url, "url")
    newest = newest_event()
    if not working().exists():  # the consumer has been asleep, and need not read what it missed
        Cursor.objects.update_or_create(name=CONSUMER, defaults={"position": newest, "gaps": {}})
    first = {"salt": secrets.token_hex(16), "after_event": newest}
    webhook, created = Webhook.objects.select_for_update().get_or_create(agent=agent, defaults=first)
    if webhook.disabled:
        webhook.after_event = newest
    webhook.url = url
    webhook.disabled = webhook.trouble = ""
    webhook.failures = webhook.dropped = 0
    webhook.failing_since = None
    webhook.hold_until = timezone.now()
    webhook.save()
    webhook.backlog.update(due_at=timezone.now())
    enqueue(POSTING)
    note(actor, "webhook.set", agent=agent.name, host=urlsplit(url).netloc)  # the rest of a URL may be a secret
    return webhook.secrets[0] if created else None


@transaction.atomic
def rotate(actor: str, agent: Agent) -> str:
    webhook = of(agent)
    webhook.old_salt = webhook.salt
    webhook.salt = secrets.token_hex(16)
    webhook.rotated_at = timezone.now()
    webhook.save(update_fields=["old_salt", "salt", "rotated_at"])
    note(actor, "webhook.rotated", agent=agent.name)
    return webhook.secrets[0]


@transaction.atomic
def remove(actor: str, agent: Agent) -> None:
    of(agent).delete()
    note(actor, "webhook.removed", agent=agent.name)


def status(webhook: Webhook) -> tuple[str, str]:
    """A tone and a sentence."""
    if webhook.disabled:
        return "error", f"Disabled. {webhook.disabled} Set the URL again to enable it."
    if not webhook.agent.is_active:
        return "warning", "Nothing is posted while the agent is deactivated."
    if webhook.failures:
        return "warning", f"Failing, and being retried. {webhook.trouble}"
    if webhook.dropped:
        return "warning", f"Working, but {webhook.dropped:,} of its callbacks were never accepted and were dropped."
    return "success", "Working." if webhook.delivered_at else "Nothing has been posted yet."
