import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.gathering import Gatherer
from tests.helpers import until


@pytest.mark.parametrize("poison", [None, 3])
def test_callers_share_a_run_but_not_each_others_faults(poison):
    sets, go = [], threading.Event()

    def work(items):
        sets.append(list(items))
        go.wait()
        if poison in items:
            raise ValueError
        return [item * 2 for item in items]

    gatherer = Gatherer(work)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(gatherer, [0])]
        until(lambda: sets)
        calls += [pool.submit(gatherer, [n, n + 10]) for n in range(1, 8)]
        until(lambda: len(gatherer._waiting) == 8)
        go.set()
    assert len(sets[1]) == 14
    for n, call in enumerate(calls[1:], 1):
        assert isinstance(call.exception(), ValueError) if n == poison else call.result() == [2 * n, 2 * n + 20]
