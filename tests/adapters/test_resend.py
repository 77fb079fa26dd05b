import time

import pytest

from adapters.outcome import Report, Verdict
from tests.adapters.contract import RemoteContract, Rig, faults, send
from tests.fakes.http import DROP, HANG, Answer
from tests.fakes.resend import Resend, error

MAIL = {"to": ["hana@example.test"], "subject": "Weekly", "text": "Figures attached."}


@pytest.fixture
def resend():
    with Resend() as resend:
        yield resend


@pytest.fixture
def channel(build, resend):
    usual = {"api_url": resend.url, "api_key": resend.api_key, "sender": "Reports <reports@example.test>"}
    return lambda **keys: build("resend", **usual | keys)


class TestContract(RemoteContract):
    @pytest.fixture
    def rig(self, channel, resend, dead_port):
        return Rig(
            channel(),
            lambda marker: MAIL | {"subject": marker},
            shown=["hana@example.test", "reports@example.test", "Figures"],
            secrets=[resend.api_key],
            arrivals=lambda marker: sum(marker in email["subject"] for email in resend.emails),
            lose_reply=lambda: resend.script("/emails", DROP, None),
            hang=lambda: resend.script("/emails", HANG),
            unreachable=channel(api_url=f"http://127.0.0.1:{dead_port}"),
            unauthorised=channel(api_key="re_wrong"),
        )


def test_a_mail_is_handed_over_as_approved(channel, resend):
    mail = {
        "to": '"Seo, Mira" <mira@straße.example>',
        "bcc": "audit@example.test",
        "subject": "주간",
        "html": "<p>Hi</p>",
    }
    mail |= {"in_reply_to": "<a@b.test>", "attachments": [{"filename": "q.csv", "content": "1,2"}]}
    assert send(channel(), mail, request_id="id-1").remote_id
    assert resend.emails == [
        {
            "from": "Reports <reports@example.test>",
            "to": ['"Seo, Mira" <mira@xn--strae-oqa.example>'],
            "bcc": ["audit@example.test"],
            "subject": "주간",
            "text": "",
            "html": "<p>Hi</p>",
            "headers": {"Message-ID": "<id-1@example.test>", "In-Reply-To": "<a@b.test>", "References": "<a@b.test>"},
            "tags": [{"name": "sendoff_request", "value": "id-1"}],
            "attachments": [{"filename": "q.csv", "content_type": "text/csv; charset=utf-8", "content": "MSwy"}],
        }
    ]


@pytest.mark.parametrize(
    ("status", "name", "verdict"),
    [
        (400, "invalid_idempotency_key", Verdict.INVALID),
        (403, "validation_error", Verdict.DENIED),
        (409, "concurrent_idempotent_requests", Verdict.UNKNOWN),
        (409, "invalid_idempotent_request", Verdict.UNKNOWN),
        (422, "invalid_attachment", Verdict.INVALID),
        (422, "invalid_from_address", Verdict.DENIED),
        (429, "rate_limit_exceeded", Verdict.RATE_LIMITED),
        (429, "daily_quota_exceeded", Verdict.OVER_QUOTA),
        (429, "monthly_quota_exceeded", Verdict.OVER_QUOTA),
        (500, "application_error", Verdict.UNKNOWN),
    ],
)
def test_each_error_has_its_class(channel, resend, status, name, verdict):
    resend.script("/emails", error(status, name, "The reason."))
    outcome = send(channel(), MAIL)
    assert outcome.verdict is verdict and "(The reason)" in outcome.detail


def test_what_resend_would_refuse_never_reaches_a_reviewer(channel):
    mail = MAIL | {"to": [f"p{n}@example.test" for n in range(51)], "cc": "jörg@example.test"}
    assert list(faults(channel(), mail)) == ["to", "cc[0]"]


def test_fifty_recipients_is_the_most_in_all(channel):
    people = [f"p{n}@example.test" for n in range(51)]
    assert list(faults(channel(), MAIL | {"to": people[:25], "cc": people[25:40], "bcc": people[40:]})) == ["to"]
    assert send(channel(), MAIL | {"to": people[:25], "cc": people[25:50]}).verdict is Verdict.DONE


def test_the_rate_and_the_quota_send_nothing(channel, resend):
    resend.per_second = 0
    throttled = send(channel(), MAIL)
    assert (throttled.verdict, throttled.retry_after) == (Verdict.RATE_LIMITED, 1)
    resend.per_second, resend.quota = None, 0
    assert send(channel(), MAIL).verdict is Verdict.OVER_QUOTA
    assert not resend.emails


def test_a_200_that_names_no_mail_is_unknown(channel, resend):
    resend.script("/emails", Answer(200, b"<html>Sign in to the network</html>"))
    assert send(channel(), MAIL).verdict is Verdict.UNKNOWN


def follow_up(adapter, remote_id):
    return adapter.follow_up(remote_id, time.monotonic() + 30)


def test_mail_to_a_suppressed_address_is_taken_and_then_reported_as_failed(channel, resend):
    resend.suppressed.add("hana@example.test")
    outcome = send(channel(), MAIL)
    assert outcome.verdict is Verdict.DONE
    report = follow_up(channel(), outcome.remote_id)
    assert (report.status, report.failed) == ("suppressed", True)
    assert "suppression list" in report.detail


@pytest.mark.parametrize(
    ("event", "failed", "final"),
    [
        *((event, False, False) for event in ("queued", "sent", "delivery_delayed")),
        *((event, False, True) for event in ("delivered", "opened", "complained")),
        *((event, True, True) for event in ("bounced", "failed", "canceled")),
    ],
)
def test_each_event_says_whether_to_ask_again(channel, resend, event, failed, final):
    remote_id = send(channel(), MAIL).remote_id
    resend.events[remote_id] = event
    report = follow_up(channel(), remote_id)
    assert (report.status, report.failed, report.final) == (event, failed, final)


def test_one_recipients_event_does_not_speak_for_the_others(channel, resend):
    remote_id = send(channel(), MAIL | {"cc": "joon@example.test"}).remote_id
    resend.events[remote_id] = "delivered"
    assert follow_up(channel(), remote_id) == Report("delivered", remote_id=remote_id, final=False)
    resend.events[remote_id] = "bounced"
    assert "other recipients may have got it" in follow_up(channel(), remote_id).detail


@pytest.mark.parametrize("step", [404, 429, 500, DROP, Answer(200, b"<html></html>")])
def test_a_follow_up_without_an_answer_is_made_again(channel, resend, step):
    resend.script("/emails/e1", step)
    assert follow_up(channel(), "e1").verdict.retryable


def test_a_key_that_may_only_send_is_tried_for_one_follow_up(channel, resend):
    resend.sending_only = True
    adapter = channel()
    assert [follow_up(adapter, remote_id).verdict.retryable for remote_id in ("e1", "e2")] == [False, False]
    assert len(resend.requests) == 1


def test_a_probe_refuses_a_key_that_is_no_longer_active(channel, resend):
    resend.script("/domains", error(403, "restricted_api_key", "API key is not active"))
    probe = channel().probe(time.monotonic() + 30)
    assert probe.verdict is Verdict.DENIED
    assert "API key is not active" in probe.detail


def test_a_probe_accepts_a_key_that_may_only_send(channel, resend):
    resend.sending_only = True
    assert channel().probe(time.monotonic() + 30).verdict is Verdict.DONE
    assert channel(api_key="re_wrong").probe(time.monotonic() + 30).verdict is Verdict.DENIED
