import time

import pytest

from adapters.outcome import Verdict
from tests.adapters.contract import RemoteContract, Rig, faults, send
from tests.fakes.http import DROP, HANG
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
        (429, "daily_quota_exceeded", Verdict.RATE_LIMITED),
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


def test_a_probe_accepts_a_key_that_may_only_send(channel, resend):
    resend.sending_only = True
    assert channel().probe(time.monotonic() + 30).verdict is Verdict.DONE
    assert channel(api_key="re_wrong").probe(time.monotonic() + 30).verdict is Verdict.DENIED
