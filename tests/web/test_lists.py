from datetime import timedelta

import pytest

from approvals import retention
from approvals.groups import finding
from approvals.search.cursor import CONSUMER, Progress
from approvals.web import queues
from approvals.web.views import inbox
from ledger.models import Cursor
from ledger.sql import database, rows
from tests.fakes.http import DROP
from tests.helpers import http_channel, mail, post
from tests.web.conftest import FINANCE, TOKEN, listed, signed_in, unknown

pytestmark = pytest.mark.database


@pytest.fixture(params=["from the tail", "from the index"])
def catch_up(request, office, monkeypatch):
    monkeypatch.setattr(database, "SEGMENT", 4)
    monkeypatch.setattr(queues, "MAX_SECONDS", 600)
    return (lambda: office.run_jobs(early=True)) if request.param == "from the index" else lambda: None


def test_each_tab_holds_its_states(office, mira):
    sent, doubtful = office.reaches(office.approved("mail", mail("A")), "sent"), unknown(office)
    failed = office.reaches(office.approved("mail", mail(to=["gone@example.test"])), "failed")
    pending = office.submit("crm", post())
    tabs = {"/": [pending], "/unknown/": [doubtful], "/failed/": [failed], "/done/": [sent]}
    assert {path: listed(mira, path) for path in tabs} == tabs
    assert listed(mira, "/all/") == [pending, failed, doubtful, sent]
    office.tamper(sent, needs_attention_since=sent.created_at, detail="The number is unknown.")
    assert listed(mira, "/failed/") == listed(mira, "/failed/", channel="mail") == [failed, sent]
    assert mira.get("/pulse/").json() == {"waiting": "1", "unknown": "1", "failed": "2"}


def test_waiting_holds_only_what_i_can_still_approve(office, mira, receiver):
    office.configure(http_channel(receiver, name="refunds"), FINANCE + "exclude_requester = true")
    ana, ben, _ = (office.add_person(name, groups=["finance"]) for name in ("ana", "ben", "cho"))
    hers = office.submit("refunds", post("a"), requested_by="ana@example.test")
    refund = office.submit("refunds", post("b"))
    assert (listed(mira), listed(signed_in(ana)), listed(signed_in(ben))) == ([], [refund], [refund, hers])
    office.decide(refund, by=ana)
    assert listed(signed_in(ana)) == []
    receiver.script("/v1/b", DROP)
    office.resolve(office.reaches(office.decide(refund, by=ben), "unknown"), "resend")
    assert listed(signed_in(ana)) == [refund]


def test_a_reviewer_finds_nothing_of_another_group(office, catch_up):
    secret, common = office.submit("refunds", post("shared")), office.submit("crm", post("shared"))
    catch_up()
    olli = signed_in(office.add_person("olli"))
    for query in ({}, {"q": "shared"}, {"agent": "reporter"}):
        assert listed(olli, "/all/", **query) == listed(olli, **query) == [common]
    assert listed(olli, "/all/", q=str(secret.id)) == listed(olli, "/all/", channel="refunds") == []


def test_a_channels_owner_finds_its_trouble(office, receiver, catch_up):
    office.configure(http_channel(receiver, 'owner = "ops"', name="refunds"), FINANCE.replace("2", "1"))
    receiver.script("/v1/call", 403)
    ana, owner = office.add_person("ana", groups=["finance"]), signed_in(office.add_person("oz", groups=["ops"]))
    failed = office.reaches(office.decide(office.submit("refunds", post()), by=ana), "failed")
    office.submit("refunds", post("call2"))
    catch_up()
    assert listed(owner, "/failed/") == listed(owner, "/all/", q="call") == [failed]


