import pytest

from approvals.actions import invitations
from approvals.models import Person
from tests.notices.tables import notices
from tests.world import SET_UP

pytestmark = pytest.mark.database

ADDRESSES = ["joon@example.test", "hana@example.test", "doyun@example.test"]


@pytest.fixture
def invited(office, mailbox):
    office.configure(notices(mailbox))
    for address in ADDRESSES:
        invitations.invite(SET_UP, address)
    return Person.objects.get(email=ADDRESSES[0])


@pytest.mark.parametrize(
    ("reply", "badge"),
    [("550 5.1.1 <b>No such user", "Invitation refused"), ("450 4.2.0 <b>Greylisted", "Invitation not mailed yet")],
)
def test_a_refused_one_shows_and_holds_up_no_other(invited, office, mailbox, admin, reply, badge):
    mailbox.script("RCPT", reply, None)
    office.run_jobs()

    assert [mail.recipients for mail in mailbox.mails] == [[address] for address in ADDRESSES[1:]]
    for path in ("/console/people/", f"/console/people/{invited.pk}/"):
        page = admin.get(path).text
        assert page.count(badge) == 1
        assert reply.replace("<b>", "&lt;b&gt;") in page


def test_a_refused_sender_shows_the_servers_words(invited, office, mailbox, admin):
    mailbox.script("MAIL", "550 5.7.60 Not allowed to send as this sender")
    office.run_jobs()
    assert admin.get("/console/people/").text.count("Not allowed to send as this sender") == 3


def test_the_mark_goes_once_it_is_mailed(invited, office, mailbox, admin):
    mailbox.script("RCPT", "450 4.2.0 Greylisted", None)
    office.run_jobs()
    office.run_jobs(early=True)
    assert len(mailbox.mails) == 3
    assert "Greylisted" not in admin.get("/console/people/").text
