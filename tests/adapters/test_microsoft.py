import base64
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from adapters.mail import microsoft_bounces
from adapters.outcome import Presence, Verdict
from tests.adapters.contract import RemoteContract, Rig, again, faults, parcel, send
from tests.fakes.graph import ACCESS_DENIED, NOT_FOUND, Graph, error, report, throttled
from tests.fakes.http import DROP, HANG, Answer
from tests.helpers import mail

LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.fixture
def graph():
    with Graph() as graph:
        yield graph


@pytest.fixture
def channel(build, graph):
    return lambda **keys: build("microsoft", **graph.settings() | keys)


def soon():
    return time.monotonic() + 30


def subjects(items):
    return [item.message["Subject"] for item in items]


def left_as_a_draft(adapter, graph):
    """A send that ended in doubt, and had no effect."""
    graph.script("/send", 502, None)
    sent = parcel(adapter, mail("Approved"))
    assert adapter.send(sent).verdict is Verdict.UNKNOWN
    return sent


class TestContract(RemoteContract):
    @pytest.fixture
    def rig(self, channel, graph, dead_port):
        nowhere = f"http://127.0.0.1:{dead_port}"
        return Rig(
            channel(),
            mail,
            shown=["hana@example.test", "reports@example.test", "Figures"],
            secrets=[graph.client_secret],
            arrivals=lambda marker: sum(marker in subject for subject in subjects(graph.delivered)),
            lose_reply=lambda: graph.script("/send", DROP, None),
            hang=lambda: graph.script("/send", HANG),
            unreachable=channel(api_url=f"{nowhere}/v1.0", login_url=nowhere),
            unauthorised=channel(client_secret="another-secret"),
        )


def test_a_mail_leaves_as_approved(channel, graph):
    files = [{"filename": "q.csv", "content": "1,2"}]
    send(
        channel(), mail("주간", bcc="audit@example.test", in_reply_to="<a@b.test>", attachments=files), request_id="r1"
    )
    [left] = graph.delivered
    assert left.recipients == ["hana@example.test", "audit@example.test"]
    assert [left.message[name] for name in ("Subject", "Message-ID", "In-Reply-To")] == [
        "주간",
        "<r1@example.test>",
        "<a@b.test>",
    ]
    assert [file.get_content() for file in left.message.iter_attachments()] == ["1,2"]


def test_a_mail_from_another_listed_sender_is_found_again(channel, graph):
    graph.send_as.add("help@other.example.test")
    adapter = channel(senders=["help@other.example.test"])
    adapter.send(sent := parcel(adapter, mail() | {"from": "help@other.example.test"}))
    assert graph.delivered[0].message["From"] == "help@other.example.test"
    assert adapter.look_up(sent).presence is Presence.FOUND
    assert not [request for request in graph.requests if request.method == "PATCH"]


def test_the_receipt_names_the_sent_copy_by_its_immutable_id(channel, graph):
    outcome = send(channel(), mail())
    assert [item.id for item in graph.folder("sentitems")] == [outcome.remote_id]
    assert {request.headers["Prefer"] for request in graph.to("/messages")} == {'IdType="ImmutableId"'}


def test_a_lost_reply_to_the_draft_has_sent_nothing_and_leaves_no_stray(channel, graph):
    adapter = channel()
    graph.script("/messages", None, DROP, None)
    sent = parcel(adapter, mail())
    assert adapter.send(sent).verdict is Verdict.UNREACHABLE
    assert (len(graph.delivered), len(graph.folder("drafts"))) == (0, 1)
    assert adapter.send(again(sent)).verdict is Verdict.DONE
    assert (len(graph.delivered), len(graph.folder("drafts"))) == (1, 0)


@pytest.mark.parametrize("keeps_message_ids", [True, False])
@pytest.mark.parametrize("transit", [0, 60])
def test_another_process_finds_a_send_whose_reply_was_lost(channel, graph, transit, keeps_message_ids):
    graph.transit, graph.keeps_message_ids = transit, keeps_message_ids
    graph.script("/send", DROP)
    sent = parcel(channel(), mail())
    assert channel().send(sent).verdict is Verdict.UNKNOWN
    assert channel().look_up(sent).presence is Presence.FOUND


