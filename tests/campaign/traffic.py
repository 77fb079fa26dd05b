"""Agents and reviewers that race each other, and remember what they were told."""

import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import httpx

from tests.campaign.remotes import CHANNELS, MOVING
from tests.helpers import mail, until


@dataclass
class Story:
    """One operation, as its agent and reviewer know it."""

    number: int
    channel: str
    refused: bool  # its remote always refuses it
    id: str = ""
    ids_seen: set = field(default_factory=set)
    offered: set = field(default_factory=set)  # variants that a reviewer asked to approve, whatever the answer
    approved: bool = False  # an approval was acknowledged, and nothing was done to undo it
    voided: set = field(default_factory=set)  # variants whose approval was acknowledged to be void
    voters: dict = field(default_factory=lambda: defaultdict(set))  # who asked to approve each version


class Traffic:
    def __init__(self, installation, second_reviewer, seed):
        self.reviewers = [installation.admin, second_reviewer]
        self.installation, self.seed, self._rivals = installation, seed, ThreadPoolExecutor(32)

    def call(self, token, path, body=None):
        """Like any careful client, it sends the same request again until there is an answer."""

        def answered():
            with suppress(httpx.TransportError):
                if (response := self.installation.api(token, path, body)).status_code != 503:
                    assert response.status_code < 500, f"{path}: {response.text}"
                    return response
            return time.sleep(0.2)

        return until(answered, f"an answer to {path}", 120)

    def play(self, number):
        chance = random.Random(f"{self.seed}/{number}")
        play = _Play(self, Story(number, chance.choice(CHANNELS), refused=chance.random() < 0.02))
        play.submit()
        plots = {
            play.approve: 55,
            play.edit_and_approve: 5,
            lambda: play.race(play.approve, play.approve, play.submit): 10,
            lambda: play.race(play.approve, play.revise): 8,
            lambda: play.race(play.approve, play.reject): 4,
            lambda: play.race(play.approve, play.cancel): 4,
            lambda: (play.approve(), time.sleep(chance.random() / 50), play.revoke()): 8,
            lambda: (play.revise(), play.approve()): 3,  # from a stale page
            lambda: (play.revise(), play.approve(2, "revised")): 3,
        }
        if play.story.channel == MOVING:
            plots = {lambda: play.vote_in_turn(chance): 1}
        chance.choices(list(plots), plots.values())[0]()
        if chance.random() < 0.2:
            play.submit()
        return play.story


class _Play:
    def __init__(self, traffic, story):
        self.traffic, self.story, self.contested = traffic, story, False
        self.agent, self.reviewer = traffic.installation.agent, traffic.installation.admin

    def payload(self, variant):
        mark = f"{self.story.number}/{variant}"
        if self.story.channel in ("mail", "graph"):
            return mail(mark, to=["gone@example.test" if self.story.refused else "hana@example.test"])
        return {"path": "/effects", "json": {"mark": mark, "refuse": self.story.refused}}

    def race(self, *moves):
        for move in [self.traffic._rivals.submit(move) for move in moves]:
            move.result()

    def submit(self):
        body = {"channel": self.story.channel, "key": str(self.story.number), "payload": self.payload("first")}
        self.story.id = self.traffic.call(self.agent, "/operations", body).raise_for_status().json()["id"]
        self.story.ids_seen.add(self.story.id)

    def act(self, token, action, **body):
        return self.traffic.call(token, f"/operations/{self.story.id}/{action}", body).status_code == 200

    def approve(self, version=1, variant="first", **fields):
        self.story.offered.add(variant)
        if self.act(self.reviewer, "decision", version=version, decision="approve", **fields):
            self.story.approved = not self.contested or version == 2

    def vote_in_turn(self, chance):
        """One reviewer or both, each on the version of the moment. A change may void what they did, or come after."""
        self.story.offered.add("first")
        for reviewer in chance.sample(self.traffic.reviewers, chance.choice([1, 2, 2])):
            version = self.traffic.call(reviewer, f"/operations/{self.story.id}").json()["version"]
            self.story.voters[version].add(reviewer)
            self.act(reviewer, "decision", version=version, decision="approve")
            time.sleep(chance.random() / 10)

    def edit_and_approve(self):
        self.approve(1, "edited", payload=self.payload("edited"))
        now = self.traffic.call(self.reviewer, f"/operations/{self.story.id}").json()
        if (now["state"], now["version"], now["edited"]) == ("pending", 2, True):  # a new warning held its approval
            self.approve(2, "edited")

    def undo(self, token, action, **body):
        self.contested = True
        if self.act(token, action, **body):
            self.story.voided.add("first")
        self.story.approved = False

    def revise(self):
        self.undo(self.agent, "revise", version=1, payload=self.payload("revised"))

    def cancel(self):
        self.undo(self.agent, "cancel")

    def reject(self):
        self.undo(self.reviewer, "decision", version=1, decision="reject")

    def revoke(self):
        self.undo(self.reviewer, "decision", version=1, decision="revoke")
