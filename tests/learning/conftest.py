import pytest

from tests.helpers import http_channel, mail, smtp_channel


@pytest.fixture
def channels(world, mailbox, receiver):
    tables = [smtp_channel(mailbox), http_channel(receiver)]
    world.configure(*tables)
    return tables


@pytest.fixture
def history(world, channels):
    """One operation for each outcome, oldest first, and two that no person has decided."""
    approved, edited, sent_back, rejected = (world.submit("mail", mail(subject, text="Pay now.")) for subject in "abcd")
    world.decide(approved)
    world.decide(edited, payload=mail("b", text="Pay soon."), comment="Too blunt.")
    world.decide(sent_back, "request_changes", comment="Add the date.")
    world.decide(world.revise(sent_back, mail("c", text="Pay by Friday.")))
    world.decide(rejected, "reject", comment="Wrong customer.")
    world.submit("mail", mail("pending"))
    world.overdue(world.submit("mail", mail("expired")), "expires_at")
    world.settle()
    return {"approved": approved, "edited": edited, "sent_back": sent_back, "rejected": rejected}
