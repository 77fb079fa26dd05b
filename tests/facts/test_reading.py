import json
import sys

import pytest

from approvals import audit, retention
from approvals.actions import review_mark
from approvals.facts import readings
from approvals.facts.models import DueReading, Reading
from content import intake
from ledger.models import Upstream
from tests.facts.conftest import recipe, refund
from tests.fakes import mcp_ledger
from tests.fakes.http import Answer
from tests.helpers import http_channel, mail, smtp_channel
from tests.web.conftest import TOKEN, form_of, signed_in, url, words_of
from tests.world import SET_UP, refused

pytestmark = pytest.mark.database


def reads(server):
    return [request for request in server.requests if request.method == "GET"]


def lines_of(world, operation):
    return dict(readings.of(world.get(operation)).results[0].lines)


def decision_event(operation):
    return next(event for event in operation.events.order_by("-seq") if "said" in event.facts)


def test_the_recipe_shows_the_payment(shop, read):
    assert lines_of(shop, read) == {
        "Amount": "¥12,000",
        "Currency": "JPY",
        "Customer": "Hana Sato",
        "Email": "hana@example.test",
        "Already refunded": "¥0",
        "Status": "succeeded",
    }


def test_nothing_is_read_while_a_request_waits(shop, stripe, mira):
    mira.get(url(shop.submit("refunds", refund())))
    assert stripe.requests == []


def test_until_the_currency_is_known_none_is_guessed(shop, mira):
    words = words_of(mira.get(url(shop.submit("refunds", refund()))))
    assert "Refund 5,800 minor units (currency unknown) of pi_1" in words
    assert "has not read its own facts" in words


@pytest.mark.parametrize("rest", ["", "edit/"])
def test_the_page_and_the_editor_show_the_facts_as_sendoffs_own(read, mira, rest):
    words = words_of(mira.get(url(read, rest)))
    assert "Read by Sendoff not from the agent" in words
    assert "Customer Hana Sato" in words
    assert "Amount ¥5,800 sent as 5800" in words


def test_the_editor_says_what_the_number_of_an_amount_means(read, mira):
    assert "5800 means ¥5,800" in words_of(mira.get(url(read, "edit/")))


def test_the_button_and_the_lists_get_the_currency(read, mira):
    assert "data-default>Refund ¥5,800 of pi_1 <kbd" in mira.get(url(read)).text
    assert "Refund ¥5,800 of pi_1" in words_of(mira.get("/"))


def test_the_exact_bytes_are_those_that_leave(shop, read, mira, stripe):
    page = mira.get(url(read)).text
    shop.reaches(shop.decide(read), "sent")
    assert stripe.requests[-1].body.decode().replace("&", "&amp;") in page


def test_a_guest_has_no_customer(shop, stripe):
    stripe.customer = None
    operation = shop.submit("refunds", refund())
    shop.run_jobs(early=True)
    assert lines_of(shop, operation)["Customer"] == "Not given"


def test_a_failed_read_says_so_and_stops_nothing(shop, mira):
    operation = shop.submit("refunds", refund(payment="pi_9"))
    shop.run_jobs(early=True)
    words = words_of(mira.get(url(operation)))
    assert "Sendoff could not read this." in words
    assert "No such payment_intent" in words
    assert mira.post(url(operation), form_of(mira, operation) | {"action": "approve"}).status_code == 302


def test_passing_trouble_is_tried_again_a_few_times_and_opens_no_breaker(shop, stripe):
    stripe.script("/payment_intents/pi_1", 503)
    shop.submit("refunds", refund())
    for _ in range(6):
        for row in DueReading.objects.all():
            shop.tamper(row, due_at=row.operation.created_at)
        shop.run_jobs(early=True)
    assert len(reads(stripe)) == 4
    assert not Upstream.objects.exclude(open_until=None).exists()


def test_a_person_can_have_them_read_again(shop, read, mira, stripe):
    stripe.payments["pi_1"] -= 700
    mira.post(url(read), {"action": "read_facts"})
    shop.run_jobs(early=True)
    assert lines_of(shop, read)["Already refunded"] == "¥700"


