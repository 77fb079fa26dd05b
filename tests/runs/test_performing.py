"""Claim, heartbeat and outcome: the agent as its own worker."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from approvals.actions import Refusal, perform
from ledger.models import Upstream
from tests.helpers import http_channel, post
from tests.runs.conftest import TOOLS

pytestmark = pytest.mark.database

CALL = {"tool": "refund", "arguments": {"order": 7}}
MINE, OTHER = "nonce-of-mine", "nonce-of-another"


@pytest.fixture
def approved(world, api):
    return world.approved("tools", CALL)


@pytest.fixture
def claim(api):
    def call(operation, nonce=MINE, **options):
        return api(f"/operations/{operation.id}/claim", {"nonce": nonce, "version": operation.version}, **options)

    return call


@pytest.fixture
def report(api):
    def call(operation, outcome, nonce=MINE, **fields):
        return api(f"/operations/{operation.id}/outcome", {"nonce": nonce, "outcome": outcome} | fields)

    return call


def lose_lease(world, operation):
    world.overdue(operation)
    world.reaches(operation, "unknown")


def test_a_claim_whose_reply_was_lost_is_won_again_by_its_nonce_alone(api, approved, claim):
    assert api(f"/operations/{approved.id}").json()["claimable"]
    first, again = claim(approved), claim(approved)
    assert (again.json()["state"], again.json()["attempts"], again["Sendoff-Lease"]) == ("sending", 1, "30")
    assert first["Sendoff-Request-Id"] == again["Sendoff-Request-Id"] != ""
    assert claim(approved, OTHER).json()["code"] == "too_late"


def test_one_of_many_racing_claims_wins(transactional_db, world, approved):
    def race(number):
        try:
            return perform.claim(world.agent, approved.id, {"nonce": f"nonce-{number:04}", "version": 1}).state
        except Refusal as refusal:
            return refusal.code
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(race, range(8))) == ["sending"] + ["too_late"] * 7
    assert world.get(approved).attempts == 1


def test_only_the_approved_version_can_be_claimed_and_only_by_its_agent(world, api, claim):
    pending = world.submit("tools", CALL)
    assert claim(pending).json()["code"] == "too_late"
    edited = world.decide(pending, payload=CALL | {"arguments": {"order": 8}})
    assert claim(pending).json()["code"] == "stale"
    assert claim(edited, token=world.token(world.add_agent("other"))).status_code == 404
    assert claim(edited, token=world.token(world.admin)).status_code == 403
    world.decide(edited, "revoke")
    assert claim(world.get(edited)).json()["code"] == "too_late"
    assert world.get(edited).attempts == 0


def test_a_claim_passes_the_gate(world, approved, claim):
    Upstream.objects.update_or_create(name="tools", defaults={"paused": True})
    held = claim(approved)
    assert (held.json()["code"], held["Retry-After"]) == ("not_yet", "1")
    Upstream.objects.update(paused=False)
    world.configure(TOOLS + 'account = "another"')
    assert claim(approved).json()["operation"]["state"] == "pending"


def test_what_sendoff_delivers_cannot_be_claimed(world, claim, receiver):
    world.configure(http_channel(receiver))
    assert claim(world.approved("crm", post())).json()["code"] == "not_yours_to_perform"


@pytest.mark.parametrize("result", [0, False, "", "[1]", [], {"id": 2**63 + 1}])
def test_the_first_report_counts_and_its_result_is_kept(approved, claim, report, result):
    claim(approved)
    assert report(approved, "done", OTHER).json()["code"] == "claim_lost"
    report(approved, "done", result=result)
    again = report(approved, "failed").json()
    assert (again["state"], again["receipt"]["result"]) == ("sent", result)
    assert claim(approved).json()["code"] == "claim_lost"


def test_a_heartbeat_keeps_the_claim(world, api, approved, claim):
    claim(approved)
    world.overdue(approved)
    assert api(f"/operations/{approved.id}/heartbeat", {"nonce": OTHER}).status_code == 409
    assert api(f"/operations/{approved.id}/heartbeat", {"nonce": MINE}).status_code == 200
    world.settle()
    assert world.get(approved).state == "sending"


def test_silence_leaves_it_unknown_and_a_late_success_is_recorded(world, approved, claim, report):
    claim(approved)
    lose_lease(world, approved)
    assert [claim(approved, nonce).status_code for nonce in (MINE, OTHER)] == [409, 409]
    assert report(approved, "done", result="r-1").json()["receipt"]["result"] == "r-1"


def test_a_stale_attempt_cannot_settle_a_newer_one(world, approved, claim, report):
    claim(approved)
    lose_lease(world, approved)
    world.resolve(approved, "resend")
    assert claim(approved).json()["code"] == "claim_lost"
    assert claim(approved, OTHER).json()["attempts"] == 2
    assert report(approved, "failed").json()["state"] == "sending"


def test_retry_allows_new_claims_up_to_the_limit(world, api, claim, report):
    world.configure(TOOLS + "retry = { attempts = 2, backoff = 0 }")
    operation, states = world.approved("tools", CALL), []
    for nonce in (MINE, OTHER):
        claim(operation, nonce)
        states.append(report(operation, "retry", nonce, detail="Connection refused.").json()["state"])
    assert states == ["approved", "failed"]
