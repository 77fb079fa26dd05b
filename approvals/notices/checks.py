import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from adapters.outcome import Verdict
from approvals import mailer
from approvals.config import config
from approvals.models import Person
from approvals.notices.models import Reader
from ledger.checks import PROBE_SECONDS, Result, checkup


@checkup
def notices() -> Iterator[Result]:
    if not mailer.is_configured():
        yield Result("warning", "notices", "there is no [notices] mailer, so failures are logged but nobody is mailed")
        return
    outcome = mailer.adapter().probe(time.monotonic() + PROBE_SECONDS)
    yield Result("ok" if outcome.verdict == Verdict.DONE else "fault", "notices", outcome.detail)
    if urlsplit(config().public_url).hostname in ("127.0.0.1", "localhost", "::1"):
        yield Result("warning", "notices", f"their links lead to {config().public_url}; set public_url")
    active = Person.objects.filter(is_active=True).values("email")
    for name, error in Reader.objects.filter(name__in=active).exclude(error="").values_list("name", "error"):
        yield Result("warning", "notices", f"the last one to {name} was not sent. {error}")
