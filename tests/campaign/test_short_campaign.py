import os

import pytest

from tests.campaign import running


@pytest.mark.database
@pytest.mark.slow
def test_no_promise_breaks_under_faults(tmp_path):
    verdict = running.run(tmp_path, on_postgres="DATABASE_URL" in os.environ, operations=630, kills=7, seed=1)
    assert not verdict.violations, str(verdict)
    assert verdict.states["sent"] > 200 and verdict.settled["keyed"] and verdict.settled["listed"], str(verdict)
    assert verdict.settled["graph"], str(verdict)


@pytest.mark.slow
def test_it_notices_a_removed_guard(tmp_path):
    verdict = running.run(tmp_path, on_postgres=False, operations=300, kills=0, seed=1, without="key")
    assert any(violation.startswith("duplicate") for violation in verdict.violations), str(verdict)