def test_a_later_failure_keeps_the_currency(shop, read, mira, stripe):
    stripe.script("/payment_intents/pi_1", 403)
    mira.post(url(read), {"action": "read_facts"})
    shop.run_jobs(early=True)
    assert "data-default>Refund ¥5,800" in mira.get(url(read)).text


def test_one_refund_renews_the_facts_of_the_next_and_voids_its_open_page(shop, read, mira):
    second = shop.submit("refunds", refund(100))
    shop.run_jobs(early=True)
    form = form_of(mira, second)
    shop.reaches(shop.decide(read), "sent")
    shop.run_jobs(early=True)
    response = mira.post(url(second), form | {"action": "approve"})
    assert "Sendoff has read facts that you have not seen" in words_of(response)
    assert "Already refunded ¥5,800" in words_of(response)
    assert lines_of(shop, read)["Already refunded"] == "¥0"


def test_facts_that_arrive_after_the_page_opened_must_be_seen_first(shop):
    operation = shop.submit("refunds", refund())
    seen = review_mark(shop.get(operation))
    shop.run_jobs(early=True)
    assert refused(shop.decide, operation, seen=seen).code == "stale"


@pytest.mark.parametrize("action", ["approve", "reject"])
def test_a_decision_names_the_reading_that_was_shown_not_the_latest(shop, read, mira, action):
    form = form_of(mira, read)
    mira.post(url(read), {"action": "read_facts"})
    shop.run_jobs(early=True)
    mira.post(url(read), form | {"action": action})
    assert Reading.objects.count() == 2
    assert decision_event(read).facts["reading"] == 1


def test_an_edit_of_the_amount_keeps_the_facts_and_the_currency(shop, read):
    edited = shop.decide(read, payload=refund(100), seen=review_mark(read))
    shop.run_jobs(early=True)
    assert edited.state == "approved"
    assert shop.get(read).summary == "Refund ¥100 of pi_1"
    assert decision_event(read).facts["reading"] == 1


@pytest.mark.parametrize("edit", [{}, {"payload": refund(100)}])
@pytest.mark.parametrize("facts", ["other", "none"])
def test_a_page_keeps_the_facts_of_its_decision_when_the_channels_facts_change(shop, read, mira, stripe, edit, facts):
    shop.reaches(shop.decide(read, seen=review_mark(read), **edit), "sent")
    shop.run_jobs(early=True)
    changed = recipe(stripe).replace('Status = "{status}"', "")
    if facts == "none":
        changed = http_channel(stripe, name="refunds")
    shop.configure(changed)
    words = words_of(mira.get(url(read)))
    assert "Status succeeded" in words
    assert "currency unknown" not in words


def test_an_edit_of_the_payment_is_not_approved_beside_the_old_ones_facts(shop, read):
    edited = shop.decide(read, payload=refund(100, "pi_2"))
    assert edited.state == "pending"
    assert readings.of(shop.get(read)) is None
    shop.run_jobs(early=True)
    assert lines_of(shop, read)["Amount"] == "¥900"


def test_proposals_about_one_payment_share_a_request(shop, stripe):
    for amount in (1, 2, 3):
        shop.submit("refunds", refund(amount))
    shop.run_jobs(early=True)
    assert (Reading.objects.count(), len(reads(stripe))) == (3, 1)


def test_many_are_loaded_with_one_query(shop, django_assert_num_queries):
    operations = [shop.submit("refunds", refund(amount)) for amount in (1, 2, 3)]
    shop.run_jobs(early=True)
    with django_assert_num_queries(1):
        readings.load(operations)
        assert [readings.of(operation).currency for operation in operations] == ["JPY"] * 3


def test_a_channel_without_facts_costs_no_query(shop, django_assert_num_queries):
    operation = shop.submit("mail", mail())
    with django_assert_num_queries(0):
        readings.load([operation])
        assert readings.of(operation) is None


def test_facts_that_are_configured_later_reach_what_already_waits(world, stripe):
    world.configure(recipe(stripe).replace("form.payment_intent", "form.charge"))
    operation = world.submit("refunds", refund())
    world.run_jobs(early=True)
    world.configure(recipe(stripe))
    world.run_jobs(starters=True)
    assert lines_of(world, operation)["Amount"] == "¥12,000"


def test_a_purge_takes_the_facts_and_leaves_the_trail_intact(shop, read):
    shop.decide(read, "reject")
    retention.purge([read.id], SET_UP)
    assert Reading.objects.get().text == ""
    assert list(audit.verify()) == []


