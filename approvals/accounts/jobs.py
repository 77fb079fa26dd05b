import logging
from datetime import timedelta

from django.contrib.sessions.models import Session
from django.db.models import F
from django.utils import timezone

from adapters.outcome import Verdict
from approvals import mailer
from approvals.accounts.config import signin_config
from approvals.accounts.models import CacheEntry, PostedForm
from approvals.actions import login_links
from approvals.models import LoginLink
from content import masking
from ledger import jobs

logger = logging.getLogger(__name__)

TRY_AGAIN = 120.0
TURN = timedelta(seconds=10)


@jobs.job("signin.tidy", at_start=True)
def tidy(key: str = "") -> float:
    now = timezone.now()
    Session.objects.filter(expire_date__lt=now).delete()
    LoginLink.objects.filter(expires_at__lt=now).delete()
    PostedForm.objects.filter(expires_at__lt=now).delete()
    CacheEntry.objects.filter(expires__lt=now).delete()
    return 3600


@jobs.job(login_links.MAIL_JOB, at_start=True, when=mailer.is_configured)
def mail_links(key: str = "") -> float | None:
    """Mail invitations and password resets. What cannot be sent is tried again until its link expires."""
    unsent = LoginLink.objects.filter(to_mail=True, expires_at__gt=timezone.now())
    started = timezone.now()
    for link in unsent.select_related("person").order_by(F("mail_tried_at").asc(nulls_first=True), "id"):
        if timezone.now() - started > TURN:  # a slow mail server must not hold up other jobs
            break
        _mail(link)
    if unsent.filter(mail_tried_at=None).exists():
        return 1
    return TRY_AGAIN if unsent.exists() else None


def _mail(link: LoginLink) -> None:
    assert link.person
    secret = link.new_secret()
    row = LoginLink.objects.filter(pk=link.pk)
    if not row.update(digest=link.digest, mail_tried_at=timezone.now()):
        return  # withdrawn meanwhile
    context = {"link": link, "url": login_links.url_of(secret), "passwords": signin_config().passwords}
    outcome = mailer.send(link.person, f"accounts/mail/{link.purpose}.txt", context)
    detail = ""
    if outcome.verdict != Verdict.DONE:
        detail = masking.excerpt(outcome.detail.replace(secret, "…"), 500)  # a spam filter may quote the link
        logger.warning("The %s mail to %s may not have been sent. %s", link.purpose, link.person, detail)
    # A mail whose reply was lost has most likely arrived, and another try would void the link in it.
    try_again = outcome.verdict.retryable or outcome.verdict == Verdict.DENIED
    row.update(to_mail=try_again, mail_verdict=outcome.verdict.value, mail_detail=detail)