def test_a_mail_that_waits_for_the_mailboxs_rate_is_not_sent_again(channel, graph):
    graph.per_minute = 1
    adapter = channel()
    send(adapter, mail("first"))
    adapter.send(sent := parcel(adapter, mail("second")))
    assert subjects(graph.folder("outbox")) == ["second"]
    assert adapter.send(again(sent)).verdict is Verdict.DONE
    assert subjects(graph.delivered) == ["first", "second"]


def test_only_a_remaining_draft_can_show_that_nothing_left(channel, graph):
    sent = left_as_a_draft(adapter := channel(), graph)
    with_draft = adapter.look_up(sent)
    graph.items.clear()
    without = adapter.look_up(sent)
    assert (with_draft.presence, with_draft.conclusive) == (Presence.ABSENT, True)
    assert (without.presence, without.conclusive) == (Presence.ABSENT, False)


def test_a_draft_that_someone_edited_is_replaced(channel, graph):
    sent = left_as_a_draft(adapter := channel(), graph)
    [draft] = graph.folder("drafts")
    draft.raw = draft.raw.replace(b"Subject: Approved", b"Subject: Edited")
    assert adapter.send(again(sent)).verdict is Verdict.DONE
    assert subjects(graph.delivered) == ["Approved"]
    assert draft.id not in graph.items


def test_nothing_is_sent_while_an_older_draft_cannot_be_removed(channel, graph):
    sent = left_as_a_draft(adapter := channel(), graph)
    graph.script(graph.folder("drafts")[0].id, 503)
    assert adapter.send(again(sent)).verdict is Verdict.UNREACHABLE
    assert not graph.delivered


@pytest.mark.parametrize("answer", [throttled(), 503, DROP, Answer(200, b"<html>Sign in</html>")])
def test_a_mailbox_that_cannot_be_searched_proves_nothing(channel, graph, answer):
    graph.script("/messages", answer)
    sent = parcel(adapter := channel(), mail())
    assert adapter.look_up(sent).presence is Presence.UNSURE
    assert adapter.send(sent).verdict.retryable


def test_old_drafts_are_swept_but_only_our_own(channel, graph):
    graph.put(b"X-Sendoff-Request: r1\r\nSubject: stray\r\n\r\n", "drafts", at=LONG_AGO)
    graph.put(b"X-Sendoff-Request: r2\r\nSubject: recent\r\n\r\n", "drafts")
    graph.put(b"Subject: a person's\r\n\r\n", "drafts", at=LONG_AGO)
    send(channel(), mail())
    assert subjects(graph.folder("drafts")) == ["recent", "a person's"]


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (throttled(), Verdict.RATE_LIMITED),
        (error(429, "ErrorExceededMessageLimit", "Daily Message/Recipient limit exceeded."), Verdict.OVER_QUOTA),
        (error(403, "ErrorQuotaExceeded", "Mailbox has exceeded maximum mailbox size."), Verdict.OVER_QUOTA),
        (ACCESS_DENIED, Verdict.DENIED),
        (error(403, "ErrorSendAsDenied", "No right to send as that account."), Verdict.DENIED),
        (error(404, "MailboxNotEnabledForRESTAPI", "The mailbox is hosted on-premise."), Verdict.DENIED),
        (error(400, "ErrorInvalidRecipients", "At least one recipient is not valid."), Verdict.INVALID),
        (error(400, "ErrorMessageSizeExceeded", "The message exceeds the maximum size."), Verdict.INVALID),
        (NOT_FOUND, Verdict.UNREACHABLE),
        (error(412, "ErrorIrresolvableConflict", "The change key does not match."), Verdict.UNKNOWN),
        (error(503, "ErrorMailboxStoreUnavailable", "The mailbox database is unavailable."), Verdict.UNKNOWN),
        (error(504, "UnknownError", "Gateway timeout"), Verdict.UNKNOWN),
    ],
)
def test_an_error_is_classed_and_quoted_and_only_doubt_keeps_the_draft(channel, graph, answer, verdict):
    graph.script("/send", answer)
    outcome = send(channel(), mail())
    assert outcome.verdict is verdict
    assert [words for words in answer.body["error"].values() if words.rstrip(".") not in outcome.detail] == []
    assert bool(graph.folder("drafts")) == (verdict is Verdict.UNKNOWN)


def test_throttling_names_its_wait(channel, graph):
    graph.script("/messages", throttled("IncomingBytes", 17))
    assert send(channel(), mail()).retry_after == 17


