"""Requests that arrive together share a transaction. It must not show."""

import pytest

from sendoff.api.operations import Call, decisions, submissions
from tests.helpers import mail
from tests.permissions.scene import CALLERS, PRIVATE, stored


@pytest.fixture(params=["submit", "decide"])
def group(request, scene, rf):
    """Its work, one entitled call, and a call for each caller who is not entitled."""
    if request.param == "submit":
        work, id, entitled = submissions.work, None, ("agent", "other_agent")
        body = {"channel": "mail", "payload": mail(PRIVATE)}
    else:
        work, id, entitled = decisions.work, str(scene.pending.id), ("member", "admin")
        body = {"version": 1, "decision": "approve"}

    def call(caller):
        headers = {"Authorization": f"Bearer {scene.tokens.get(caller, 'guessed')}"}
        return Call(rf.post("/", body, "application/json", headers=headers), id)

    return work, call(entitled[0]), [call(caller) for caller in CALLERS if caller not in entitled]


def test_a_group_of_intruders_stores_nothing(group):
    work, _, intruders = group
    before = stored()
    work(intruders)
    assert stored() == before


def test_each_call_has_only_its_own_callers_rights(group):
    work, entitled, intruders = group
    first, *beside = work([entitled, *intruders])
    assert PRIVATE in first.text
    assert {response.status_code for response in beside} <= {401, 403, 404}
    assert not any(PRIVATE in response.text for response in beside)
