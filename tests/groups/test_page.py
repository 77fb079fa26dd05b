"""Finding groups, and their page."""

import base64
import random
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from adapters import exact
from approvals import retention
from approvals.groups import comparison
from approvals.groups.comparison import Comparison
from approvals.groups.models import Member
from approvals.web.views import group
from ledger.models import Version
from tests.facts.conftest import recipe, refund
from tests.fakes.stripe import Stripe
from tests.groups import campaigns
from tests.groups.campaigns import PLANTED, renewals
from tests.groups.conftest import Page, path_of, propose, words
from tests.groups.test_table import rebuilt
from tests.helpers import mail, smtp_channel
from tests.web.conftest import TOKEN, listed, signed_in


def states(world, operations):
    return [world.get(operation).state for operation in operations]


def groups_in(client):
    return [entry.size for entry in client.get("/").context["groups"]]


# Finding


@pytest.mark.database
def test_alike_operations_are_one_entry_in_the_inbox(office, mira):
    lone = office.submit("mail", mail("Lunch", text="Shall we meet at noon by the station, as we did last week?"))
    propose(office, renewals(12))
    propose(office, campaigns.refunds(6), "payments")
    assert groups_in(mira) == [6, 12]
    assert listed(mira) == [lone]
    assert len(listed(mira, q="renews")) == 12
    assert [entry.size for entry in mira.get("/?channel=mail").context["groups"]] == [12]


def test_four_are_no_group_nor_are_those_of_two_agents(office, mira):
    propose(office, renewals(4))
    propose(office, renewals(4, seed=1), by=office.add_agent("other"))
    assert groups_in(mira) == []


def test_two_mailings_in_one_layout_are_two_groups(office, mira):
    layout = '<table style="' + "margin:0;padding:0;border:0;" * 50 + '"><tr><td class="main">{}</td></tr></table>'
    texts = ["Your parcel has left our warehouse and arrives tomorrow", "Please pay the overdue invoice by next week"]
    propose(
        office,
        [{"to": f"a{n}@example.test", "subject": "News", "html": layout.format(texts[n % 2])} for n in range(12)],
    )
    assert groups_in(mira) == [6, 6]


def test_a_short_message_with_a_long_addition_stays_in_its_group(office, mira):
    texts = [f"Hi {who['first']}, your code is {n}." for n, who in enumerate(campaigns.customers(8))]
    texts[6] += f" {PLANTED} Just ask us."
    operations = propose(office, [mail("Code", to=f"a{n}@example.test", text=text) for n, text in enumerate(texts)])
    assert PLANTED in Page.of(mira, operations[0]).section("unlike")


def test_questions_are_never_grouped(office, mira):
    office.configure('[channels.ask]\nadapter = "question"')
    propose(office, [{"text": f"Shall I refund order {n} in full?", "choices": ["Yes", "No"]} for n in range(6)], "ask")
    assert groups_in(mira) == []


def test_submitting_does_not_touch_groups(office):
    office.submit("mail", mail())
    assert not Member.objects.exists()


@pytest.mark.database
def test_nothing_is_kept_once_the_review_is_over(office):
    operations = propose(office, renewals(5))
    for operation in operations:
        office.decide(operation, "reject")
    retention.purge([operation.id for operation in operations], "operator:tests")
    assert not Member.objects.exclude(outline="").exists()
    office.run_jobs(early=True)
    assert not Member.objects.exists()


# What is shown


@pytest.mark.parametrize("form", ["text", "html", "markdown"])
def test_a_planted_sentence_comes_first_and_is_not_approved(office, mira, form):
    operations = propose(office, renewals(40, form, planted_in=32))
    page = Page.of(mira, operations[0])
    assert PLANTED in page.section("unlike")
    assert page.unticked(operations) == [31]
    assert page.press()["Location"] == "/"
    assert states(office, operations) == ["approved"] * 31 + ["pending"] + ["approved"] * 8


def file(name, content):
    return {"filename": name, "content_base64": base64.b64encode(content).decode()}


