"""Makes Slack show what the ledger says now. No content is queued, so an outage only delays it."""

import json
import logging
import time
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Min
from django.utils import timezone

from adapters import exact
from adapters.outcome import Verdict
from adapters.slack.api import ABOUT_CONTENT, LITERAL, Mark, SlackError
from approvals.slack import bursts, refusals, rendering, tracking, workspace
from approvals.slack.blocks import Drawing
from approvals.slack.models import Card, RateLimit, Topic
from approvals.slack.tracking import GATHER_FOR

logger = logging.getLogger(__name__)

OUTAGE = "outage"
PROBE_EVERY = 3.0
# Seconds between calls, and how many may come at once. Slack allows one post a second in each channel, and in a
# minute 50 updates, 50 history reads and 100 views.
LIMITS = {
    "chat.postMessage": (1.0, 3),
    "chat.update": (1.6, 12),
    "conversations.history": (3.0, 10),
    "views.publish": (1.5, 10),
}
TURN = 2.0  # seconds of work before the backlog is looked at afresh
AT_ONCE = 200
LANDS_WITHIN = 12.0  # after this long, a post that is not in the history is taken for lost
RECHECK_AFTER = 60.0  # when a card that was posted again is searched for a late duplicate
MAX_RETRY_WAIT = 15
# Seconds after each refusal in a row, which leave time to invite the bot. After the last, nothing is planned.
REFUSAL_WAITS = (10, 30, 60, 300, 900, 3600)
MAX_FAILURES = 20  # of one card while Slack works; after that, they count as refusals
HISTORY = "conversations.history"


class Pacer:
    """A limit's name is a method, for posts followed by a space and the channel."""

    def __init__(self) -> None:
        self._spent = dict(RateLimit.objects.values_list("name", "spent_until"))

    def wait(self, name: str) -> float:
        return max(0, self._spent.get(name, 0) - _leeway(name) - time.time())

    def spend(self, name: str) -> None:
        self._store(name, max(self._spent.get(name, 0), time.time()) + _limit(name)[0])

    def hold(self, name: str, seconds: float) -> None:
        self._store(name, time.time() + seconds + _leeway(name))

    def outage_wait(self) -> float:
        """While Slack is down it is probed with a read, so that waiting cards do not each become a doubtful post."""
        if OUTAGE not in self._spent or self.wait(OUTAGE):
            return self.wait(OUTAGE)
        try:
            workspace.call("auth.test")
        except SlackError as error:
            if error.is_passing:
                self.hold(OUTAGE, min(error.outcome.retry_after or PROBE_EVERY, 3600))
                return self.wait(OUTAGE)
        del self._spent[OUTAGE]
        RateLimit.objects.filter(name=OUTAGE).delete()
        return 0

    def _store(self, name: str, until: float) -> None:
        self._spent[name] = until
        RateLimit(name, until).save()


def _limit(name: str) -> tuple[float, int]:
    return LIMITS.get(name.partition(" ")[0], (0, 1))


def _leeway(name: str) -> float:
    interval, burst = _limit(name)
    return interval * (burst - 1)


def _in(seconds: float | None) -> datetime | None:
    if seconds is None:
        return None
    return timezone.now() + timedelta(seconds=seconds)


def publish(key: str = "") -> float | None:
    """One turn of the job. Returns the seconds until the next."""
    tracking.remind_reviewers()
    bursts.fold()
    pacer = Pacer()
    began = timezone.now()
    end = time.monotonic() + TURN
    due = Card.objects.filter(due_at__lte=began)
    waits = []
    # Apart, so that a backlog of updates does not hide a new request.
    posts = due.filter(ts="").order_by("created_at", "id")[:AT_ONCE]
    updates = due.exclude(ts="").order_by("due_at")[:AT_ONCE]
    for card in [*posts, *updates]:
        wait = pacer.outage_wait()
        if wait:
            return wait
        wait = pacer.wait(_limit_of(card))
        if not wait:
            if time.monotonic() > end:
                return 0
            _Publisher(card, pacer).run()
        waits.append(wait)
    upcoming = [
        Card.objects.filter(due_at__gt=began).aggregate(at=Min("due_at"))["at"],
        Card.objects.filter(remind_at__isnull=False).aggregate(at=Min("remind_at"))["at"],
    ]
    return min([*waits, *((at - timezone.now()).total_seconds() for at in upcoming if at)], default=None)


def _limit_of(card: Card) -> str:
    if card.topic == Topic.HOME:
        return "views.publish"
    return "chat.update" if card.ts else f"chat.postMessage {card.channel}"


