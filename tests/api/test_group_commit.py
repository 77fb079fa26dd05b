import asyncio
import threading

import pytest
from django.db import OperationalError

from sendoff.api.threads import GroupCommit

pytestmark = pytest.mark.django_db


def run_behind_a_first(items, work):
    """The items arrive while an earlier group is at work. Returns their answers, and the groups that were formed."""
    groups, busy, all_arrived = [], threading.Event(), threading.Event()

    def recorded(group):
        if group == ["first"]:
            busy.set()
            all_arrived.wait(10)
            return [None]
        groups.append(group)
        return work(group)

    async def main():
        commit = GroupCommit("test", recorded)
        first = asyncio.ensure_future(commit.run("first"))
        await asyncio.to_thread(busy.wait, 10)
        others = asyncio.gather(*map(commit.run, items), return_exceptions=True)
        await asyncio.sleep(0)
        all_arrived.set()
        await first
        return await others

    return asyncio.run(main()), groups


def test_calls_that_arrive_together_are_one_group_and_each_gets_its_own_answer():
    answers, groups = run_behind_a_first([1, 2, 3], lambda group: [item * 10 for item in group])
    assert answers == [10, 20, 30]
    assert groups == [[1, 2, 3]]


def test_a_group_is_bounded():
    _, groups = run_behind_a_first(range(250), list)
    assert [len(group) for group in groups] == [100, 100, 50]


def test_one_callers_fault_does_not_fail_the_others():
    answers, _ = run_behind_a_first([1, 0, 4], lambda group: [4 // item for item in group])
    assert answers[::2] == [4, 1]
    assert isinstance(answers[1], ZeroDivisionError)


def test_a_database_that_is_away_is_not_waited_for_once_per_caller():
    def work(group):
        raise OperationalError

    answers, groups = run_behind_a_first([1, 2], work)
    assert all(isinstance(answer, OperationalError) for answer in answers)
    assert groups == [[1, 2]]
