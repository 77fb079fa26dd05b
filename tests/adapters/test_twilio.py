import time
from urllib.parse import urlencode

import pytest

from adapters.outcome import Verdict
from tests.adapters.contract import RemoteContract, Rig, faults, send
from tests.fakes.http import DROP, HANG, Answer
from tests.fakes.twilio import INVALID_NUMBER, OPTED_OUT, Twilio, error, signature

SMS = {"to": "+821012345678", "text": "환불되었습니다 *"}
TEMPLATE = "HX" + "a" * 32


@pytest.fixture
def twilio():
    with Twilio() as twilio:
        yield twilio


@pytest.fixture
def channel(build, twilio):
    usual = {"api_url": twilio.url, "account_sid": twilio.account_sid, "auth_token": twilio.auth_token}
    return lambda **keys: build("twilio", **usual | {"sender": "+15005550006"} | keys)


class TestContract(RemoteContract):
    @pytest.fixture
    def rig(self, channel, twilio, dead_port):
        return Rig(
            channel(),
            lambda marker: SMS | {"text": marker},
            shown=[SMS["to"], "+15005550006"],
            secrets=[twilio.auth_token],
            arrivals=lambda marker: sum(marker in message["Body"] for message in twilio.messages),
            lose_reply=lambda: twilio.script("/Messages.json", DROP),
            hang=lambda: twilio.script("/Messages.json", HANG),
            unreachable=channel(api_url=f"http://127.0.0.1:{dead_port}"),
            unauthorised=channel(auth_token="wrong"),
        )


def test_a_whatsapp_template_carries_its_values_and_the_callback(channel, twilio):
    message = {"to": "WhatsApp:+82 10-1234-5678", "content_sid": TEMPLATE, "content_variables": {"1": "Mira", "2": 5}}
    outcome = send(channel(sender="whatsapp:+15005550006"), message, request_id="id-1")
    assert twilio.messages == [
        {
            "To": "whatsapp:+821012345678",
            "From": "whatsapp:+15005550006",
            "ContentSid": TEMPLATE,
            "ContentVariables": '{"1":"Mira","2":"5"}',
            "StatusCallback": "https://gate.example.test/reports/test/id-1",
            "sid": outcome.remote_id,
        }
    ]


@pytest.mark.parametrize(
    ("change", "path"),
    [
        *(({"to": to}, "to") for to in ("010-1234-5678", "+44 (0)20 7946 0000", "+8210123, +8210456", 821012345678)),
        ({"to": "whatsapp:+821012345678"}, "to"),
        ({"text": "x" * 1601}, "text"),
        ({"text": " "}, "text"),
        ({"content_sid": TEMPLATE}, "text"),
        ({"content_variables": {"1": "x"}}, "content_variables"),
    ],
)
def test_a_doubtful_message_is_refused(channel, change, path):
    assert list(faults(channel(), SMS | change)) == [path]


def test_each_error_has_its_class(channel, twilio):
    assert send(channel(), SMS | {"to": OPTED_OUT}).verdict is Verdict.BLOCKED
    assert send(channel(), SMS | {"to": INVALID_NUMBER}).verdict is Verdict.INVALID
    twilio.script("/Messages.json", error(400, 21606, "From"), error(429, 20429, "Slow"), error(500, 20500, "Oops"))
    assert [send(channel(), SMS).verdict for _ in range(3)] == [Verdict.DENIED, Verdict.RATE_LIMITED, Verdict.UNKNOWN]


@pytest.mark.parametrize("code", [21267, 21661])
def test_a_sender_that_cannot_send_is_not_the_agents_fault(channel, twilio, code):
    twilio.script("/Messages.json", error(400, code, "From"))
    assert send(channel(), SMS).verdict is Verdict.DENIED


def test_the_rate_and_the_daily_limit_send_nothing(channel, twilio):
    twilio.per_second = 0
    assert send(channel(), SMS).verdict is Verdict.RATE_LIMITED
    twilio.per_second, twilio.quota = None, 0
    outcome = send(channel(), SMS)
    assert outcome.verdict is Verdict.OVER_QUOTA
    assert "daily messages limit" in outcome.detail
    assert not twilio.messages


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ({"sid": "SM1", "status": "failed", "error_code": 30006}, Verdict.INVALID),
        ({"sid": "SM1", "status": "failed", "error_code": 21704}, Verdict.DENIED),
        (b"<html>Sign in to the network</html>", Verdict.UNKNOWN),
    ],
)
def test_a_201_with_no_living_message_is_not_sent(channel, twilio, body, verdict):
    twilio.script("/Messages.json", Answer(201, body))
    assert send(channel(), SMS).verdict is verdict


