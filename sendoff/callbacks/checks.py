from collections.abc import Iterator

from ledger.checks import Result, checkup
from sendoff.callbacks import webhooks
from sendoff.callbacks.models import Webhook


@checkup
def callbacks() -> Iterator[Result]:
    for webhook in Webhook.objects.select_related("agent").order_by("agent__name"):
        tone, sentence = webhooks.standing(webhook)
        yield Result("ok" if tone == "success" else "warning", f"webhook {webhook.agent}", sentence)
