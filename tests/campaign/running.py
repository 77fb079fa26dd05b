"""One campaign from start to verdict."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from uuid import UUID

from tests import postgres
from tests.campaign import sabotage
from tests.campaign.chaos import WORKERS, Chaos
from tests.campaign.judging import judge
from tests.campaign.reconfiguring import Reconfiguring
from tests.campaign.remotes import TIMEOUT, Remotes
from tests.campaign.traffic import Traffic
from tests.helpers import until
from tests.installation import Installation

CLIENTS = 8

# Why a look-up that finds nothing would not lead to a repeat.
_NOT_REPEATED = """SELECT operation_id, 'worker_died' AS why FROM ledger_attempt WHERE ended_at IS NULL UNION
    SELECT operation_id, 'attempt_limit' FROM ledger_attempt WHERE verdict = 'unknown'
    GROUP BY operation_id HAVING count(*) >= 3"""
# Attempts still to come, and unknowns that have not yet had a fair number of look-ups.
_UNSETTLED = f"""SELECT count(*) FROM ledger_operation WHERE state IN ('approved', 'sending')
    OR (state = 'unknown' AND look_up_at IS NOT NULL AND lookups < 4)
    OR (state = 'unknown' AND route = 'graph' AND lookups < 8 AND look_up_at IS NOT NULL AND retry_blocked IS NULL
        AND id NOT IN (SELECT operation_id FROM ({_NOT_REPEATED}) AS excused))"""
_DOUBTED = """SELECT id, retry_blocked ->> 'code' FROM ledger_operation
    WHERE id IN (SELECT operation_id FROM ledger_event WHERE state = 'unknown')"""


def run(home, *, on_postgres, operations, kills, seed, without=None, progress=lambda _: None):
    with ExitStack() as stack:
        server = stack.enter_context(closing(postgres.Server())) if on_postgres else None
        remotes = stack.enter_context(closing(Remotes(seed)))
        installation = stack.enter_context(closing(Installation(home, server and server.url("postgres"), lease=2)))
        changes = stack.enter_context(closing(Reconfiguring(installation, remotes, seed)))
        changes.write()
        installation.populate()
        second_reviewer = installation.add_person("joon")
        if without:
            installation.command = [sys.executable, sabotage.__file__, without]
        installation.start(*WORKERS, "web")
        traffic, chaos = Traffic(installation, second_reviewer, seed), Chaos(installation, remotes, server, seed)
        stories, rounds = [], max(kills, 1)
        changes.start()
        with ThreadPoolExecutor(CLIENTS) as clients:
            for round in range(rounds):
                chaos.await_targets()
                played = clients.map(traffic.play, range(len(stories), operations * (round + 1) // rounds))
                if kills:
                    chaos.strike(round)
                stories += played
                progress(len(stories))
        chaos.await_targets()
        changes.finish()
        until(lambda: time.sleep(0.2) or installation.query(_UNSETTLED) == [(0,)], "the queue to drain", 600)
        time.sleep(TIMEOUT)  # for requests that take effect late
        doubted = {str(UUID(str(id))): code for id, code in installation.query(_DOUBTED)}
        not_repeated = {str(UUID(str(id))): why for id, why in installation.query(_NOT_REPEATED)}
        found = _all_operations(traffic)
        verdict = judge(stories, found, remotes.effects(), doubted, not_repeated)
        verdict.violations += changes.judge(stories, found)
        verdict.faults = chaos.done + changes.done
        if (verified := installation.run("verify")).returncode:
            verdict.violations.append(f"audit trail: {verified.stdout}{verified.stderr}")
        return verdict


def _all_operations(traffic):
    found, cursor = {}, ""
    while cursor is not None:
        page = traffic.call(traffic.installation.agent, f"/operations?limit=100&cursor={cursor}").json()
        found, cursor = found | {item["id"]: item for item in page["items"]}, page["next"]
    return found
