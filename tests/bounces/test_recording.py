"""What a report does to an operation, and what people and agents are told."""

import re
from datetime import UTC

import pytest

from adapters import exact
from approvals import actions, retention
from approvals.bounces import addresses
from approvals.bounces.models import BouncedAddress
from approvals.console import charts
from approvals.explanations import message_for
from approvals.inspection import flags
from approvals.permissions import Caller
from sendoff.callbacks import posting
from tests.audit.conftest import faults
from tests.bounces.reports import bounce, message_id, recipient
from tests.fakes.smtp import DROP
from tests.helpers import mail, smtp_channel
from tests.notices.conftest import later  # noqa: F401
from tests.notices.tables import notices
from tests.web.conftest import TOKEN, signed_in, url
from tests.web.test_bulk import items
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database
ANA, BO, CY = "ana@customer.test", "bo@customer.test", "cy@customer.test"


@pytest.fixture(autouse=True)
def channels(world, mailbox):
    world.configure(smtp_channel(mailbox, 'owner = "support"'), smtp_channel(mailbox, name="other"), notices(mailbox))


def sent(world, *to, state="sent"):
    return world.reaches(world.approved("mail", mail(to=list(to))), state)


@pytest.fixture
def partly(world):
    return bounce(sent(world, ANA, BO, CY), recipient(BO))


def bounce_flags(operation):
    return [flag.text for flag in flags.flags_for(operation) if flag.code == "bounced"]


def test_the_agent_reads_who_bounced_in_the_receipt(world, partly, client):
    headers = {"Authorization": f"Bearer {world.token(world.agent)}"}
    answer = client.get(f"/api/v1/operations/{partly.id}", headers=headers).json()
    assert answer["state"] == "sent"
    assert answer["receipt"]["failed"] is True
    assert answer["receipt"]["bounced"] == [{"address": BO, "status": "5.1.1", "reason": "550 No such user"}]


def test_the_agent_is_told_that_the_others_got_it(partly):
    assert message_for(partly) == (
        "Sent, but it bounced for 1 of 3 recipients. The others got it, as far as is known. "
        f"It did not reach {BO} (5.1.1). A report says: “550 No such user”. "
        "The channel's owner has been told. Do not send it again to those who got it."
    )


def test_a_callback_says_the_same(partly):
    body = exact.loads(posting.about(partly.events.get(kind="operation.troubled")).body.decode())
    assert body["data"]["message"] == message_for(partly)


def test_the_page_never_calls_it_undelivered(world, partly):
    page = signed_in(world.admin).get(url(partly)).text
    assert f"It did not reach {BO}" in page
    assert "not delivered" not in page.lower()


def test_the_page_marks_only_the_recipient_who_bounced(world, partly):
    page = signed_in(world.admin).get(url(partly)).text
    assert re.findall(r'>([^<>]+)</bdi> <span class="badge warning">bounced<', page) == [BO]


def test_the_owner_gets_a_notice(world, partly, later):  # noqa: F811
    world.add_person("joon", groups=["support"])
    assert f"The others got it, as far as is known. It did not reach {BO}" in later()["joon"].text


def test_reports_add_up_to_not_delivered(partly):
    operation = bounce(partly, recipient(CY, "5.2.2"), recipient(ANA))
    assert [each["address"] for each in operation.receipt["bounced"]] == [BO, CY, ANA]
    assert message_for(operation).startswith("Not delivered: it was sent, and bounced.")


def test_the_chart_counts_several_reports_once(world, partly):
    bounce(partly, recipient(CY))
    world.run_jobs(early=True)
    outcomes = dict(charts.charts(7, UTC)[-1].legend)
    assert (outcomes["Sent"], outcomes["Failed"]) == (0, 1)


def test_a_repeat_or_a_late_word_of_delay_changes_nothing(partly):
    assert bounce(partly, recipient(BO.upper()), recipient(BO, "4.4.1", "delayed")).seq == partly.seq


def test_a_report_must_name_a_recipient(world):
    operation = sent(world, ANA)
    assert bounce(operation, recipient(BO)).seq == operation.seq
    assert not BouncedAddress.objects.exists()


def test_a_report_must_name_the_message(world):
    operation = sent(world, ANA)
    assert bounce(operation, recipient(ANA), id=f"<{operation.id}x@example.test>").seq == operation.seq


def test_a_report_must_come_to_the_channel_that_sent(world):
    operation = sent(world, ANA)
    assert bounce(operation, recipient(ANA), route="other").seq == operation.seq