@pytest.mark.parametrize(
    ("difference", "said"),
    [
        ({"bcc": ["spy@example.test"]}, "spy@example.test"),
        ({"to": ["a@shop1.example", "b@shop1.example"]}, "b@shop1.example"),
        ({"attachments": [file("terms.bin", b"\0\1")]}, "terms.bin"),
        ({"reply_to": ["other@elsewhere.example"]}, "other@elsewhere.example"),
        ({"to": ["hana@examp1e.test"]}, "looks like example.test"),
        ({"html": "<p>Something else</p>"}, "Something else"),
    ],
)
def test_whatever_one_has_and_the_others_lack_comes_first(office, mira, difference, said):
    payloads = renewals(12)
    payloads[7] |= difference
    operations = propose(office, payloads)
    page = Page.of(mira, operations[0])
    assert said in page.section("unlike")
    assert page.unticked(operations) == [7]


def test_warnings_comments_and_times_reach_the_row(office, mira):
    payloads = renewals(12)
    operations = propose(office, payloads[:10])
    operations += propose(office, payloads[10:11], warnings=["The price list was stale."])
    operations += propose(office, payloads[11:], send_at=(timezone.now() + timedelta(hours=5)).isoformat())
    office.decide(operations[2], "edit", payload=payloads[2] | {"subject": "Hurry"}, comment="Is this right?")
    page = Page.of(mira, operations[0])
    assert "The price list was stale." in page.row(operations[10])
    assert "Send at" in page.row(operations[11])
    assert "Is this right?" in page.row(operations[2])
    assert "Changed since version 1" in page.row(operations[2])
    assert page.unticked(operations) == [2, 10, 11]


def test_text_stays_text_and_secrets_stay_masked(office, mira):
    everyone = list(campaigns.customers(8))
    everyone[1]["name"], everyone[2]["name"], everyone[3]["name"] = "<script>x</script>", TOKEN, "Ann\u202e"
    page = Page.of(mira, propose(office, map(campaigns.renewal, everyone))[0])
    assert "<script>x" not in page.text
    assert TOKEN not in page.text
    assert "\u202e" not in page.text


def test_none_is_ticked_if_each_has_a_file_that_a_table_cannot_show(office, mira):
    payloads = [each | {"attachments": [file("a.bin", bytes([0, n]))]} for n, each in enumerate(renewals(5))]
    operations = propose(office, payloads)
    page = Page.of(mira, operations[0])
    assert not page.ticked
    assert mira.get(re.search(r'href="([^"]+)">Open<', page.row(operations[3]))[1]).content == bytes([0, 3])


def varied(chance, who):
    """A submission, and texts that the parts of its row must hold exactly."""
    payload = campaigns.renewal(who, who["form"], PLANTED * (chance.random() < 0.1))
    texts = [
        payload["subject"],
        who["address"],
        *(payload[name] for name in ("text", "html", "markdown") if name in payload),
    ]
    body = {"channel": "mail", "payload": payload}
    if who["form"] == "json":
        lines = [{"sku": f"A{chance.randrange(9)}", "note": who["name"]} for _ in range(chance.choice([1, 1, 2]))]
        data = {"order": chance.randrange(99), "gift": chance.choice([True, None]), "lines": lines}
        body = {"channel": "crm", "payload": {"path": f"/orders/{who['account']}", "json": data}}
        texts = [str(data["order"]), exact.dumps(data["gift"]).decode(), *(x for line in lines for x in line.values())]
    elif chance.random() < who["share"]:
        texts.append(f"account,price\n{who['account']},{who['price']}\n")
        payload["attachments"] = [{"filename": "plan.csv", "content": texts[-1]}]
    if chance.random() < who["share"]:
        at = timezone.now().replace(microsecond=0) + timedelta(hours=chance.randint(1, 9))
        body["send_at"] = at.isoformat()
        texts.append(body["send_at"])
    return body, texts


