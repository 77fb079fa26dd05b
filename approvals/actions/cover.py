"""A reviewer who is away names a colleague and dates. `approvals.policies.quorum` says how their votes count."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from pydantic import AwareDatetime, Field, StringConstraints

from approvals.actions.answers import Refusal, forbidden, invalid, parsed
from approvals.actions.controls import note
from approvals.models import Cover, Person
from approvals.permissions import Caller
from content import intake

LONGEST = timedelta(days=366)
_Email = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=254)]


class NewCover(intake.Loose):
    colleague: _Email = Field(description="The address of the person who decides meanwhile")
    starts_at: intake.Blankable[AwareDatetime] = Field(None, description="With an offset; by default, now")
    ends_at: AwareDatetime = Field(description="With an offset. It ends by itself then")
    absent: intake.Blankable[_Email] = Field(None, description="Who is away, if an admin arranges it for another")


def _person_of(caller: Caller) -> Person:
    if not isinstance(caller.who, Person) or caller.channels:
        raise forbidden("Cover is between people, and concerns all channels. This token cannot be used for it.")
    return caller.who


def visible(caller: Caller) -> QuerySet[Cover]:
    """Those that have not ended: one's own or, for an admin or an auditor, all."""
    me = _person_of(caller)
    if me.reads_all:
        return Cover.objects.unended()
    return Cover.objects.unended().filter(Q(absent=me) | Q(colleague=me))


def may_consent(person: Person, cover: Cover) -> bool:
    """As with groups, no admin gives themselves more."""
    return person.is_admin and person != cover.colleague


def may_end(person: Person, cover: Cover) -> bool:
    return person.is_admin or person in (cover.absent, cover.colleague)


@transaction.atomic
def arrange(caller: Caller, body: Any) -> Cover:
    """`body` has the fields of `NewCover`. An admin who arranges it thereby consents."""
    me = _person_of(caller)
    if not me.can_decide:
        raise forbidden("You decide nothing, so you need no cover.")
    fields = parsed(NewCover, body)
    if fields.absent not in (None, me.email) and not me.is_admin:
        raise forbidden("Only an admin arranges cover for somebody else.")
    absent, colleague = _lock_pair(fields.absent or me.email, fields.colleague)
    starts_at = _checked_start(fields)
    for other in Cover.objects.unended().filter(absent=absent, starts_at__lt=fields.ends_at, ends_at__gt=starts_at):
        if (other.colleague, other.ends_at) == (colleague, fields.ends_at) and other.starts_at <= starts_at:
            return other  # asked for twice
        message = f"{other.colleague} already covers for {absent} on some of those days. End that cover first."
        raise Refusal(409, "overlap", message)
    cover = Cover.objects.create(absent=absent, colleague=colleague, starts_at=starts_at, ends_at=fields.ends_at)
    for person in (absent, colleague):
        person.covers_end_at = max(person.covers_end_at or cover.ends_at, cover.ends_at)
        person.save(update_fields=["covers_end_at"])
    _note(caller.actor, "cover.arranged", cover, starts_at=cover.starts_at, ends_at=cover.ends_at)
    if may_consent(me, cover):
        _grant(caller, cover)
    return cover


def _lock_pair(absent: str, colleague: str) -> tuple[Person, Person]:
    """So that two requests at once cannot overlap."""
    locked = Person.objects.select_for_update(no_key=True).filter(email__in=[absent, colleague]).order_by("id")
    found = {person.email: person for person in locked if person.can_decide}
    for name, email in (("absent", absent), ("colleague", colleague)):
        if email not in found:
            raise _fault(name, "is not the address of an active reviewer or admin")
    if absent == colleague:
        raise _fault("colleague", "must be someone other than the one who is away")
    return found[absent], found[colleague]


def _checked_start(fields: NewCover) -> datetime:
    """Never in the past, or it would change how earlier votes count."""
    now = timezone.now()
    starts_at = max(fields.starts_at or now, now)
    if fields.ends_at <= now:
        raise _fault("ends_at", "has passed")
    if fields.ends_at <= starts_at:
        raise _fault("ends_at", "comes before the start")
    if fields.ends_at - now > 2 * LONGEST or fields.ends_at - starts_at > LONGEST:
        raise _fault("ends_at", "is too far off: a cover lasts at most a year, and ends within two")
    return starts_at


def _fault(name: str, message: str) -> Refusal:
    return invalid([intake.fault((name,), message)])


@transaction.atomic
def consent(caller: Caller, id: int) -> Cover:
    """To the groups that the absent one has now. One that they join later needs a consent of its own."""
    cover = _lock(caller, id)
    if not may_consent(_person_of(caller), cover):
        raise forbidden("That takes an admin other than the one who covers.")
    _grant(caller, cover)
    return cover


def _grant(caller: Caller, cover: Cover) -> None:
    groups = cover.awaiting_consent
    if groups:
        cover.granted = sorted({*cover.granted, *groups})
        cover.save(update_fields=["granted"])
        _note(caller.actor, "cover.consented", cover, groups=groups)


@transaction.atomic
def end(caller: Caller, id: int) -> Cover:
    """Before its time. Votes that were cast under it stand."""
    cover = _lock(caller, id)
    if not may_end(_person_of(caller), cover):
        raise forbidden("Only one of the two, or an admin, ends a cover.")
    cover.ends_at = timezone.now()
    cover.save(update_fields=["ends_at"])
    _note(caller.actor, "cover.ended", cover)
    return cover


def end_all_of(actor: str, person: Person) -> None:
    """For one who can no longer decide. Getting that back brings no cover back."""
    now = timezone.now()
    for cover in Cover.objects.filter(Q(absent=person) | Q(colleague=person), ends_at__gt=now):
        cover.ends_at = now
        cover.save(update_fields=["ends_at"])
        _note(actor, "cover.ended", cover)


def _lock(caller: Caller, id: int) -> Cover:
    cover = visible(caller).select_for_update(no_key=True, of=["self"]).filter(pk=id).first()
    if cover is None:
        raise Refusal(404, "not_found", "There is no such cover, or it has already ended.")
    return cover


def _note(actor: str, kind: str, cover: Cover, **facts: Any) -> None:
    note(actor, kind, cover=cover.id, absent=cover.absent.email, colleague=cover.colleague.email, **facts)
