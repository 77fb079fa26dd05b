import asyncio
from datetime import date
from decimal import Decimal

import pytest

from sendoff_client import AsyncSendoff, CapReached, Invalid, Sendoff, Unavailable, note_step
from tests.client.conftest import ROOT
from tests.fakes.http import DROP
from tests.helpers import mail

FIGURES = {"z": Decimal("19.99"), "a": 0.1, "id": 2**63 + 1}


def never():
    raise AssertionError("a finished step ran again")


def test_a_rerun_gets_what_the_first_run_got(sendoff, tag):
    def due() -> list[date]:
        return [date(2027, 1, 4)]

    for function in (lambda: FIGURES, never):
        run = sendoff.run(f"{tag}/?&# 주간" + "x" * 235)
        assert repr(run.step("read/all", function)) == repr(FIGURES)
        assert run.step("due", due) == run.step("due", never, returns=list[date]) == due()
        assert not run.submit("notice", "mail", mail(tag)).twin
    assert run.summary().operation_counts == {"pending": 1}


def test_nothing_found_and_unavailable_differ_and_the_reviewer_is_warned(sendoff, tag):
    def crm():
        raise TimeoutError("no answer")

    run = sendoff.run(tag)
    assert not run.summary().degraded
    assert run.step("tickets", list) == []
    with pytest.raises(Unavailable):
        run.step("crm", crm, unavailable_on=OSError)
    with pytest.raises(ZeroDivisionError):
        run.step("ratio", lambda: 1 / 0)
    with pytest.raises(Invalid, match="cannot be recorded"):
        run.step("open", object)
    run.step("feeds", lambda: note_step(warning="2 of 5 feeds answered."))
    summary = run.summary()
    assert [step.outcome for step in summary.steps] == ["empty", "unavailable", "failed", "failed", "done"]
    assert summary.degraded and "TimeoutError: no answer" in str(summary)
    assert run.submit("mail", "mail", mail(tag)).warnings == summary.warnings
    assert run.step("crm", lambda: [1]) == [1]


def test_costs_count_once_and_the_cap_stops_the_next_step(proxy, server, tag):
    proxy.lose_first_replies()
    with Sendoff(proxy.url, server.agent) as sendoff:
        run = sendoff.run(tag)
        run.step("draft", lambda: note_step(cost=0.7), cost=0.3)
        with pytest.raises(CapReached, match="cap of 1 USD"):
            run.step("polish", never)
        assert run.summary().cost == 1


def test_async_steps_that_race_go_on_with_one_output(sendoff, tag):
    async def save(name):
        note_step(cost=Decimal("0.1"))
        await both.wait()
        return name

    async def race():
        async with AsyncSendoff() as client:
            run = client.run(tag)
            return await asyncio.gather(
                run.step("save", save, "a"), run.step("save", lambda: save("b"))
            ), await run.summary()

    both = asyncio.Barrier(2)
    outputs, summary = asyncio.run(race())
    assert len(set(outputs)) == 1 and summary.cost == Decimal("0.2")


@pytest.fixture
def weekly_report(python, tmp_path, tag):
    def start(figures=ROOT / "examples/figures.csv", **env):
        return python("examples/weekly_report.py", figures, tmp_path, "hana@example.test", "--week", tag, env=env)

    return start


# Its seven requests: start and record of two steps, the submission, the wait, the summary. Before a record has
# arrived, the step's effect has happened; after a request has been taken, the program does not know of it.
@pytest.mark.parametrize(("number", "taken"), [(2, False), (4, False), *((number, True) for number in range(1, 8))])
def test_the_weekly_report_killed_anywhere_makes_one_report_and_one_mail(
    weekly_report, proxy, mira, mails, tmp_path, tag, number, taken
):
    def kill(*_):
        if len(proxy.requests) == number:
            first.kill()
            return DROP
        return None

    setattr(proxy, "after" if taken else "before", kill)
    mira.will()
    first = weekly_report(SENDOFF_URL=proxy.url)
    assert first.wait() < 0, first.stderr.read()
    assert bool(list(tmp_path.iterdir())) == (number >= 4)
    rerun = weekly_report()
    assert rerun.wait() == 0, rerun.stderr.read()
    [report], [sent], [_] = list(tmp_path.iterdir()), mails.about(tag), mira.operations()
    assert sent.text.split() == report.read_text().split() and "Total: 30,775.30" in sent.text


def test_the_weekly_report_does_not_mail_a_missing_source_as_an_empty_week(weekly_report, mira, tmp_path):
    process = weekly_report(tmp_path / "absent.csv")
    assert "source unavailable" in process.communicate()[0] and process.returncode == 1
    assert mira.operations() == []