def test_an_altered_reading_is_found(shop, read):
    assert list(audit.verify()) == []
    reading = Reading.objects.get()
    shop.tamper(reading, text=reading.text.replace("¥0", "¥1"))
    assert [fault.detail for fault in audit.verify()] == ["reading 1 of its facts was altered"]


ORDER = '[channels.tools.facts.order]\nchannel = "crm"\npath = "/orders/{arguments.id}"\nshow = { Note = "{note}" }\n'
TOOLS = '[channels.tools]\nadapter = "agent"\n'


def about_order(world, receiver, id, facts=ORDER):
    world.configure(http_channel(receiver), TOOLS, facts)
    operation = world.submit("tools", {"tool": "cancel", "arguments": {"id": id}})
    world.run_jobs(early=True)
    return readings.of(world.get(operation)).results[0]


@pytest.mark.parametrize("id", ["..", "7/../../keys", "7%2Fkeys", "7?all=1", "7;x", "7:cancel", "．．", "", ["7"]])
def test_the_agent_cannot_lead_a_read_elsewhere(world, receiver, id):
    assert "The proposal" in about_order(world, receiver, id).failure
    assert receiver.requests == []


def test_a_value_in_the_query_stays_one_value(world, receiver):
    about_order(world, receiver, "7&all=1#", ORDER.replace('/{arguments.id}"', '"\nquery = { id = "{arguments.id}" }'))
    assert [(each.path, each.query) for each in receiver.requests] == [("/v1/orders", {"id": "7&all=1#"})]


def test_a_redirect_is_not_followed(world, receiver):
    receiver.script("/orders/7", Answer(302, None, {"Location": f"{receiver.url}/v1/keys"}))
    assert about_order(world, receiver, 7).failure
    assert len(receiver.requests) == 1


def test_an_answer_without_the_fields_is_a_failure(world, receiver):
    receiver.script("/orders/7", Answer(200, {"login": "required"}))
    assert "none of the fields" in about_order(world, receiver, 7).failure


def test_a_secret_in_an_answer_is_never_stored(world, receiver):
    receiver.script("/orders/7", Answer(200, {"note": f"Use {TOKEN}"}))
    assert about_order(world, receiver, 7).lines[0][1].startswith("Use [")
    assert TOKEN not in Reading.objects.get().text


def test_a_remotes_words_stay_text(world, receiver):
    receiver.script("/orders/7", Answer(200, {"note": "<b>bold</b>"}))
    about_order(world, receiver, 7)
    assert "&lt;b&gt;bold" in signed_in(world.admin).get(url(Reading.objects.get().operation)).text


@pytest.mark.slow
def test_facts_can_come_from_a_tool(world, mailbox):
    command = json.dumps([sys.executable, "-I", "-S", mcp_ledger.__file__])
    books = f'[channels.books]\nadapter = "mcp"\ncommand = {command}\nreads = ["record"]\n'
    facts = 'channel = "books"\ntool = "record"\narguments = { text = "About {to.0}" }\nshow = { Said = "{text}" }'
    world.configure(books, smtp_channel(mailbox, "[channels.mail.facts.books]", facts))
    operation = world.submit("mail", mail())
    world.run_jobs(early=True)
    assert lines_of(world, operation) == {"Said": "Recorded"}
    assert "About hana@example.test" in (world.home / "calls.log").read_text()


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ('channel = "crm"', "", "'tools' is not one"),
        ('"/orders/', '"//example.test/', "no scheme or host"),
        ('"/orders/', '"', "must start with /"),
        ('path = "/orders/{arguments.id}"', 'tool = "get"', "through an mcp channel"),
        ("show =", 'amounts = ["total"]\nshow =', "is required with amounts"),
        ("show =", 'currency = "dollars"\nshow =', "ISO 4217"),
        ("[channels", 'amounts = ["a"]\namount_unit = "minor"\n[channels', "tools.currency: is required"),
    ],
)
def test_a_mistaken_read_is_refused_at_the_start(world, receiver, old, new, fault):
    with pytest.raises(intake.Invalid, match=fault):
        world.configure(http_channel(receiver), TOOLS, ORDER.replace(old, new))
