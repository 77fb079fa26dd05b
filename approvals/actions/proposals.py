"""Puts a change before a second admin. `approvals.actions.configure` decides it."""

import json
from typing import Any

from approvals.configuration.models import Proposal
from approvals.models import Person
from ledger.transitions import Change, transact


def lock_admins() -> list[Person]:
    """So that nobody is made an admin, or removed, while a change relies on who they are."""
    return list(Person.objects.select_for_update(no_key=True).filter(role="admin", is_active=True).order_by("id"))


def has_second_admin(admin: Person) -> bool:
    return Person.objects.filter(role="admin", is_active=True).exclude(pk=admin.pk).exists()


def propose(change: Change, proposer: Person, **fields: Any) -> Proposal:
    """A form that is posted twice makes one proposal."""
    change.lock_control()  # so that no revision is written meanwhile, which would forget its secrets
    same = {"proposer": proposer, "state": Proposal.State.OPEN, "person": fields.get("person")}
    proposal = Proposal.objects.filter(**same, edits=fields["edits"], base=fields.get("base", 0)).first()
    if proposal is None:
        proposal = Proposal.objects.create(proposer=proposer, **fields)
        facts = {"proposal": proposal.id, "changes": proposal.changes, "note": proposal.note}
        change.note_system("proposal.made", proposer.actor, **facts)
    return proposal


def who_must_ask(actor: str) -> Person | None:
    """The actor, if they are an admin and there is a second one. The command line asks nobody."""
    admins = lock_admins()
    if len(admins) < 2:
        return None
    return next((admin for admin in admins if admin.actor == actor), None)


def hold_back(actor: str, person: Person, changes: dict[str, Any]) -> dict[str, Any]:
    """Propose those of the changes that make or remove an admin, and return the rest.

    Otherwise an admin could get rid of the second one, or make up another, and then do anything alone.
    """
    held: dict[str, Any] = {name: changes[name] for name in ("role", "is_active") if name in changes}
    afterwards = Person(**{"role": person.role, "is_active": person.is_active} | held)
    proposer = who_must_ask(actor) if afterwards.is_admin != person.is_admin else None
    if proposer is None:
        return changes
    about_admin(proposer, person, held)
    return {name: value for name, value in changes.items() if name not in held}


def about_admin(proposer: Person, person: Person, fields: dict[str, Any]) -> None:
    changes = [f"~ {person}, {name}: {getattr(person, name)} -> {value}" for name, value in fields.items()]
    why = f"It removes the admin {person}." if person.is_admin else f"It makes {person} an admin."
    if not person.is_admin and not person.has_claimed_account:
        why += " They have never signed in, so whoever holds their invitation gets the account."
    described = {"person": person, "edits": json.dumps(fields), "changes": changes, "loosens": [why]}
    transact(lambda change: propose(change, proposer, **described))


def waiting_about(person: Person) -> list[str]:
    """A sentence for each open proposal about them."""
    waiting = Proposal.objects.filter(state=Proposal.State.OPEN, person=person)
    return [f"A change waits for a second admin's approval. {proposal.loosens[0]}" for proposal in waiting]
