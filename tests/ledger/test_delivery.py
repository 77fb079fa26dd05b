import pytest

from tests.helpers import mail, smtp_channel

pytestmark = pytest.mark.database


def test_an_approved_mail_is_sent_once(world, mailbox):
    world.configure(smtp_channel(mailbox))
    operation = world.submit("mail", mail())
    world.settle()
    assert not mailbox.mails
    world.reaches(world.decide(operation), "sent")
    world.run_jobs(starters=True)
    assert len(mailbox.mails) == 1
    assert world.kinds(operation) == ["operation.submitted", "operation.approved", "attempt.started", "operation.sent"]
