from django.db import transaction
from django.utils import timezone

from ledger.jobs import enqueue, event_consumer, job
from ledger.models import Event, Operation
from ledger.transitions.purging import PURGED
from sendoff.callbacks import prefixes, waiters, webhooks
from sendoff.callbacks.models import Callback, Prefix, Waiter, Webhook
from sendoff.callbacks.posting import Poster

_DECIDED = ("approved", "answered", "rejected", "changes_requested", "cancelled", "expired")
_PENDING_AGAIN = ("edited", "revised", "revoked", "reopened")
_DELIVERED = ("sent", "failed", "unknown", "abandoned", "resent", "repeating", "troubled")
KINDS = frozenset(f"operation.{name}" for name in (*_DECIDED, *_PENDING_AGAIN, *_DELIVERED))


def any_webhook() -> bool:
    return Webhook.objects.filter(disabled="").exists()


@event_consumer(webhooks.CONSUMER, kinds=KINDS, pause=0.25, when=any_webhook)
def gather(events: list[Event]) -> None:
    concerned = Operation.objects.filter(id__in={event.operation_id for event in events})
    agents = dict(concerned.values_list("id", "agent_id"))
    if not webhooks.working().filter(pk__in=set(agents.values())).exists():
        return
    with transaction.atomic():
        starts = dict(webhooks.working().select_for_update(of=["self"]).order_by("pk").values_list("pk", "after_event"))
        callbacks = []
        for event in events:
            agent = agents[event.operation_id]
            if agent in starts and event.id > starts[agent]:
                callbacks.append(Callback(event_id=event.id, webhook_id=agent, due_at=timezone.now()))
        Callback.objects.bulk_create(callbacks, ignore_conflicts=True)
        enqueue(webhooks.POSTING)


# It takes one process however many receivers hang. In the slow queue it would wait behind every model call.
@job(webhooks.POSTING, at_start=True, when=any_webhook)
def post(key: str) -> float | None:
    return Poster().run()


def any_prefix() -> bool:
    return Prefix.objects.exists()


@event_consumer(prefixes.CONSUMER, kinds=KINDS | {PURGED}, pause=0.25, when=any_prefix)
def wake(events: list[Event]) -> None:
    Waiter.objects.filter(operation__in={event.operation_id for event in events if event.kind == PURGED}).delete()
    with transaction.atomic():
        if Waiter.objects.filter(operation__in={event.operation_id for event in events}).update(due_at=timezone.now()):
            enqueue(prefixes.POSTING)


@job(prefixes.POSTING, at_start=True, when=any_prefix)
def post_to_waiters(key: str) -> float | None:
    return waiters.post_due()
