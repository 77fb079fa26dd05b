"""What people bring to the search box: addresses, ids, a date, an approver."""

from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from uuid import UUID

import pytest
from django.apps import apps
from hypothesis import given
from hypothesis import strategies as st
from uuid_utils.compat import uuid7

from approvals import retention
from approvals.actions import people
from approvals.search import references, words
from approvals.search.cursor import Progress
from approvals.search.models import Reference
from approvals.web import queues
from approvals.web.views import inbox
from ledger.models import operations
from ledger.sql import database
from tests.helpers import mail, post
from tests.web import test_lists
from tests.web.conftest import listed, signed_in

pytestmark = pytest.mark.database

catch_up = test_lists.catch_up


def test_an_address_matches_only_itself(office, mira, catch_up):
    others = ["anna@acme.example", "jo.ann@acme.example", "ann@acme.example.org", "ann+x@acme.example"]
    for address in others:
        office.submit("mail", mail(to=[address], text="For Ann at Acme, an example."))
    hers = office.submit("mail", mail("Invoice", to=["Ann <Ann@acme.example>"]))
    mention = office.submit("crm", post(json={"note": "Write to 'ann@acme.example'."}))
    catch_up()
    for path in ("/", "/all/"):
        assert listed(mira, path, q="ann@acme.example") == [mention, hers]
        assert listed(mira, path, q="invoice <ANN@acme.example>,") == [hers]
        assert len(listed(mira, path, q="@acme.example")) == 6


def test_a_phone_number_matches_only_itself(office, mira, catch_up):
    short, long = (office.submit("crm", post(json={"to": number})) for number in ("+1555010023", "+15550100234"))
    catch_up()
    assert listed(mira, "/all/", q="+1555010023") == [short]
    assert listed(mira, "/all/", q="1555010") == [long, short]


names = st.from_regex(r"[a-c][a-c.+]{0,3}@[a-c]{1,2}(\.[a-c]{1,2}){1,2}", fullmatch=True)


@given(names, names, st.sampled_from(["{}", "<{}>", "to {}.", '"{}",', "mailto:{}?x", "({})"]))
def test_no_address_is_found_by_another(written, wanted, setting):
    indexed = words.of_text(setting.format(written))
    found = all(any(word.startswith(term) for word in indexed) for term in words.of_query(wanted))
    assert found == (written == wanted)


def test_request_ids_message_ids_and_remote_ids_are_found(office, mira, mailbox, catch_up):
    mailbox.script("DOT", "554 5.7.1 refused", "250 ok: queued as 4Xk9Qz")
    failed = office.reaches(office.approved("mail", mail("Twice")), "failed")
    sent = office.reaches(office.resolve(failed, "resend"), "sent")
    waiting = office.submit("mail", mail("Other"))
    catch_up()
    message_id = f"<{sent.request_id}@example.test>"
    assert failed.request_id != sent.request_id
    for query in (failed.request_id, sent.request_id.upper(), message_id, f"Message-ID: {message_id}", "4Xk9Qz"):
        assert listed(mira, "/all/", q=query) == listed(mira, "/done/", q=query) == [sent], query
        assert listed(mira, q=query) == listed(mira, "/all/", q=query, channel="crm") == [], query
    assert listed(mira, q=waiting.request_id) == [waiting]


def test_a_remote_id_also_finds_what_mentions_it(office, mira, receiver, catch_up):
    sent = office.reaches(office.approved("crm", post()), "sent")
    office.tamper(sent, receipt=sent.receipt | {"remote_id": "0100018f-aaaa-bbbb-000000"})
    later = office.submit("mail", mail(text="About 0100018f-aaaa-bbbb-000000"))
    catch_up()
    assert listed(mira, "/all/", q="0100018f-aaaa-bbbb-000000") == [sent, later]
    assert listed(mira, "/all/", q="<0100018f-aaaa-bbbb-000000@email.amazonses.com>") == [sent]


def test_an_id_finds_nothing_of_another_group(office, catch_up):
    secret = office.submit("refunds", post())
    catch_up()
    assert listed(signed_in(office.add_person("olli")), "/all/", q=secret.request_id) == []


