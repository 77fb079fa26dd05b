"""Changes the configuration at random while the campaign runs.

The channel `moving` gets a new key with every change, so its remote can tell which one each send ran under. Its
destination and its quorum change too. The other channels get only changes that must void no approval.
"""

import json
import random
import threading
from collections import Counter
from dataclasses import dataclass
from uuid import UUID

import psutil

from tests.campaign.remotes import MOVING
from tests.helpers import until

_VERSIONS = f"""SELECT operation_id, number, destination, terms FROM ledger_version
    WHERE operation_id IN (SELECT id FROM ledger_operation WHERE channel = '{MOVING}')"""


@dataclass(frozen=True)
class Setting:
    place: int = 0
    quorum: int = 1
    escalates: bool = False
    concurrency: int = 16
    spare_channel: bool = False


class Reconfiguring:
    def __init__(self, installation, remotes, seed):
        self.installation, self.remotes, self.chance = installation, remotes, random.Random(seed)
        self.settings = [Setting()]  # by key
        self.done, self.violations = Counter(), []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_changing, daemon=True)

    def write(self, *more):
        key, now = len(self.settings) - 1, self.settings[-1]
        moving = f"""[channels.{MOVING}]
            adapter = "http"
            base_url = "{self.remotes.http.url}/place{now.place}"
            headers.X-Key = "campaign-key-{key}"
            retry = {{ timeout = 2, backoff = 0.1 }}
            breaker = {{ threshold = 20, cooldown = 1 }}
            not_applied = [429, 503]
            [[policies]]
            channel = "{MOVING}"
            quorum = {now.quorum}
            {'escalate = { after = 60, to = "managers" }' * now.escalates}
            [[policies]]
            name = "All the rest, edition {key}"
            {"[channels.spare]" * now.spare_channel}
            {'adapter = "agent"' * now.spare_channel}
            """
        self.installation.configure(*self.remotes.channels(now.concurrency), moving, *more)

    def start(self):
        self._thread.start()

    def close(self):
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def _keep_changing(self):
        while not self._stopped.wait(self.chance.uniform(0.5, 3)):
            if self.chance.random() < 0.15:
                self._break_the_file()
            else:
                self._change()

    def _change(self):
        pick = self.chance.choice
        place = self.settings[-1].place + (self.chance.random() < 0.4)
        self.settings.append(Setting(place, pick([1, 2]), pick([True, False]), pick([4, 16]), pick([True, False])))
        self.write()
        # It fails while the database is away. The next process that starts then applies the file.
        self.done["configuration change"] += self.installation.run("config", "apply").returncode == 0

    def _break_the_file(self):
        """It stays broken until the next change, so processes are restarted with it."""
        self.write(self.chance.choice(["[channels.broken]\nadapter = 7", "[channels.broken"]))
        if self.installation.run("config", "apply").returncode == 0:
            self.violations.append("a broken file was applied")
        self.done["broken file"] += 1

    def finish(self):
        """Every living process has to end up on the last revision."""
        self.close()
        self._change()
        behind = """SELECT count(*) FROM ledger_process, ledger_control
            WHERE ledger_process.revision != ledger_control.revision AND pid IN ({})"""
        until(lambda: self.installation.query(behind.format(self._pids())) == [(0,)], "the last revision")

    def _pids(self):
        leaders = [psutil.Process(process.pid) for process in self.installation.processes.values()]
        return ", ".join(str(child.pid) for leader in leaders for child in [leader, *leader.children()])

    def judge(self, stories, operations):
        """Each send ran under one revision, went where its approvers saw, and had the approvals that both asked for."""
        by_number = {story.number: story for story in stories}
        versions = {(str(UUID(str(id))), number): rest for id, number, *rest in self.installation.query(_VERSIONS)}
        for number, place, key in self.remotes.moved:
            story, setting = by_number[number], self.settings[key]
            version = operations[story.id]["version"]
            shown, terms = map(json.loads, versions[story.id, version])
            asked = max(need.get("quorum", 1) for need in terms.get("needs", [{}]))
            found = {
                "mixed revisions": place != setting.place,
                "unapproved place": not shown["base_url"].endswith(f"/place{place}"),
                "too few approvals": len(story.voters[version]) < setting.quorum,
                "completed by a change": len(story.voters[version]) < asked,
            }
            said = f"operation {number} ({story.id}) arrived at place {place} under {setting}"
            self.violations += [f"{kind}: {said}" for kind, holds in found.items() if holds]
        return self.violations
