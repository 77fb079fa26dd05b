"""What people made of an agent's proposals, for the REST API and for MCP."""

from typing import Annotated, Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, BeforeValidator, Field

from approvals.actions import Refusal
from approvals.actions.answers import forbidden
from approvals.config import absolute
from approvals.learning import examples
from approvals.learning.models import Outcome
from approvals.permissions import Caller
from content import intake
from ledger.audit.export import MEDIA_TYPES
from ledger.models import Agent
from sendoff.api.endpoints import PROBLEMS, Problem, caller_of, described, reply

router = Router(tags=["Reviews"])

EXPORTED_AT_ONCE = 1000
_NAME = r"^[^\x00]*$"
_OUTCOMES = f"^(({'|'.join(Outcome.values)})(,|$))*$"


def _joined(value: Any) -> Any:
    """A model may give a list, or put spaces after its commas."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ",".join(value)
    return value.replace(" ", "").lower() if isinstance(value, str) else value


class Choice(intake.Loose):
    channel: str = Field("", max_length=255, pattern=_NAME, description="Only this channel")
    outcome: Annotated[str, Field(max_length=100, pattern=_OUTCOMES), BeforeValidator(_joined)] = Field(
        "", description="Only these, joined by commas: approved (untouched), edited, sent_back, rejected"
    )
    cursor: intake.Blankable[UUID] = Field(None, description="The `next` of the page before")


class ExportChoice(Choice):
    agent: str = Field("", max_length=255, pattern=_NAME, description="With an admin's token: whose reviews")


class PageChoice(ExportChoice):
    limit: int = Field(20, ge=1, le=100)


class ReviewPage(BaseModel):
    items: list[examples.Example]
    next: UUID | None = Field(description="Give it as `cursor`. A page may be short, or even empty, before the end")


def reviews_for(caller: Caller, choice: Choice, limit: int, agent: str = "") -> dict[str, Any]:
    agent_id = _agent_for(caller, agent).pk
    if choice.channel and not caller.may_use(choice.channel):
        raise forbidden(f"This token may use only these channels: {', '.join(caller.channels)}.")
    channels = (choice.channel,) if choice.channel else caller.channels
    query = examples.Query(agent_id, channels, list(filter(None, choice.outcome.split(","))))
    items, following = examples.page(query, limit, choice.cursor)
    return {"items": items, "next": following}


def _agent_for(caller: Caller, name: str) -> Agent:
    if isinstance(caller.who, Agent):
        if name not in ("", caller.who.name):
            raise forbidden("An agent gets only its own reviews.")
        return caller.who
    if not caller.reads_all:
        raise forbidden("Reviews are for their agent, and for admins and auditors.")
    if not name:
        intake.raise_faults([(("agent",), "is needed with a person's token")])
    agent = Agent.objects.filter(name=name).first()
    if agent is None:
        raise Refusal(404, "not_found", "There is no such agent.")
    return agent


@router.get("/reviews", **described(ReviewPage))
def list_reviews(request: HttpRequest, choice: Query[PageChoice]) -> HttpResponse:
    """Your proposals beside what people approved, with their comments, newest first. For examples in a prompt."""
    return reply(reviews_for(caller_of(request), choice, choice.limit, choice.agent))


@router.get("/reviews.jsonl", response={200: None, PROBLEMS: Problem})
def export_reviews(request: HttpRequest, choice: Query[ExportChoice]) -> HttpResponse:
    """The same items, one to a line, up to 1,000 or 2 MB. If there may be more, the `Link` header leads to them."""
    found = reviews_for(caller_of(request), choice, EXPORTED_AT_ONCE, choice.agent)
    response = HttpResponse(examples.as_jsonl(found["items"]), MEDIA_TYPES["jsonl"])
    if found["next"]:
        query = request.GET.copy()
        query["cursor"] = str(found["next"])
        response["Link"] = f'<{absolute("/api/v1/reviews.jsonl")}?{query.urlencode()}>; rel="next"'
    return response
