from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from django.core.checks import CheckMessage, Warning

from approvals import mailer
from approvals.config import config
from approvals.models import Person
from approvals.notices import targets
from approvals.notices.models import Reader
from ledger.checks import adapter_messages, doctor_check

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@doctor_check
def notices(**kwargs: Any) -> Iterator[CheckMessage]:
    if not mailer.is_configured():
        yield Warning("there is no [notices] mailer, so failures are logged but nobody is mailed", obj="notices")
        return
    yield from adapter_messages(mailer.adapter(), "notices")
    if urlsplit(config().public_url).hostname in _LOOPBACK:
        yield Warning(f"their links lead to {config().public_url}; set public_url", obj="notices")
    active = Person.objects.filter(is_active=True).values("email")
    for name, error in Reader.objects.filter(name__in=active).exclude(error="").values_list("name", "error"):
        yield Warning(f"the last one to {name} was not sent. {error}", obj="notices")


@doctor_check
def notice_targets(**kwargs: Any) -> Iterator[CheckMessage]:
    rows = targets.with_problems()
    for target, problem in rows:
        if problem:
            yield Warning(f"{target} is not ringing. {problem}", obj="notices")
    if rows and urlsplit(config().public_url).hostname in _LOOPBACK:
        yield Warning(f"a phone cannot open links to {config().public_url}; set public_url", obj="notices")