def test_the_approver_filter_follows_votes_and_outlasts_a_purge(office, mira, catch_up):
    ana, ben = (office.add_person(name, groups=["finance"]) for name in ("ana", "ben"))
    hers, his, half = (
        office.submit("mail", mail("A")),
        office.submit("mail", mail("B")),
        office.submit("refunds", post()),
    )
    office.decide(office.submit("mail", mail("C")), "reject", by=ana)
    catch_up()
    for operation, approver in ((hers, ana), (his, ben), (half, ana)):
        office.decide(operation, by=approver)
    for _ in range(2):
        assert listed(mira, "/all/", approver="ana@example.test") == [half, hers]
        assert listed(signed_in(ben), approver="ana@example.test") == [half]
        assert listed(mira, "/all/", approver="ana@example.test", channel="mail", q="figures") == [hers]
        assert listed(mira, "/all/", approver="nobody@example.test") == []
        catch_up()
    retention.purge([office.reaches(his, "sent").id], "system")
    catch_up()
    assert listed(mira, "/done/", approver="ben@example.test") == [his]


def test_the_approver_filter_leaves_out_a_withdrawn_vote(office, mira, catch_up):
    ana = office.add_person("ana", groups=["finance"])
    office.decide(office.submit("refunds", post()), by=ana)
    people.change_person(office.admin.actor, ana.who, groups=[])
    catch_up()
    assert listed(mira, "/all/", approver="ana@example.test") == []


def id_made_at(moment):
    return UUID(int=int(moment.timestamp() * 1000) << 80 | uuid7().int % 2**80)


@pytest.fixture
def three_days(office, monkeypatch):
    """Two operations on each of 1, 2 and 3 March, at 01:00 and 23:00 UTC."""
    made = []
    for day in (1, 2, 3):
        for hour in (1, 23):
            then = datetime(2026, 3, day, hour, tzinfo=UTC)
            monkeypatch.setattr(operations, "uuid7", partial(id_made_at, then))
            made.append(office.submit("crm", post(json={"day": day, "hour": hour})))
            office.tamper(made[-1], created_at=then)
    return made


@pytest.mark.parametrize(("path", "query"), [("/", {}), ("/all/", {}), ("/all/", {"q": "call"})])
def test_dates_are_whole_days_in_the_readers_zone(office, mira, three_days, catch_up, monkeypatch, path, query):
    monkeypatch.setattr(queues, "SPAN_END", 1)
    catch_up()

    def places(**dates):
        return [three_days.index(operation) for operation in listed(mira, path, **query, **dates)]

    assert places(start="2026-03-02", end="2026-03-02") == [3, 2]
    assert places(start="2026-03-03") == [5, 4]
    assert places(end="2026-03-01") == [1, 0]
    assert places(end="2026-02-28") == []
    assert places(start="2026-03-02", end="2026-03-02", zone="Asia/Seoul") == [2, 1]


def test_filters_are_kept_across_pages_and_tabs(office, mira, three_days, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE", 3)
    first = mira.get("/all/", {"start": "2026-03-02", "agent": "reporter"})
    following = f"?start=2026-03-02&agent=reporter&before={three_days[3].id}"
    assert following.replace("&", "&amp;") in first.text
    assert 'href="/done/?agent=reporter&amp;start=2026-03-02"' in first.text
    assert mira.get(f"/all/{following}").context["found"].operations == [three_days[2]]


@pytest.mark.parametrize(
    ("dates", "fault"),
    [
        ({"start": "last week"}, "is not a date"),
        ({"end": "9999-12-31"}, "is not a date"),
        ({"start": "2026-03-02", "end": "2026-03-01"}, "first day is after the last"),
    ],
)
def test_a_bad_date_is_named(office, mira, dates, fault):
    office.submit("mail", mail())
    response = mira.get("/all/", dates)
    assert fault in response.text
    assert response.context["found"].operations == []


def test_the_upgrade_has_the_index_rebuilt(office, mira, monkeypatch):
    operation = office.submit("mail", mail(to=["ann@acme.example"]))
    office.run_jobs(early=True)
    database.clear_words()
    Reference.objects.all().delete()
    import_module("approvals.search.migrations.0002_references").rebuild_index(apps, None)
    monkeypatch.setattr(references, "MAX_UNREAD", 0)
    assert "catching up" in mira.get("/all/", {"q": "ann"}).text
    office.run_jobs(early=True)
    assert Progress().position
    assert listed(mira, "/all/", q="ann@acme.example") == listed(mira, "/all/", q=operation.request_id) == [operation]
