"""Where a channel sends, as versions store it: without a webhook's key, or a token that is the user name too."""

import pytest

from approvals import previews
from approvals.actions import configure
from approvals.config import config
from approvals.gate import gate
from ledger.models import Version
from tests.helpers import post

KEY = "XyZ9aB8cD7eF6gH5iJ4kL3mN"
MAIL = {"to": "hana@example.test", "subject": "Hello", "text": "Hello."}


@pytest.fixture
def hook(receiver):
    return lambda key: {"channels.hook": {"adapter": "http", "base_url": f"{receiver.url}/services/T01/B01/{key}"}}


def postmark(token):
    table = {"adapter": "smtp", "host": "smtp.example.test", "sender": "a@example.test"}
    return {"channels.mail": table | {"username": token, "password": token}}


def test_a_webhooks_key_is_used_but_not_stored(world, change, hook, receiver):
    change(hook(KEY))
    sent = world.reaches(world.approved("hook", post()), "sent")
    assert KEY in receiver.requests[0].path
    assert KEY not in str(Version.objects.values().get())
    assert previews.adapter_of(sent, sent.current) is config().routes["hook"].adapter


def test_another_key_is_another_webhook(world, change, hook):
    change(hook(KEY))
    operation = world.submit("hook", post())
    change(hook(KEY[::-1]))
    assert gate.what_changed(operation)


def test_a_version_that_an_earlier_release_stored_with_the_key_stays_good(world, change, hook):
    change(hook(KEY))
    operation = world.submit("hook", post())
    operation.current.destination = config().routes["hook"].unmasked_destination
    assert not gate.what_changed(operation)


def test_a_token_that_is_the_user_name_too_is_not_stored(world, change):
    change(postmark(KEY))
    world.submit("mail", MAIL)
    assert KEY not in str(Version.objects.values().get())


def test_replacing_such_a_token_waits_for_nobody_and_voids_nothing(world, change):
    change(postmark(KEY))
    operation = world.submit("mail", MAIL)
    world.add_person("joon", "admin")
    change(postmark(KEY[::-1]))
    assert not configure.open_proposals()
    assert not gate.what_changed(operation)


def test_once_its_channel_is_back_an_operation_no_longer_says_that_it_is_gone(world, change, hook):
    change(hook(KEY))
    operation = world.submit("hook", post())
    causes = []
    for parts in ({"channels.hook": None}, hook(KEY)):
        change(parts)
        world.run_jobs(starters=True)
        causes.append(world.get(operation).cause)
    assert causes == [{"code": "no_channel"}, None]