def test_many_look_ups_keep_to_four_requests_at_once(channel, graph):
    graph.latency = 0.05
    sent = parcel(adapter := channel(), mail())
    with ThreadPoolExecutor(8) as pool:
        findings = list(pool.map(adapter.look_up, [sent] * 8))
    assert {finding.presence for finding in findings} == {Presence.ABSENT}
    assert not graph.throttled


def test_a_token_is_kept_until_graph_refuses_it(channel, graph):
    adapter = channel()
    send(adapter, mail())
    send(adapter, mail())
    assert len(graph.to("/token")) == 1
    graph.tokens.clear()
    assert send(adapter, mail()).verdict is Verdict.DONE


def with_file(size):
    return mail(attachments=[{"filename": "a.bin", "content_base64": base64.b64encode(bytes(size)).decode()}])


def test_the_size_that_the_refusal_names_goes_through(channel):
    assert "under 2.1 MB" in faults(channel(), with_file(2_300_000))["attachments"]
    assert send(channel(), with_file(2_100_000)).verdict is Verdict.DONE


def test_an_address_that_exchange_cannot_carry_is_refused(channel):
    assert list(faults(channel(), mail(cc=["한나@example.test"]))) == ["cc[0]"]


@pytest.mark.parametrize(
    ("roles", "keys", "words"),
    [
        (["Mail.ReadWrite"], {}, "lacks the application permission Mail.Send"),
        (["Mail.Send", "Mail.Read"], {}, "lacks the application permission Mail.ReadWrite"),
        ([], {}, "admin consent"),
        (None, {"client_secret": "0b0e1d2c-1111-2222-3333-444444444444"}, "Secret ID"),
        (None, {"mailbox": "reports@example.test", "sender": "help@example.test"}, "is not the mailbox"),
    ],
)
def test_a_known_mistake_is_named(channel, graph, roles, keys, words):
    if roles is not None:
        graph.roles = roles
    [mistake] = channel(**keys).mistakes(soon())
    assert words in mistake


def test_a_sound_channel_has_no_mistakes(channel):
    assert list(channel().mistakes(soon())) == []


def test_a_sender_with_no_mailbox_is_for_the_owner(channel):
    outcome = channel(sender="alias@example.test").probe(soon())
    assert outcome.verdict is Verdict.DENIED
    assert "set `mailbox`" in outcome.detail


def test_a_tenant_that_names_no_organisation_is_refused(channel):
    with pytest.raises(ValueError, match="Directory"):
        channel(tenant="common")


def read_all(adapter, cursor=""):
    since, addresses = datetime.now(UTC) - timedelta(days=1), set()
    for _ in range(10):
        batch = adapter.read_bounces(cursor, since, soon())
        addresses |= {bounce.address for bounce in batch.bounces}
        cursor = batch.cursor
        if not batch.more:
            return addresses, cursor
    pytest.fail("the reading never ends")


def test_reports_are_read_and_other_mail_is_not(channel, graph):
    graph.put(report("old@example.test"), "inbox", at=LONG_AGO)
    graph.put(report("a@example.test", "exchange@example.test"), "inbox", kind="REPORT.IPM.Note.NDR")
    graph.put(report("b@example.test", "MAILER-DAEMON@example.test"), "junkemail")
    graph.put(b"From: hana@example.test\n\nPrivate", "inbox")
    assert read_all(channel(bounces=True))[0] == {"a@example.test", "b@example.test"}
    assert len(graph.to("/$value")) == 2


def test_no_report_is_missed_in_a_flood_or_after_it(channel, graph):
    adapter, now = channel(bounces=True), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    flood = {f"gone{n}@example.test" for n in range(2 * microsoft_bounces.PAGE + 3)}
    for address in flood:
        graph.put(report(address), "inbox", at=now)
    found, cursor = read_all(adapter)
    assert found == flood
    graph.put(report("late@example.test"), "inbox")
    assert "late@example.test" in read_all(adapter, cursor)[0]


def test_a_reading_that_fails_says_why(channel, graph):
    graph.put(report("a@example.test"), "inbox")
    graph.script("/$value", throttled(seconds=9))
    outcome = channel(bounces=True).read_bounces("", datetime(2020, 1, 1, tzinfo=UTC), soon())
    assert (outcome.verdict, outcome.retry_after) == (Verdict.RATE_LIMITED, 9)
