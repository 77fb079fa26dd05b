"""Rotated refresh tokens. Each `Tokens` stands for a process: they share only the database."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import tomlkit
from django.db import OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from adapters.oauth import OAuth, Tokens
from approvals import mailer
from ledger.config import config
from ledger.models import StoredSecret
from tests.fakes.dovecot import Dovecot
from tests.fakes.oauth import Issuer
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def process(world, transactional_db):
    return lambda grant: Tokens(OAuth.model_validate(grant), config().site("crm"))


def token(tokens):
    return tokens.get(time.monotonic() + 60)


def renewed(tokens):
    tokens.refused(token(tokens))
    return token(tokens)


def test_processes_that_renew_at_once_spend_no_token_twice(process, issuer):
    issuer.delay, grant = 0.02, issuer.refresh_grant()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(renewed, [process(grant) for _ in range(12)]))
    assert issuer.knows(renewed(process(grant)))


def test_a_second_process_takes_the_first_ones_access_token(process, issuer):
    grant = issuer.refresh_grant()
    assert token(process(grant)) == token(process(grant))


def test_a_new_token_in_the_settings_replaces_the_kept_one(process, issuer):
    token(process(issuer.refresh_grant()))
    second = issuer.refresh_grant()
    token(process(second))
    assert issuer.requests[-1].form["refresh_token"] == second["refresh_token"]


def test_nothing_is_stored_in_the_clear(process, issuer):
    grant = issuer.refresh_grant()
    secrets = [token(process(grant)), grant["refresh_token"], *issuer.refresh_tokens]
    stored = str(list(StoredSecret.objects.values()))
    assert [secret for secret in secrets if secret in stored] == []


def test_the_lease_of_a_dead_process_ends(process, issuer):
    grant = issuer.refresh_grant()
    token(process(grant))
    StoredSecret.objects.update(holder="dead", held_until=timezone.now() - timedelta(seconds=1))
    assert issuer.knows(renewed(process(grant)))


def test_a_rotation_waits_for_a_database_that_is_away(process, issuer, monkeypatch):
    failures, update, grant = [OperationalError("away")] * 2, QuerySet.update, issuer.refresh_grant()

    def failing(rows, **values):
        if "value" in values and failures:
            raise failures.pop()
        return update(rows, **values)

    monkeypatch.setattr(QuerySet, "update", failing)
    token(process(grant))
    assert issuer.knows(renewed(process(grant)))


@pytest.mark.slow
def test_notices_sign_in_once(world, issuer, mailbox):
    with Dovecot(issuer, mailbox) as dovecot:
        world.configure(tomlkit.dumps({"notices": dovecot.channel}))
        assert [mailer.adapter().probe(time.monotonic() + 30).verdict for _ in range(2)] == ["done"] * 2
    assert len(issuer.issued) == 1


def test_a_rotated_token_outlives_a_restart_and_a_restore(installation, issuer, receiver):
    issuer.lifetime, backup = 0.01, installation.home / "early.backup"
    oauth = tomlkit.dumps({"channels": {"crm": {"oauth": issuer.refresh_grant()}}})
    installation.configure(http_channel(receiver), oauth)
    installation.cli("backup", backup)
    installation.start("web", "worker")
    installation.reaches(installation.approved("crm", post()), "sent")
    installation.stop("web", "worker", number=signal.SIGTERM)
    installation.cli("restore", backup)
    assert "Got an OAuth token" in installation.run("doctor").stdout
