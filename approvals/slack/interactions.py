"""What a person did in Slack, read from its payload, and the ways to react."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from uuid import UUID

import msgspec

from approvals.slack.members import Member
from ledger.models import Operation


class Verb(StrEnum):
    """The `action_id` of a button, or the `callback_id` of a modal."""

    APPROVE = "approve"
    ANSWER = "answer"
    REJECT = "reject"
    REQUEST_CHANGES = "request_changes"
    EDIT = "edit"
    REVOKE = "revoke"
    REVIEW = "review"
    NEXT = "next"
    SETTLE = "settle"
    DELIVERED = "delivered"
    NOT_DELIVERED = "not_delivered"
    RESEND = "resend"
    ABANDON = "abandon"
    DISMISS = "dismiss"
    LINK = "link"
    HOME = "home"
    TEST = "test"


RESOLUTIONS = (Verb.DELIVERED, Verb.NOT_DELIVERED, Verb.RESEND, Verb.ABANDON, Verb.DISMISS)


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a button or a modal showed. Slack hands it back, so a click counts only for that."""

    id: UUID
    version: int
    review_round: int = msgspec.field(name="ballot")  # the key on cards that are already posted
    attempts: int
    digest: str  # after a restore from a backup, a version's number can come to mean other content
    queue: bool = False  # reached from a list rather than from its card, so the next one is offered afterwards
    seen: str = ""  # stands for the warnings that were shown beside it
    sends: bool = False  # its approval was promised to be the last one needed
    updated: bool = False  # its form took the place of another view, so a null does not prove an empty input
    choice: int | None = None  # the position of the answer that its button gives

    @classmethod
    def of(cls, operation: Operation, **more: Any) -> "Target":
        digest = operation.digest[:24]
        return cls(operation.id, operation.version, operation.review_round, operation.attempts, digest, **more)

    @property
    def shown(self) -> dict[str, Any]:
        """For an action, which refuses if any of it has changed."""
        return {"version": self.version, "digest": self.digest, "attempts": self.attempts}

    @property
    def comment_id(self) -> str:
        """When a view is updated, Slack keeps what was typed under the same block id. So each request has its own."""
        return f"comment {self.id} {self.version} {self.review_round}"

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class Input:
    """One input of a modal, as Slack reports it."""

    label: str
    initial: str
    text: str | None  # what was typed or chosen; None if Slack reports nothing
    ticked: list[str]  # of a list that takes several choices


@dataclass(frozen=True)
class Interaction:
    member: Member
    verb: Verb
    place: str  # "message", "modal" or "home" for a button; "form" for a submitted modal; "tab" for opening Home
    target: Target | None = None
    inputs: dict[str, Input] = field(default_factory=dict)  # by block id
    trigger_id: str = ""
    response_url: str = ""
    channel: str = ""
    view_id: str = ""

    @property
    def decides(self) -> bool:
        return self.place == "form" or self.verb in (Verb.APPROVE, Verb.ANSWER, Verb.REVOKE, *RESOLUTIONS)

    @property
    def entered(self) -> list[Input]:
        """The inputs that hold something of the person's own."""
        return [each for each in self.inputs.values() if each.text and each.text.strip() != each.initial.strip()]

    def typed(self, block_id: str) -> str:
        if block_id not in self.inputs:
            return ""
        return self.inputs[block_id].text or ""


@dataclass(frozen=True)
class Say:
    """Words for this person alone."""

    text: str
    buttons: Sequence[dict[str, Any]] = ()
    routine: bool = False  # the card will show as much
    unsaved: Sequence[Input] = ()  # what they typed into a form that is now gone


@dataclass(frozen=True)
class Show:
    view: dict[str, Any]
    summary: str = ""  # said instead, if it is too late to show the view


@dataclass(frozen=True)
class Errors:
    by_block: dict[str, str]


Reaction = Say | Show | Errors | None


def read(payload: Any) -> Interaction | None:
    """None for whatever asks nothing of Sendoff, such as the click on a link."""
    try:
        return _READERS[payload["type"]](payload)
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.DecodeError):
        return None


def _member(payload: dict[str, Any]) -> Member:
    # `team.id` is where the app is installed, whoever clicks.
    return Member(str(payload["user"].get("team_id") or ""), str(payload["user"]["id"]))


def _target(text: str | None) -> Target | None:
    return msgspec.json.decode(text, type=Target) if text else None


def _inputs(view: dict[str, Any]) -> dict[str, Input]:
    drawn = {block.get("block_id"): block for block in view.get("blocks", [])}
    inputs = {}
    for block_id, entries in view.get("state", {}).get("values", {}).items():
        [entry] = entries.values()
        block = drawn.get(block_id, {})
        element = block.get("element", {})
        text = (entry.get("selected_option") or entry).get("value", entry.get("selected_date"))
        inputs[block_id] = Input(
            label=str(block.get("label", {}).get("text", block_id)),
            initial=str(element.get("initial_value") or element.get("initial_option", {}).get("value", "")),
            text=text if isinstance(text, str) else None,
            ticked=[str(option["value"]) for option in entry.get("selected_options") or []],
        )
    return inputs


def _click(payload: dict[str, Any]) -> Interaction:
    action = payload["actions"][0]
    view = payload.get("view") or {}
    return Interaction(
        _member(payload),
        Verb(action["action_id"].partition(" ")[0]),  # the buttons of one block need different ids
        view.get("type", "message"),
        _target(action.get("value")),
        _inputs(view),
        payload.get("trigger_id") or "",
        payload.get("response_url") or "",
        (payload.get("channel") or {}).get("id", ""),
        view.get("id", ""),
    )


def _submission(payload: dict[str, Any]) -> Interaction:
    view = payload["view"]
    target = _target(view.get("private_metadata"))
    return Interaction(_member(payload), Verb(view["callback_id"]), "form", target, _inputs(view))


def _event(payload: dict[str, Any]) -> Interaction | None:
    event = payload["event"]
    if event["type"] != "app_home_opened" or event.get("tab") != "home":
        return None
    return Interaction(Member(str(payload["team_id"]), str(event["user"])), Verb.HOME, "tab")


_READERS = {"block_actions": _click, "view_submission": _submission, "event_callback": _event}