@pytest.mark.parametrize("prefix", ["", "whatsapp:"])
def test_the_sender_may_be_a_messaging_service(channel, twilio, prefix):
    service = "MG" + "b" * 32
    assert send(channel(sender=prefix + service), SMS).verdict is Verdict.DONE
    [message] = twilio.messages
    assert (message["MessagingServiceSid"], message["To"]) == (service, prefix + SMS["to"])
    assert "From" not in message


def follow_up(adapter, remote_id):
    return adapter.follow_up(remote_id, time.monotonic() + 30)


def test_a_follow_up_finds_a_whatsapp_message_that_failed_after_acceptance(channel, twilio):
    twilio.window_closed.add(SMS["to"])
    adapter = channel(sender="whatsapp:+15005550006", status_callbacks=False)
    outcome = send(adapter, SMS)
    assert outcome.verdict is Verdict.DONE
    report = follow_up(adapter, outcome.remote_id)
    assert (report.status, report.failed, report.remote_id) == ("undelivered", True, outcome.remote_id)
    assert "63016" in report.detail


@pytest.mark.parametrize(
    ("status", "failed", "final"),
    [
        *((status, False, False) for status in ("accepted", "queued", "sending", "sent")),
        *((status, False, True) for status in ("delivered", "read")),
        *((status, True, True) for status in ("failed", "undelivered", "canceled")),
    ],
)
def test_a_follow_up_and_a_callback_read_a_status_alike(channel, twilio, status, failed, final):
    adapter = channel()
    remote_id = send(adapter, SMS, request_id="id-1").remote_id
    twilio.settle(twilio.messages[0], status)
    report = follow_up(adapter, remote_id)
    assert (report.status, report.failed, report.final) == (status, failed, final)
    assert adapter.read_report("id-1", *twilio.callback(twilio.messages[0], status)[1:]) == report


@pytest.mark.parametrize(("step", "again"), [(404, True), (429, True), (500, True), (DROP, True), (401, False)])
def test_a_follow_up_without_an_answer_says_whether_to_ask_again(channel, twilio, step, again):
    twilio.script("/SM1.json", step)
    assert follow_up(channel(), "SM1").verdict.retryable is again


def test_a_signed_callback_reports_on_its_own_send_only(channel, twilio):
    adapter = channel()
    send(adapter, SMS, request_id="id-1")
    [message] = twilio.messages
    _, headers, body = twilio.callback(message, "delivered")
    report = adapter.read_report("id-1", headers, body)
    assert (report.status, report.failed, report.remote_id) == ("delivered", False, message["sid"])
    assert adapter.read_report("id-2", headers, body) is None
    assert adapter.read_report("id-1", headers, body.replace(b"delivered", b"failed")) is None
    assert adapter.read_report("id-1", {"x-twilio-signature": "한"}, body) is None
    assert adapter.read_report("id-1", headers, b"\xff") is None
    failure = adapter.read_report("id-1", *twilio.callback(message, "undelivered", ErrorCode="63016")[1:])
    assert failure.failed and "template" in failure.detail


FIELDS = {"AccountSid": Twilio.account_sid, "MessageSid": "SM" + "1" * 32, "MessageStatus": "undelivered"}
FIELDS |= {"ErrorCode": "30003", "To": "+821012345678", "Note": "한 글*"}
URL = "https://gate.example.test/reports/sms/req-1"


def test_the_fake_signs_as_twilios_sdk_does():
    assert signature(Twilio.auth_token, URL, FIELDS) == "/n+ODrnsgkCEIvKZQ1x87sf41DA="  # from twilio 9.14.1


def test_a_signature_may_name_the_port_or_use_a_shared_key(channel):
    url, body = "https://gate.example.test:443/reports/test/id-1", urlencode(FIELDS).encode()
    assert channel().read_report("id-1", {"x-twilio-signature": signature(Twilio.auth_token, url, FIELDS)}, body)
    headers = {"x-twilio-signature": signature("shared", url, FIELDS, "sha256")}
    headers["x-twilio-webhooks-signature-settings"] = "key=k1,algorithm=HMAC_SHA256"
    assert channel(shared_key="shared").read_report("id-1", headers, body)
    assert channel().read_report("id-1", headers, body) is None


def test_no_callback_is_asked_for_where_twilio_could_not_deliver_it(channel, twilio):
    local = channel(api_url="https://api.twilio.example.test", public_url="http://127.0.0.1:8000")
    assert "callback" not in local.where_to_check("id-1")
    silent = channel(status_callbacks=False)
    send(silent, SMS)
    probe = silent.probe(time.monotonic() + 30)
    assert "StatusCallback" not in twilio.messages[0] and "callbacks are off" in probe.detail
    assert twilio.auth_token not in repr(probe)
