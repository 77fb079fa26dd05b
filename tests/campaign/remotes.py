"""Remotes that misbehave at random, and log what really took effect."""

import random
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress

from tests.fakes import graph, smtp
from tests.fakes.http import DROP, FAILING_200S, Answer, Receiver
from tests.helpers import http_channel, smtp_channel, until

MOVING = "moving"  # see reconfiguring.py
CHANNELS = ("plain", "keyed", "listed", "mail", "graph", MOVING)
TIMEOUT = 2

# What happens to a request: (weight, whether it takes effect, seconds before that, the answer)
_FATES = [
    (70, True, 0, 200),
    (14, True, 0.3, 200),  # slow, so that kills land in the middle of sends
    (3, True, 0, DROP),
    (1, False, 0, DROP),
    (1, True, 0, 502),
    (1, False, 0, 502),
    (0.5, True, TIMEOUT + 1, 200),  # takes effect after the sender has given up
    (4, False, 0, 503),
    (1, False, 0, Answer(429, headers={"Retry-After": "0"})),
    (0.1, False, 0, Answer(429, headers={"Retry-After": "1"})),
    *((0.2, False, 0, answer) for answer in FAILING_200S),
    (0.5, True, 0, Answer(200, {"ok": True, "errors": [], "note": "error"})),  # only holds the words of a failure
]
_MAIL_FAULTS = {
    "RCPT": {"450 4.2.0 later": 3, smtp.DROP: 1},
    "DOT": {smtp.DROP: 4, "451 4.3.0 later": 2, smtp.TOO_MANY_CONNECTIONS: 1, smtp.OVER_QUOTA: 0.1},
}

# What happens to a request to Graph, in the form of `_FATES`. None is Graph's own answer.
_GRAPH_FATES = [
    (80, True, 0, None),
    (6, True, 0.2, None),
    (5, True, 0, DROP),
    (1, False, 0, DROP),
    (1, True, 0, graph.error(504, "UnknownError", "Gateway timeout")),
    (1, False, 0, graph.error(503, "ErrorMailboxStoreUnavailable", "The mailbox database is unavailable.")),
    (0.3, True, TIMEOUT + 0.5, None),
    (0.5, False, 0, graph.throttled(seconds=0)),
]


class _Graph(graph.Graph):
    def __init__(self, chance):
        self.chance = chance
        super().__init__(transit=0.3, per_minute=100_000, quota=1_000_000)

    def answer(self, request):
        [(_, applies, delay, answer)] = self.chance.choices(_GRAPH_FATES, [fate[0] for fate in _GRAPH_FATES])
        time.sleep(delay)
        own_answer = self.handle(request) if applies else None
        return answer or own_answer

    def _send(self, item):
        if "gone@example.test" in item.recipients:
            return graph.error(400, "ErrorInvalidRecipients", "At least one recipient is not valid.")
        return super()._send(item)


class _MailServer(smtp.MailServer):
    def __init__(self, chance):
        self.chance = chance
        super().__init__(connections=3)

    def next_step(self, step):
        odds = _MAIL_FAULTS.get(step, {})
        return self.chance.choices([None, *odds], [95, *odds.values()])[0]


class Remotes:
    """Content carries a mark, "OPERATION/VARIANT". The logs are of marks."""

    def __init__(self, seed):
        self._chance, self._lock = random.Random(seed), threading.Lock()
        self._effects, self._applied = [], set()
        self.moved = []  # what took effect on the moving channel: the operation's number, the place and the key
        self.http, self.mail = Receiver(self._answer), _MailServer(self._chance)
        self.graph = _Graph(self._chance)

    def channels(self, concurrency):
        """Two of them state a limit on attempts, and three leave it to the default."""
        stated = f"retry = {{ attempts = 6, timeout = {TIMEOUT}, backoff = 0.1 }}"
        default = f"retry = {{ timeout = {TIMEOUT}, backoff = 0.1 }}"
        breaker = "breaker = { threshold = 20, cooldown = 1 }"
        http = [breaker, f"concurrency = {concurrency}", "not_applied = [429, 503]"]
        return [
            http_channel(self.http, default, *http, name="plain"),
            http_channel(self.http, stated, *http, "idempotency.retention = 86400", name="keyed"),
            http_channel(self.http, stated, *http, 'lookup.path = "/requests/{id}"', name="listed"),
            smtp_channel(self.mail, default, breaker),
            self.graph.channel(
                default, breaker, "lookup.absent_after = 3", "rate = { count = 1000, per = 1 }", name="graph"
            ),
        ]

    def _answer(self, request):
        [(_, applies, delay, answer)] = self._chance.choices(_FATES, [fate[0] for fate in _FATES])
        if request.method == "GET":
            found = request.path.rpartition("/")[2] in self._applied
            if applies and answer not in (DROP, 502):
                return 200 if found else 404
            return answer
        if request.json["refuse"]:
            return 422
        time.sleep(delay)
        with self._lock:
            repeated = request.headers.get("Idempotency-Key") in self._applied
            if applies and not repeated:
                self._applied.add(request.headers["X-Request-Id"])
                self._effects.append(request.json["mark"])
                if key := request.headers.get("X-Key"):
                    named = (request.json["mark"], request.path, key)
                    self.moved.append([int(re.search(r"\d+", text)[0]) for text in named])
        return answer

    def refuse_connections(self, seconds):
        def reopened():
            with suppress(OSError):
                return Receiver(self._answer, port=self.http.port)

        self.http.close()
        time.sleep(seconds)
        self.http = until(reopened, "the receiver's port")

    def effects(self):
        """For each operation's number, the variants that took effect."""
        found = defaultdict(list)
        mails = [mail.subject for mail in self.mail.mails] + [item.message["Subject"] for item in self.graph.delivered]
        for mark in self._effects + mails:
            number, variant = mark.split("/")
            found[int(number)].append(variant)
        return found

    def close(self):
        self.http.close()
        self.mail.close()
        self.graph.close()
