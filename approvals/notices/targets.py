"""Setting up where phones are rung. `actor` has been authorised by the interface."""

from django.db import transaction

from approvals.actions.answers import Refusal, invalid, parsed
from approvals.actions.controls import note
from approvals.config import absolute
from approvals.models import Person
from approvals.notices import services
from approvals.notices.models import Reader, Target
from content import intake
from ledger import jobs
from ledger.config import GroupName

PUSH = "notices.push"


class _Group(intake.Loose):
    to: GroupName


def add(actor: str, to: str, url: str) -> Target:
    """`to` is a person's address, or the name of a group."""
    target = Target()
    if "@" in to:
        target.person = Person.objects.filter(email=intake.printable(to).strip().lower()).first()
        if target.person is None:
            raise invalid([intake.fault(("to",), f"{to} has no account")])
    else:
        target.group = parsed(_Group, {"to": to}).to
    url = url.strip()
    try:
        target.service = services.name_of(url)
    except services.Unusable as error:
        raise invalid([intake.fault(("url",), str(error))]) from None
    if any(other.url == url for other in Target.objects.filter(person=target.person, group=target.group)):
        raise Refusal(409, "exists", f"That is already a target of {target.whose}.")
    target.url = url
    with transaction.atomic():
        target.save()
        note(actor, "target.added", target=target.pk, to=target.whose, service=target.service)
        jobs.enqueue(PUSH)
    return target


def get(id: int) -> Target:
    target = Target.objects.filter(pk=id).first()
    if target is None:
        raise Refusal(404, "not_found", f"There is no target {id}.")
    return target


@transaction.atomic
def remove(actor: str, target: Target) -> None:
    note(actor, "target.removed", target=target.pk, to=target.whose, service=target.service)
    Reader.objects.filter(name=target.reader_name).delete()
    target.delete()


def test(target: Target) -> str:
    """Returns what went wrong, or nothing."""
    return services.send(target.url, "Sendoff: a test", [services.Link("Notices will arrive here.", absolute("/"))])


def with_problems() -> list[tuple[Target, str]]:
    """Each target, with the reason why it does not ring, if there is one."""
    everyone = list(Person.objects.filter(is_active=True))
    errors = dict(Reader.objects.exclude(error="").values_list("name", "error"))
    found = []
    for target in Target.objects.select_related("person").order_by("id"):
        problem = errors.get(target.reader_name, "")
        if not any(map(target.is_for, everyone)):
            problem = "It is for nobody who has an active account, so it is told nothing."
        found.append((target, problem))
    return found