class _Publisher:
    """Brings one card up to date, with at most one post."""

    def __init__(self, card: Card, pacer: Pacer) -> None:
        self.card = card
        self.pacer = pacer
        self.limit = ""  # the rate limit of the latest call
        self.mark = Mark("sendoff_card", card.id.hex)
        self.row = Card.objects.filter(id=card.id)
        self.untouched = self.row.filter(touches=card.touches)

    def run(self) -> None:
        card = self.card
        try:
            wait = self._search() if card.tried_at else None
            if card.ts or wait is None:
                wait = self._show() or wait
        except SlackError as error:
            self._save(due_at=_in(self._recover(error)))
        except Exception:  # one card that cannot be drawn must not hold up the others
            logger.exception("The %s could not be published", card)
            self._save(due_at=_in(min(2**card.failures, 3600)), failures=min(card.failures + 1, MAX_FAILURES))
        else:
            if not self.untouched.update(due_at=_in(wait)):
                self._save(due_at=_in(GATHER_FOR if card.topic in (Topic.SUMMARY, Topic.HOME) else 0))

    def _save(self, **fields: Any) -> bool:
        vars(self.card).update(fields)
        return bool(self.row.update(**fields))

    def _spend(self, limit: str) -> None:
        self.limit = limit
        self.pacer.spend(limit)

    def _search(self) -> float | None:
        """After a lost reply or a crash: adopt the message if it arrived. Returns a wait if that is not yet known."""
        card = self.card
        age = (timezone.now() - (card.tried_at or card.created_at)).total_seconds()
        wait = self.pacer.wait(HISTORY)
        if card.ts:
            wait = max(wait, RECHECK_AFTER - age)
        if wait > 0:
            return wait
        self._spend(HISTORY)
        try:
            api = workspace.settings().api
            found = sorted(api.find(self.mark, card.channel, card.thread_ts, card.created_at, workspace.deadline()))
        except SlackError as error:
            if error.is_passing:
                raise
            found = []  # such as for want of a scope. Two cards are safe, and better than none.
        if not card.ts and not found:
            return LANDS_WITHIN - age if age < LANDS_WITHIN else None
        if not card.ts:
            self._save(ts=found[0], shown="")
        for duplicate in (ts for ts in found if ts != card.ts):
            workspace.call("chat.delete", channel=card.channel, ts=duplicate)
        self._save(tried_at=None)
        return None

    def _show(self) -> float | None:
        card = self.card
        if card.summary_id:
            self._take_back()
            return None
        drawing = rendering.draw(card)
        if not card.ts and not drawing.live:
            self.untouched.delete()
            return None
        if not card.ts and drawing.postponed:
            return 1
        digest = exact.sha256(json.dumps([drawing.text, drawing.blocks]))
        wait = None
        if card.topic == Topic.HOME:
            if digest != card.shown:
                self._spend("views.publish")
                workspace.call("views.publish", user_id=card.key, view=rendering.as_home(drawing))
        elif not card.ts:
            wait = self._post(drawing)
        elif digest != card.shown:
            self._spend("chat.update")
            self._save(shown="")  # if the reply is lost, either could be showing
            workspace.call("chat.update", channel=card.channel, ts=card.ts, parse="none", **drawing.message())
        live = drawing.live and card.topic not in (Topic.NOTICE, Topic.REMINDER)
        self._save(shown=digest, live=live, failures=0, failure="", refusals=0, refused_at=None)
        return wait

    def _take_back(self) -> None:
        """Its group has a card now."""
        card = self.card
        if card.ts:
            self._spend("chat.update")  # deleting has the same limit
            try:
                workspace.call("chat.delete", channel=card.channel, ts=card.ts)
                self._save(ts="", shown="")
            except SlackError as error:
                if error.code != "cant_delete_message":
                    raise
                self._save(summary_id=None)  # it stays a card of its own, which is kept true
        if card.operation_id:
            tracking.track([card.operation_id])  # it may have been decided meanwhile

    def _post(self, drawing: Drawing) -> float | None:
        card = self.card
        earlier = card.tried_at
        if not self._save(tried_at=timezone.now()):  # it has just been dropped
            return None
        self._spend(_limit_of(card))
        thread = {"thread_ts": card.thread_ts, "reply_broadcast": True} if card.thread_ts else {}
        fields = drawing.message() | thread | LITERAL
        try:
            posted = workspace.call("chat.postMessage", channel=card.channel, metadata=self.mark.metadata(), **fields)
        except SlackError as error:
            if error.verdict is not Verdict.UNKNOWN:
                self._save(tried_at=earlier)
            raise
        self._save(ts=posted["ts"], channel=posted["channel"], tried_at=earlier and card.tried_at)
        # The channel has just taken a post, so what kept the others out may be gone.
        Card.objects.filter(refused_at__isnull=False, channel=card.channel, ts="", text_only=False).touch()
        return RECHECK_AFTER if earlier else None

    def _recover(self, error: SlackError) -> float | None:
        """Returns the seconds until this card is tried again, or None if that takes another event."""
        card = self.card
        if error.verdict is Verdict.RATE_LIMITED:
            wait = min(error.outcome.retry_after or 10, 3600)
            self.pacer.hold(self.limit, wait)
            return wait
        if error.code == "message_not_found":  # somebody deleted it; it comes back only if it still waits
            self._save(ts="", shown="", tried_at=None)
            return 0
        if error.code in ABOUT_CONTENT and card.topic != Topic.HOME and not card.text_only:
            logger.warning("The %s is made plainer: %s", card, error)
            self._save(brief=True, text_only=card.brief)
            return 0
        if str(error) != card.failure:
            logger.warning("Slack did not take the %s: %s", card, error)
        self._save(failure=str(error))
        if error.is_passing and error.verdict is not Verdict.OVER_QUOTA:
            self.pacer.hold(OUTAGE, 0)  # so that Slack is probed before the next card
            if card.failures < MAX_FAILURES:
                self._save(failures=card.failures + 1)
                return min(2 ** (card.failures - 1), MAX_RETRY_WAIT)
        return self._take_refusal(error)

    def _take_refusal(self, error: SlackError) -> float | None:
        card = self.card
        if card.topic == Topic.HOME:  # it is drawn again whenever it is opened
            return None
        self._save(refusals=card.refusals + 1, refused_at=timezone.now())
        if not card.ts:
            refusals.tell_main_channel(card.channel, str(error))
        cannot_be_changed = card.ts and error.verdict in (Verdict.INVALID, Verdict.BLOCKED)
        if cannot_be_changed or error.code in ABOUT_CONTENT or card.refusals > len(REFUSAL_WAITS):
            return None
        return REFUSAL_WAITS[card.refusals - 1]
