from pathlib import Path

import pytest

from tests.fakes.stripe import Stripe
from tests.helpers import smtp_channel

RECIPE = Path(__file__).parents[2] / "examples" / "stripe_refunds.toml"


def recipe(stripe):
    text = RECIPE.read_text().replace("https://api.stripe.com", stripe.url)
    return text.replace('{ env = "STRIPE_AUTH" }', f'"Bearer {stripe.api_key}"')


def refund(amount=5800, payment="pi_1"):
    return {"path": "/refunds", "form": {"payment_intent": payment, "amount": amount}}


@pytest.fixture
def stripe():
    with Stripe({"pi_1": 12000, "pi_2": 900}, "jpy") as stripe:
        yield stripe


@pytest.fixture
def shop(world, stripe, mailbox):
    """A world with the Stripe recipe as it is shipped, and mail."""
    world.configure(recipe(stripe), smtp_channel(mailbox))
    return world


@pytest.fixture
def mira(shop, client):
    client.force_login(shop.admin.who)
    return client


@pytest.fixture
def read(shop):
    """A pending refund of ¥5,800, whose facts have been read."""
    operation = shop.submit("refunds", refund())
    shop.run_jobs(early=True)
    return shop.get(operation)
