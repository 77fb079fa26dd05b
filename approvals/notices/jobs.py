import logging
import time

from django.utils import timezone

from adapters.outcome import Verdict
from approvals import mailer, waits
from approvals.models import Person
from approvals.notices import digests, pending, pushing, targets
from approvals.notices.config import Timing, notices_config
from approvals.notices.digests import Digest
from approvals.notices.models import Reader, Target
from ledger import jobs
from ledger.models import Event

logger = logging.getLogger(__name__)

LOG = "log"
LOG_TIMING = Timing(gather=5, spacing=60)
GATHER = 1.0  # what an agent submits in one go rings once
# What may put something before a person. Anything else is found by the next regular look.
_OF_OPERATIONS = ("submitted", "revised", "edited", "revoked", "reopened", "failed", "unknown", "troubled")
_NEWS = [f"operation.{kind}" for kind in _OF_OPERATIONS]
_NEWS += ["resend.requested", "trouble.handed_over", *waits.BEGINS.values()]


def _rest(timing: Timing, started: float) -> float:
    """However long the queue grows, looking through it takes at most a twentieth of a core."""
    return max(min(timing.gather, 30), 1, 20 * (time.process_time() - started))


@jobs.job("notices.mail", at_start=True, when=mailer.is_configured)
def mail_digests(key: str = "") -> float | None:
    timing = notices_config()
    if not timing:
        return None
    started = time.process_time()
    now = timezone.now()
    everyone = list(Person.objects.filter(is_active=True))
    groups = pending.everything(everyone, now) if everyone else []
    readers = Reader.objects.in_bulk()
    theirs = {person: readers.get(person.email) or Reader(person.email) for person in everyone}
    # Whoever was tried last comes last, so one troublesome address blocks no other.
    for person in sorted(everyone, key=lambda person: theirs[person].tried_at or person.created_at):
        digest = Digest(theirs[person], [group for group in groups if person in group.people], now)
        if digest.is_due(timing) and _mail(person, digest).retryable:
            break
    return _rest(timing, started)


def _mail(person: Person, digest: Digest) -> Verdict:
    outcome = mailer.send(person, "notices/digest.txt", digests.for_mail(digest))
    error = "" if outcome.verdict == Verdict.DONE else outcome.detail or str(outcome.verdict)
    if error and error != digest.reader.error:
        logger.warning("The notice to %s will be tried again. %s", person, error)
    digest.record(error)
    return outcome.verdict


@jobs.job("notices.log", at_start=True)
def log_trouble(key: str = "") -> float:
    """With or without a mailer, which may itself be what is down."""
    started = time.process_time()
    now = timezone.now()
    digest = Digest(Reader.objects.filter(name=LOG).first() or Reader(LOG), pending.needing_attention([], now), now)
    if digest.is_due(LOG_TIMING):
        for line in digests.for_log(digest):
            logger.warning("%s", line)
        digest.record()
    return _rest(LOG_TIMING, started)


def any_target() -> bool:
    return Target.objects.exists()


@jobs.event_consumer("notices.follow", kinds=_NEWS, pause=0.5, when=any_target, history=False)
def follow(events: list[Event]) -> None:
    Target.objects.filter(may_have_news=False).update(may_have_news=True)
    jobs.enqueue(targets.PUSH, delay=GATHER)


@jobs.job(targets.PUSH, at_start=True, when=any_target)
def push(key: str = "") -> float:
    return pushing.push_due()
