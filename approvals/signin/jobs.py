import logging

from django.contrib.sessions.models import Session
from django.utils import timezone

from adapters.outcome import Verdict
from approvals.config import config
from approvals.notices import mailer
from approvals.signin import links
from approvals.signin.models import CacheEntry, Link
from ledger import jobs

logger = logging.getLogger(__name__)

TRY_AGAIN = 120.0


@jobs.job("signin.tidy", at_start=True)
def tidy(key: str = "") -> float:
    now = timezone.now()
    Session.objects.filter(expire_date__lt=now).delete()
    Link.objects.filter(expires_at__lt=now).delete()
    CacheEntry.objects.filter(expires__lt=now).delete()
    return 3600


@jobs.job(links.MAIL_JOB, at_start=True, when=mailer.is_configured)
def mail_links(key: str = "") -> float | None:
    """Mail invitations and password resets. What cannot be sent is tried again until its link expires."""
    unsent = Link.objects.filter(to_mail=True, expires_at__gt=timezone.now())
    if not mailer.is_configured():
        return None
    for link in unsent.select_related("person").order_by("?"):  # so that one troublesome address blocks no other
        if _mail(link).retryable:
            break
    return TRY_AGAIN if unsent.exists() else None


def _mail(link: Link) -> Verdict:
    assert link.person
    secret, row = link.new_secret(), Link.objects.filter(pk=link.pk)
    if not row.update(digest=link.digest):
        return Verdict.DONE  # withdrawn meanwhile
    context = {"link": link, "url": links.url_of(secret), "passwords": config().signin.passwords}
    outcome = mailer.send(link.person, f"signin/mail/{link.purpose}.txt", context)
    # A mail whose reply was lost has most likely arrived, and another try would void the link in it.
    if not outcome.verdict.retryable and outcome.verdict != Verdict.DENIED:
        row.update(to_mail=False)
    if outcome.verdict != Verdict.DONE:
        logger.warning("The %s mail to %s may not have been sent. %s", link.purpose, link.person, outcome.detail)
    return outcome.verdict