def test_search_finds_words_in_every_part(office, mira, catch_up):
    text = f"주문하신 상품이 발송되었습니다. Café total 1,250 東京都 {TOKEN}"
    payload = mail("Quarterly figures", to=["Doyun <dy@partner.test>"], text=text, html="<p>mar<b>gin</b></p>")
    wanted = office.submit("mail", payload, title="For the board", reason="Asked on Friday")
    office.submit("mail", mail("Something else"))
    catch_up()
    hits = [
        "quarter",
        "BOARD friday",
        "dy@partner.test",
        "doyun",
        "발송",
        "송되었",
        "품",
        "cafe",
        "1250",
        "京都",
        "margin",
    ]
    for query in [*hits, f"http://gate.test/operations/{wanted.id}/"]:
        assert listed(mira, "/all/", q=query) == listed(mira, q=query) == [wanted], query
    for query in ["board else", "배송", TOKEN, TOKEN[4:14], "\" ' * :* & \0", "%", "\\"]:
        assert listed(mira, "/all/", q=query) == listed(mira, q=query) == [], query
    assert listed(mira, "/done/", q="board") == listed(mira, "/all/", q="board", channel="crm") == []


def test_search_follows_a_revision_before_and_after_it_is_indexed(office, mira):
    operation = office.submit("mail", mail("Apples"))
    office.run_jobs(early=True)
    office.revise(operation, mail("Pears"))
    for _ in range(2):
        assert (listed(mira, "/all/", q="apples"), listed(mira, "/all/", q="pears")) == ([], [operation])
        assert (listed(mira, q="apples"), listed(mira, q="pears")) == ([], [operation])
        office.run_jobs(early=True)


def test_the_index_holds_no_secret_forgets_what_is_purged_and_can_be_rebuilt(office, mira):
    def stored():
        return str(rows.query("SELECT words FROM web_words")).lower()

    purged = office.decide(office.submit("mail", mail("Apples"), reason=TOKEN), "reject")
    kept = office.submit("mail", mail("Pears", html=f"{TOKEN[:2]}<b>{TOKEN[2:]}</b>"))
    office.run_jobs(early=True)
    assert "apples" in stored() and TOKEN[4:20].lower() not in stored()
    retention.purge([purged.id], "system")
    assert listed(mira, "/all/", q="apples") == []
    office.run_jobs(early=True)
    assert "apples" not in stored() and "has been purged" in mira.get(f"/operations/{purged.id}/").text
    database.clear_words()
    Cursor.objects.filter(name=CONSUMER).delete()
    assert listed(mira, "/all/", q="pears") == [kept]
    office.run_jobs(early=True)
    assert "pears" in stored()


@pytest.mark.parametrize(("path", "query"), [("/", {}), ("/all/", {"q": "call"}), ("/all/", {"channel": "crm"})])
@pytest.mark.parametrize("patience", [600, 0])
def test_paging_reaches_each_operation_once(office, mira, monkeypatch, catch_up, path, query, patience):
    monkeypatch.setattr(inbox, "PAGE", 3)
    for name, value in {"BATCH": 2, "MAX_SECONDS": patience, "MAX_BATCHES": patience}.items():
        monkeypatch.setattr(queues, name, value)
    monkeypatch.setattr(finding, "MIN_SIZE", 9)
    made = [office.submit("crm", post(json={"n": n})) for n in range(8)]
    catch_up()
    seen, before = [], ""
    while before is not None:
        found = mira.get(path, query | {"before": before}).context["found"]
        seen, before = seen + found.operations, found.next
    assert seen == made[::-1]


def test_unknowns_are_grouped_by_channel_and_time(office, mira, receiver):
    receiver.script("/v1/call", DROP)
    earlier, first, second = (unknown(office, name) for name in "ABC")
    call = office.reaches(office.approved("crm", post()), "unknown")
    office.tamper(earlier, needs_attention_since=earlier.needs_attention_since - timedelta(hours=3))
    outages = mira.get("/unknown/").context["outages"]
    assert [[row.operation for row in outage.rows] for outage in outages] == [[call], [first, second], [earlier]]
    assert all(row.approved_at for outage in outages for row in outage.rows)


def test_a_text_with_more_words_than_a_row_holds_does_not_stop_the_index(office, mira):
    text = " ".join(f"слово{n}" + "ж" * 30 for n in range(25_000))
    operation = office.submit("mail", mail("Glossary", text=text))
    office.run_jobs(early=True)
    assert Progress().position and listed(mira, "/all/", q="glossary СЛОВО12") == [operation]