@pytest.mark.parametrize("share", [0.1, 0.5, 1])
@pytest.mark.parametrize("form", ["text", "html", "markdown", "json"])
def test_the_page_has_all_of_each_operation(office, mira, form, share):
    chance = random.Random(f"{form} {share}")
    cases = [varied(chance, who | {"form": form, "share": share}) for who in campaigns.customers(14, seed=len(form))]
    operations = [office.submit(**body) for body, _ in cases]
    office.run_jobs(early=True)
    member = Member.objects.get(pk=operations[0].id)
    table = Comparison(office.admin, member.group_id, comparison.ids_in(member.group_id)).table
    page = Page.of(mira, operations[0])
    for index, (operation, (_, texts)) in enumerate(zip(operations, cases, strict=True)):
        parts, row = rebuilt(table, index), table.rows[index]
        assert set(texts) <= set(parts.values())
        assert "127.0.0.1" in parts["about Destination"]
        own = [column.values.get(index, "") for column in table.columns if column.part.kind != "time"]
        own += [change.added for shared, change in row.changes if shared.part.kind != "time"]
        own += [part.text for part in row.extra if part.kind != "time"] + [value for *_, value in row.variants]
        assert [text for text in own if " ".join(text.split()) not in words(page.row(operation))] == []


def test_another_destination_is_shown_and_not_ticked(office, mira, mailbox):
    payloads = renewals(8)
    operations = propose(office, payloads[:1])
    office.configure(smtp_channel(mailbox).replace("reports@", "news@"))
    operations += propose(office, payloads[1:])
    page = Page.of(mira, operations[0])
    assert "reports@example.test" in page.row(operations[0])
    assert page.unticked(operations) == [0]


def test_an_outline_that_was_tampered_with_is_not_shown(office, mira):
    operations = propose(office, renewals(8, planted_in=3))
    Member.objects.filter(pk=operations[2].id).update(outline=Member.objects.get(pk=operations[0].id).outline)
    assert PLANTED in Page.of(mira, operations[0]).section("unlike")


def test_amounts_are_summed_by_currency_and_an_odd_one_stands_out(office, mira):
    payloads = campaigns.refunds(12)
    for payload in payloads:
        payload["json"]["amount"] = 1050
    payloads[3]["json"] |= {"amount": 5800, "currency": "jpy"}
    payloads[8]["json"]["amount"] = 99_900
    operations = propose(office, payloads, "payments")
    page = Page.of(mira, operations[0])
    assert "the sum of all 12 ¥5,800 $1,104.00" in page.section("sums")
    assert page.unticked(operations) == [3, 8]


@pytest.mark.database
def test_a_refunds_row_has_its_facts(office, mira):
    with Stripe({f"pi_{n}": 9000 + n for n in range(8)}, "jpy") as stripe:
        stripe.payments["pi_5"] -= 4000
        office.configure(recipe(stripe))
        operations = propose(office, [refund(500 + n, f"pi_{n}") for n in range(9)], "refunds")
    page = Page.of(mira, operations[0])
    assert "¥502 ¥9,002" in words(page.row(operations[2]))
    assert "Hana Sato" in page.section("shared")
    assert "¥4,000" in page.row(operations[5])
    assert "could not read" in page.row(operations[8])
    assert page.unticked(operations) == [5, 8]
    page.press()
    assert operations[2].events.get(kind="operation.approved").facts["reading"] == 1


def test_the_runs_other_operations_are_in_view_if_the_reader_may_see_them(office):
    operations = [office.submit("mail", payload, run=f"case-{n}") for n, payload in enumerate(renewals(5))]
    office.submit("crm", {"path": "/notes"}, run="case-1", title="Note the renewal")
    office.submit("refunds", {"path": "/refunds"}, run="case-2", title="Refund for finance")
    office.run_jobs(early=True)
    page = Page.of(signed_in(office.add_person("olli")), operations[0])
    assert "“Note the renewal” on crm (pending)" in page.row(operations[1])
    assert "Refund for finance" not in page.text


@pytest.mark.parametrize("rejected", [[4], [0, 1, 2, 4]])
def test_a_mail_whose_refund_was_rejected_stands_out(office, mira, rejected):
    operations = [office.submit("mail", payload, run=f"case-{n}") for n, payload in enumerate(renewals(6))]
    refunds = [office.submit("payments", each, run=f"case-{n}") for n, each in enumerate(campaigns.refunds(6))]
    for number in rejected:
        office.decide(refunds[number], "reject")
    office.run_jobs(early=True)
    assert Page.of(mira, operations[0]).unticked(operations) == rejected


def test_a_second_outside_recipient_is_not_called_no_outside_recipient(office, mira):
    payloads = renewals(8)
    payloads[2]["bcc"] = ["copy@elsewhere.example"]
    operations = propose(office, payloads)
    assert "Not true of this one" not in Page.of(mira, operations[0]).row(operations[2])


