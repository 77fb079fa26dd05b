"""The channels that a caller may use, for the REST API and for MCP."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from ninja import Router
from pydantic import BaseModel, Field

from approvals.config import config
from approvals.permissions import Caller
from ledger import processes
from ledger.config import Channel
from ledger.models import Control, Upstream
from sendoff.api.endpoints import caller_of, described, reply

router = Router(tags=["Channels"])

_STILL_OPEN = "You may still submit: what is approved waits, and goes when the channel recovers."


class ChannelView(BaseModel):
    name: str
    adapter: str
    payload_schema: dict[str, Any] = Field(alias="schema", description="The JSON Schema of its payloads")
    performed_by_agent: bool = Field(description="The agent claims and performs the approved call itself")
    fallback: str | None
    degraded: bool
    message: str = Field(description="Why it is degraded, in words for a model")


class ChannelList(BaseModel):
    items: list[ChannelView]


def channels_for(caller: Caller) -> list[dict[str, Any]]:
    now, paused, working = timezone.now(), Control.objects.get().paused, processes.a_worker_is_acting()
    upstreams = Upstream.objects.in_bulk(list(config().routes))

    def view(channel: Channel) -> dict[str, Any]:
        served = working or not channel.adapter.is_delivered_by_sendoff
        trouble = _trouble(upstreams.get(channel.name, Upstream()), now, paused=paused, served=served)
        message = f"{trouble} {_STILL_OPEN}" if trouble else channel.adapter.current_problem()
        return {
            "name": channel.name,
            "adapter": channel.config.adapter,
            "schema": channel.adapter.schema(),
            "performed_by_agent": channel.adapter.performed_by_agent,
            "fallback": channel.config.fallback,
            "degraded": bool(message),
            "message": message,
        }

    return [view(channel) for channel in config().routes.values() if caller.may_use(channel.name)]


def _trouble(upstream: Upstream, now: datetime, *, paused: bool, served: bool) -> str:
    if paused or upstream.paused:
        return "An admin has paused it."
    if upstream.breaker(now) != "closed":
        return f"Its last {upstream.failures} calls failed, so it is held back."
    if upstream.over_quota:
        return "Its account's quota is used up."
    if upstream.on_hold(now):
        return "The remote has asked it to slow down."
    return "" if served else "No worker is running."


@router.get("/channels", by_alias=True, **described(ChannelList))
def list_channels(request: HttpRequest) -> HttpResponse:
    """The channels that this token may use, each with its payload schema and whether it is degraded."""
    return reply({"items": channels_for(caller_of(request))})
