from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Info, Warning

from ledger.checks import doctor_check
from sendoff.callbacks import prefixes, webhooks
from sendoff.callbacks.models import Prefix, Webhook


@doctor_check
def callbacks(**kwargs: Any) -> Iterator[CheckMessage]:
    for webhook in Webhook.objects.select_related("agent").order_by("agent__name"):
        tone, sentence = webhooks.status(webhook)
        message = Info if tone == "success" else Warning
        yield message(sentence, obj=f"webhook {webhook.agent}")
    for prefix in Prefix.objects.select_related("agent").order_by("agent__name", "url"):
        tone, sentence = prefixes.status(prefix)
        message = Info if tone == "success" else Warning
        yield message(sentence, obj=f"callback_url {prefix.agent}")
