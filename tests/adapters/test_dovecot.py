"""XOAUTH2, against the real Dovecot."""

import pytest

from adapters.outcome import Presence, Verdict
from tests.adapters.contract import parcel, send
from tests.fakes.dovecot import Dovecot
from tests.fakes.oauth import Issuer
from tests.fakes.smtp import MailServer
from tests.helpers import mail

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def servers():
    with Issuer() as issuer, MailServer() as relay, Dovecot(issuer, relay) as dovecot:
        yield issuer, relay, dovecot


@pytest.fixture
def issuer(servers):
    return servers[0]


@pytest.fixture
def relay(servers):
    servers[1].mails.clear()
    return servers[1]


@pytest.fixture
def dovecot(servers):
    return servers[2]


@pytest.mark.parametrize("grant", ["client credentials", "refresh token", "service account"])
def test_each_grant_sends_mail(build, adapter_home, issuer, relay, dovecot, grant):
    oauth = {
        "client credentials": issuer.client_credentials,
        "refresh token": issuer.refresh_grant(),
        "service account": issuer.service_account(adapter_home),
    }[grant]
    adapter = build("smtp", **dovecot.channel | {"oauth": oauth})
    outcomes = [send(adapter, mail(subject)) for subject in ("One", "Two")]
    assert [outcome.verdict for outcome in outcomes] == [Verdict.DONE] * 2, outcomes
    assert [sent.subject for sent in relay.mails] == ["One", "Two"]


def test_a_revoked_token_is_replaced(build, issuer, relay, dovecot):
    adapter = build("smtp", **dovecot.channel)
    send(adapter, mail())
    adapter.close()
    issuer.revoke()
    assert send(adapter, mail()).verdict is Verdict.DONE


def test_a_token_for_another_mailbox_is_for_the_owner(build, relay, dovecot):
    outcome = send(build("smtp", **dovecot.channel | {"username": "other@example.test"}), mail())
    assert (outcome.verdict, outcome.stage) == (Verdict.DENIED, "signing in")
    assert "535" in outcome.detail
    assert not relay.mails


def test_the_sent_folder_is_searched_with_the_same_token(build, issuer, relay, dovecot):
    adapter = build("smtp", **dovecot.channel, lookup=dovecot.imap)
    sent, before = parcel(adapter, mail()), len(issuer.issued)
    adapter.send(sent)
    assert adapter.look_up(sent).presence is Presence.ABSENT
    dovecot.put(relay.mails[0].raw, "Sent")
    assert adapter.look_up(sent).presence is Presence.FOUND
    assert len(issuer.issued) == before + 1


def test_imap_replaces_a_revoked_token(build, issuer, dovecot):
    adapter = build("smtp", **dovecot.channel, lookup=dovecot.imap)
    adapter.look_up(parcel(adapter, mail()))
    issuer.revoke()
    assert adapter.look_up(parcel(adapter, mail())).presence is Presence.ABSENT
