"""The fields that each action takes. They are the schemas of the REST API and of the MCP tools."""

from email.utils import parseaddr
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, Field, StrictBool, StringConstraints, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from adapters.base import TEN_YEARS
from approvals.actions.schedule import SendAt
from content.intake import Blankable, Loose, Whole

Label = Annotated[str, StringConstraints(min_length=1, max_length=255)]
Comment = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)]
Count = Annotated[Whole, Field(ge=0, le=2**31 - 1)]
VersionNumber = Annotated[Whole, Field(ge=1, le=2**31 - 1, description="The version that you saw")]
# Checked against the channel's own schema, once the channel is known.
RawPayload = Annotated[Any, WithJsonSchema({"type": "object"})]


def _address(text: str) -> str:
    return (parseaddr(text)[1] if "<" in text else text).strip().lower()


class Source(Loose):
    name: str = Field(max_length=500, description="Where it came from: a URL, a file, a query")
    text: str


class Submission(Loose):
    channel: str = Field(max_length=255, description="Which channel delivers it")
    payload: RawPayload = Field(description="What to deliver, in the channel's schema")
    key: Blankable[Label] = Field(None, description="Your own id for this action. Repeating it is safe")
    run: Blankable[Label] = Field(None, description="Groups the operations of one piece of work")
    title: str = Field("", max_length=500, description="One line for the reviewer")
    reason: str = Field("", max_length=10_000, description="Why you propose this")
    warnings: list[Annotated[str, Field(max_length=2000)]] = Field(
        [], max_length=50, description="What may be wrong with it"
    )
    sources: list[Source] = Field([], max_length=100, description="The material that it rests on")
    requested_by: Annotated[str, Field(max_length=320), AfterValidator(_address)] = Field(
        "", description="The mail address of the person who asked you for this"
    )
    expires_in: Blankable[Annotated[Whole, Field(ge=1, le=TEN_YEARS)]] = Field(
        None, description="Seconds after which it must not be sent any more"
    )
    send_at: SendAt = Field(
        None, description="When to send it, in ISO 8601 with an offset. Leave it out to send it once it is approved"
    )
    repeat_of: Blankable[UUID] = Field(None, description="The identical operation that this deliberately repeats")
    after: Blankable[UUID] = Field(None, description="An operation of yours that must be sent first")
    callback_url: Blankable[Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]] = Field(
        None, description="Gets one POST when the wait is over. It must be under a prefix that an admin allowed you"
    )


class Revision(Loose):
    version: VersionNumber
    payload: RawPayload = Field(description="The whole new payload")
    sources: list[Source] | None = Field(None, max_length=100, description="Replaces the earlier sources")
    send_at: SendAt = Field(None, description="A new time, or `now` to clear it. Leave it out to keep the time")


class Shown(Loose):
    """What the person was looking at. Whatever is given must still be so, or nothing is done."""

    version: VersionNumber | None = None
    digest: Label | None = Field(None, description="The operation's `digest`, or its start, when you looked at it")
    seen: Label | None = Field(None, description="The operation's `review.mark` when you looked at it")
    attempts: Count | None = Field(None, description="The count of attempts that you saw. Needed to decide on a resend")


class DecisionInput(Shown):
    version: VersionNumber
    review_round: SkipJsonSchema[Count | None] = None
    decision: Literal["approve", "reject", "request_changes", "revoke", "edit", "answer"]
    comment: Comment = ""
    answer: Any = Field(None, description="With `answer`: one of the question's choices, or what fits its schema")
    payload: RawPayload = Field(
        None, description="With `approve`, your edit, approved at once. With `edit`, only saved"
    )
    send_at: SendAt = Field(None, description="An edit of the time, with or without a `payload`. `now` clears it")
    sends: StrictBool | None = Field(
        None, description="With `approve` and a `payload`: whether you expect your approval to complete the quorum"
    )


class Resolution(Shown):
    resolution: Literal["delivered", "not_delivered", "resend", "abandon"]
    note: Comment = Field(min_length=1, description="What you checked")
    attempts: Count = Field(description="The count of attempts that you saw")


class DecisionItem(DecisionInput):
    id: UUID


class ResolutionItem(Resolution):
    id: UUID
