from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import mailer
from approvals.notices import jobs


@pytest.fixture
def later(world, mailbox, monkeypatch):
    """Runs the notice jobs as they would run so many seconds from now. Returns the new mail, by recipient's name."""

    def run(seconds=0):
        moment, seen = timezone.now() + timedelta(seconds=seconds), len(mailbox.mails)
        with monkeypatch.context() as patch:
            patch.setattr(timezone, "now", lambda: moment)
            if mailer.is_configured():
                jobs.mail_digests()
            jobs.log_trouble()
        new = {mail.recipients[0].partition("@")[0]: mail for mail in mailbox.mails[seen:]}
        assert len(new) == len(mailbox.mails) - seen, "someone got two mails at once"
        return new

    return run
