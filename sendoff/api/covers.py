"""Cover for people who are away, with a person's token."""

from datetime import datetime
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Path, Router
from pydantic import BaseModel, Field

from approvals.actions import cover
from approvals.models import Cover
from sendoff.api.endpoints import body_of, caller_of, described, fields_of, reply

router = Router(tags=["Cover"])


class CoverView(BaseModel):
    id: int
    absent: str
    colleague: str
    starts_at: datetime
    ends_at: datetime
    awaiting_consent: list[str] = Field(description="Groups that the colleague decides for only once an admin consents")


class CoverList(BaseModel):
    items: list[CoverView]


def _view(found: Cover) -> dict[str, Any]:
    return fields_of(found, CoverView, absent=found.absent.email, colleague=found.colleague.email)


@router.get("/covers", **described(CoverList))
def list_covers(request: HttpRequest) -> HttpResponse:
    """Those that have not ended: your own or, for an admin, all."""
    return reply({"items": [_view(each) for each in cover.visible(caller_of(request))]})


@router.post("/covers", **described(CoverView, cover.NewCover, statuses=[201]))
def arrange_cover(request: HttpRequest) -> HttpResponse:
    """Name a colleague who decides for you while you are away."""
    return reply(_view(cover.arrange(caller_of(request), body_of(request))), 201)


@router.post("/covers/{int:id}/consent", **described(CoverView))
def consent_to_cover(request: HttpRequest, id: int = Path(..., lt=2**31)) -> HttpResponse:
    """For an admin other than the colleague."""
    return reply(_view(cover.consent(caller_of(request), id)))


@router.post("/covers/{int:id}/end", **described(CoverView))
def end_cover(request: HttpRequest, id: int = Path(..., lt=2**31)) -> HttpResponse:
    """End it before its time. Votes that were cast under it stand."""
    return reply(_view(cover.end(caller_of(request), id)))