@pytest.mark.parametrize("indexed", [False, True])
def test_the_id_that_ses_put_in_its_place_counts(world, mailbox, indexed):
    theirs = "0100018c0ffee123-1a2b3c4d-0000-4000-8000-5e6f7a8b9c0d-000000"
    mailbox.script("DOT", f"250 Ok {theirs}")
    operation = sent(world, ANA)
    if indexed:
        world.run_jobs(early=True)
    assert bounce(operation, recipient(ANA), id=f"<{theirs}@email.example.test>").failed_after_sending


def test_an_international_domain_is_reported_in_ascii(world):
    operation = bounce(sent(world, "Ana@bücher.test"), recipient("ana@xn--bcher-kva.test"))
    assert operation.receipt["bounced"][0]["address"] == "Ana@bücher.test"


def test_the_remotes_words_are_masked_text(world):
    operation = bounce(sent(world, ANA), recipient(ANA, said=f"<script>x</script> {{sent}} {TOKEN}"))
    assert TOKEN not in str([operation.receipt, operation.detail])
    assert "&lt;script&gt;x&lt;/script&gt; {sent}" in signed_in(world.admin).get(url(operation)).text


def test_a_bounce_shows_that_an_unknown_send_left(world, mailbox):
    mailbox.script("DOT", DROP, None)
    operation = bounce(sent(world, ANA, BO, state="unknown"), recipient(ANA))
    world.settle()
    assert operation.failed_after_sending
    assert len(mailbox.mails) == 1


def test_a_mail_that_was_refused_cannot_bounce(world, mailbox):
    mailbox.script("DOT", "554 5.7.1 No")
    assert bounce(sent(world, ANA, state="failed"), recipient(ANA)).state == "failed"


def test_a_bounce_of_an_earlier_version_does_not_fail_the_present_one(world, mailbox):
    mailbox.script("DOT", DROP, None)
    first = sent(world, ANA, state="unknown")
    world.resolve(first, "not_delivered")
    second = world.reaches(world.decide(world.revise(first, mail(to=[BO]))), "sent")
    assert bounce(second, recipient(ANA), id=message_id(first)).seq == second.seq


def test_a_bounce_frees_nothing_to_go_again(world, mailbox):
    operation = bounce(sent(world, ANA), recipient(ANA))
    assert refused(world.resolve, operation, "resend").status == 409
    assert refused(world.submit, "mail", mail(to=[ANA])).operation.id == operation.id
    world.live_through(60, step=30)
    assert len(mailbox.mails) == 1


def test_a_purge_removes_the_addresses_and_keeps_the_warning(world, partly):
    retention.purge([partly.id], SET_UP)
    purged = bounce(partly, recipient(CY))
    assert "customer.test" not in str([vars(purged), *purged.events.values(), *BouncedAddress.objects.values()])
    assert message_for(purged).startswith("Sent, but it bounced for 1 of 3 recipients.")
    assert faults() == []
    assert bounce_flags(world.submit("mail", mail("Next", to=[BO])))


def test_the_next_reviewer_is_warned_of_only_that_address(world, partly):
    [warning] = bounce_flags(world.submit("other", mail("Next", to=[ANA], bcc=["Bo@customer.test"])))
    assert warning.startswith("A mail to Bo@customer.test bounced on ")
    assert warning.endswith(": the address does not exist (5.1.1).")


def test_a_full_mailbox_is_worded_as_such(world):
    bounce(sent(world, ANA), recipient(ANA, "5.2.2"))
    assert "the mailbox was full" in bounce_flags(world.submit("mail", mail("Next", to=[ANA])))[0]


def test_the_page_and_the_bulk_page_warn(world, partly):
    operation, client = world.submit("mail", mail("Next", to=[BO])), signed_in(world.admin)
    assert f"A mail to {BO} bounced" in client.get(url(operation)).text
    assert f"A mail to {BO} bounced" in client.get("/bulk/", {"action": "approve", "item": items(operation)}).text


def test_an_edit_that_adds_the_address_is_held_for_a_look(world, partly):
    operation = world.submit("mail", mail("Next", to=[ANA]))
    browser = Caller(world.admin.who, "browser")
    edited = world.decide(operation, by=browser, payload=mail("Next", to=[BO]), seen=actions.review_mark(operation))
    assert f"A mail to {BO} bounced" in message_for(edited)


def test_many_addresses_take_one_query(partly, django_assert_num_queries):
    with django_assert_num_queries(1):
        assert list(addresses.warnings_for([BO, *(f"{n}@customer.test" for n in range(500))])) == [BO]