def test_one_that_was_changed_twice_is_not_called_unchanged(office, mira):
    payloads = renewals(8)
    operations = propose(office, payloads)
    for operation, payload in zip(operations, payloads, strict=True):
        office.revise(operation, payload | {"text": payload["text"].replace("Friday", "Saturday")})
    office.revise(office.get(operations[2]), payloads[2] | {"text": payloads[2]["text"].replace("Friday", "Sunday")})
    office.run_jobs(early=True)
    assert "Not true of this one" not in Page.of(mira, operations[0]).row(operations[2])


def test_each_group_of_one_inbox_starts_ticked(office, mira):
    propose(office, renewals(5))
    propose(office, campaigns.refunds(5), "payments")
    links = re.findall(r'href="(/groups/[^"]+)"', mira.get("/").text)
    assert [len(Page(mira, mira.get(link)).ticked) for link in links] == [5, 5]


def test_what_is_possibly_sent_is_marked_in_the_inbox_and_not_ticked(office, mira):
    operations = propose(office, renewals(6))
    for operation in operations:
        office.tamper(operation, restored_at=timezone.now())
    assert "6 possibly sent" in mira.get("/").text
    assert not Page.of(mira, operations[0]).ticked


def test_a_reader_outside_the_audience_sees_no_group(office):
    operations = propose(office, campaigns.refunds(6), "refunds")
    olli = signed_in(office.add_person("olli"))
    assert groups_in(olli) == []
    assert "Nothing waits here" in Page.of(olli, operations[0]).text


def test_what_is_not_prepared_in_time_is_neither_shown_nor_offered(office, mira, monkeypatch):
    operations = propose(office, renewals(8))
    Member.objects.filter(pk=operations[7].id).update(outline="")
    monkeypatch.setattr(group, "MAX_SECONDS", -1)
    page = Page.of(mira, operations[0])
    assert "1 more is still being prepared" in page.text
    assert len(page.boxes) == 7


def test_a_long_group_is_shown_a_page_at_a_time(office, mira, monkeypatch):
    monkeypatch.setattr(comparison, "PAGE", 5)
    operations = propose(office, renewals(8))
    first = Page.of(mira, operations[0])
    second = Page(mira, mira.get(first.response.context["next"]))
    assert sorted([*first.boxes, *second.boxes]) == [str(operation.id) for operation in operations]


# Deciding


def test_only_the_versions_and_warnings_shown_are_approved(office, mira):
    payloads = renewals(8)
    operations = propose(office, payloads)
    page = Page.of(mira, operations[0])
    office.revise(operations[1], payloads[1] | {"bcc": ["new@example.test"]})
    office.decide(operations[2], "request_changes", by=office.add_person("olli"), comment="Wrong plan")
    late = propose(office, renewals(1, seed=5))
    response = page.press(comment="All fine")
    assert states(office, operations[:4] + late) == ["approved", "pending", "changes_requested", "approved", "pending"]
    assert response.status_code == 409
    assert all(each in response.text for each in ("new@example.test", "All fine", "asked for changes"))
    assert not Page(mira, response).ticked


def test_a_form_that_arrives_twice_counts_once(office, mira):
    page = Page.of(mira, propose(office, renewals(5))[0])
    assert [page.press().status_code for _ in range(2)] == [302, 302]


@pytest.mark.database
def test_what_stood_out_still_does_when_the_rest_have_gone(office, mira):
    payloads = [campaigns.renewal(who, planted=PLANTED * (n < 5)) for n, who in enumerate(campaigns.customers(110))]
    operations = propose(office, payloads)
    Page.of(mira, operations[0]).press()
    office.run_jobs(early=True)
    page = Page.of(mira, operations[0])
    assert len(page.boxes) == 5
    assert not page.ticked


def test_a_page_that_is_loaded_again_ticks_nothing_by_itself(office, mira):
    first = Page.of(mira, propose(office, renewals(5))[0])
    assert not Page(mira, mira.get(first.response.context["here"])).ticked


