import tomllib
from pathlib import Path

import pytest

from adapters.outcome import Verdict
from tests.adapters.contract import again, faults, parcel, send
from tests.fakes.http import DROP
from tests.fakes.stripe import Stripe

RECIPE = Path(__file__).parents[2] / "examples" / "stripe_refunds.toml"
FORM = {"payment_intent": "pi_3MtwBw", "amount": 125000, "metadata": {"order": "1042"}}
REFUND = {"path": "/refunds", "form": FORM}


@pytest.fixture
def stripe():
    with Stripe({"pi_3MtwBw": 400000}) as stripe:
        yield stripe


@pytest.fixture
def refunds(build, stripe):
    keys = tomllib.loads(RECIPE.read_text())["channels"]["refunds"]
    del keys["facts"]  # the channel's, not the adapter's: see tests/facts
    return build(**keys | {"base_url": f"{stripe.url}/v1", "headers": {"Authorization": f"Bearer {stripe.api_key}"}})


def test_the_reviewer_sees_the_sum_that_is_refunded(refunds, stripe):
    sent = parcel(refunds, REFUND)
    assert refunds.preview(sent.payload, {"currency": "USD"}).consequence == "Refund $1,250.00 of pi_3MtwBw"
    assert refunds.send(sent).remote_id == "re_1"
    assert [(refund["amount"], refund["metadata"]) for refund in stripe.refunds] == [(125000, {"order": "1042"})]


def test_the_agent_gets_the_refunds_status(refunds):
    assert send(refunds, REFUND).value["status"] == "succeeded"


@pytest.mark.parametrize(("step", "second"), [(DROP, Verdict.DONE), (500, Verdict.UNKNOWN)])
def test_a_repeat_after_doubt_refunds_once(refunds, stripe, step, second):
    stripe.script("/refunds", step, None)
    sent = parcel(refunds, REFUND)
    assert [refunds.send(sent).verdict, refunds.send(again(sent)).verdict] == [Verdict.UNKNOWN, second]
    assert (len(stripe.refunds), refunds.dedupe().retention) == (1, 86400)


def test_the_agent_learns_why_stripe_refused(refunds):
    outcome = send(refunds, REFUND | {"form": FORM | {"amount": 450000}})
    assert outcome.verdict is Verdict.INVALID and "greater than unrefunded amount" in outcome.detail


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"path": "/payouts"}, "path"),
        ({"method": "DELETE"}, "method"),
        ({"form": None, "json": FORM}, "json"),
        ({"query": {"amount": 400000}}, "query"),
        ({"form": {"payment_intent": "pi_3MtwBw"}}, "form"),
        ({"form": FORM | {"reverse_transfer": True}}, "form"),
        *(({"form": FORM | {"amount": amount}}, "form.amount") for amount in (12.5, "1e5", 500001, 0, [1, 400000])),
    ],
)
def test_nothing_but_a_bounded_refund_gets_in(refunds, change, path):
    assert list(faults(refunds, REFUND | change)) == [path]