@pytest.mark.database
def test_each_of_a_quorum_gets_the_group_until_they_have_voted(office):
    operations = propose(office, campaigns.refunds(6), "refunds")
    ana, ben = (signed_in(office.add_person(name, groups=["finance"])) for name in ("ana", "ben"))
    Page.of(ana, operations[0]).press()
    assert (groups_in(ana), groups_in(ben)) == ([], [6])
    assert not Page.of(ana, operations[0]).boxes
    Page.of(ben, operations[0]).press()
    assert states(office, operations) == ["approved"] * 6


def test_one_is_rejected_by_itself_and_the_rest_are_sent_back(office, mira):
    operations = propose(office, renewals(6, planted_in=1))
    page = Page.of(mira, operations[0])
    page.press(reject=page.boxes[str(operations[0].id)].removeprefix("item:"))
    assert page.press("request_changes").status_code == 422
    page.press("request_changes", comment="Too formal")
    assert states(office, operations) == ["rejected"] + ["changes_requested"] * 5


# Correcting


def payload_of(world, operation):
    return exact.loads(world.get(operation).current.payload)


@pytest.mark.parametrize("form", ["text", "html", "markdown"])
def test_a_correction_makes_a_new_version_of_each_and_sends_nothing(office, mira, form):
    payloads = renewals(8, form, planted_in=2)
    operations = propose(office, payloads)
    Page.of(mira, operations[0]).press("correct", old="Monday to Friday", new="Tuesday & Thursday")
    for operation, payload in zip(operations, payloads, strict=True):
        spelled = "Tuesday &amp; Thursday" if form == "html" else "Tuesday & Thursday"
        assert payload_of(office, operation)[form] == payload[form].replace("Monday to Friday", spelled)
    assert states(office, operations) == ["pending"] * 8
    page = Page.of(mira, operations[0])
    assert "Changed since version 1, last by mira@example.test" in page.section("common")
    assert page.unticked(operations) == [1]


def test_a_correction_leaves_names_markup_and_secrets_alone(office, mira):
    everyone = list(campaigns.customers(8))
    everyone[2]["name"], everyone[3]["name"] = "Ann table", TOKEN
    payloads = [campaigns.renewal(who, "html") for who in everyone]
    for payload in payloads:
        payload.update({name: payload[name].replace("billing team", "table team") for name in ("text", "html")})
    operations = propose(office, payloads)
    Page.of(mira, operations[0]).press("correct", old="table", new="billing")
    corrected = [payload_of(office, operation)["html"] for operation in operations]
    assert corrected == [campaigns.renewal(who, "html")["html"] for who in everyone]


def test_a_shared_field_of_a_request_is_corrected(office, mira):
    payloads = campaigns.refunds(5)
    for payload in payloads:
        payload["json"]["note"] = "Sorry for the dealy"
    operations = propose(office, payloads, "payments")
    Page.of(mira, operations[0]).press("correct", old="dealy", new="delay")
    assert payload_of(office, operations[4])["json"] == payloads[4]["json"] | {"note": "Sorry for the delay"}


@pytest.mark.database
def test_a_correction_that_arrives_twice_is_made_once(office, mira):
    operations = propose(office, renewals(5))
    page = Page.of(mira, operations[0])
    assert [page.press("correct", old="team", new="team (EU)").status_code for _ in range(2)] == [302, 302]
    assert Version.objects.count() == 10


@pytest.mark.parametrize(
    ("action", "old", "said"),
    [
        ("correct", "Saturday", "not in the text that they share"),
        ("correct", "", "Give the words"),
        ("correct", "Kind regards", "only one of its text and its HTML"),
        ("approve", "Monday", "did not apply it"),
    ],
)
def test_a_correction_that_cannot_be_made_says_why_and_is_kept(office, mira, action, old, said):
    payloads = [each | {"html": each["html"].replace("Kind", "<b>Kind</b>")} for each in renewals(5, "html")]
    operations = propose(office, payloads)
    response = Page.of(mira, operations[0]).press(action, old=old, new="Best wishes")
    assert said in response.text
    assert "Best wishes</textarea>" in response.text
    assert [(now.state, now.version) for now in map(office.get, operations)] == [("pending", 1)] * 5


def test_an_operations_page_leads_to_its_group(office, mira):
    operations = propose(office, renewals(5))
    assert path_of(operations[0]) in mira.get(f"/operations/{operations[3].id}/").text
