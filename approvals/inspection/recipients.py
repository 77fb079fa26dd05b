"""Who an operation goes to: outsiders, strangers, and addresses that pass for others."""

import re
from dataclasses import dataclass

from adapters.preview import Preview, Recipient
from approvals.config import config
from approvals.models import Person
from approvals.search import contacts
from content import domains
from ledger.models import Operation


@dataclass(frozen=True)
class Party(Recipient):
    outside: bool = False
    first_time: bool = False
    suspicion: str = ""  # a sentence, if the address seems to pass for another


def own_domains(preview: Preview) -> list[str]:
    """The sender's, and those that the policies treat as inside."""
    configured = (domain for rule in config().policies for domain in rule.outside_domains or ())
    return [*(sender.domain for sender in preview.senders), *configured]


def _is_outside(domain: str, own: list[str]) -> bool:
    # Mail from news.example.com to example.com stays inside.
    return bool(domain and own) and not any(domains.is_within(domain, d) or domains.is_within(d, domain) for d in own)


def outside_replies(preview: Preview) -> list[str]:
    return [to.address for to in preview.reply_addresses if _is_outside(to.domain, own_domains(preview))]


def suspicion(domain: str, known: list[str]) -> str:
    real = domains.imitated(domain, known)
    if real:
        return f"{domain} looks like {real}, but is another domain."
    if domains.mixes_alphabets(domain):
        return f"{domain} mixes letters of different alphabets."
    return ""


def _false_name(recipient: Recipient) -> str:
    named = re.search(r"[\w.+-]+@[\w.-]+\w", recipient.name)
    if named and named[0].lower() != recipient.address.lower():
        return f"A recipient is named {named[0]}, but the address is {recipient.address}."
    return ""


def parties(operation: Operation, preview: Preview) -> list[Party]:
    if not preview.recipients:
        return []
    own = own_domains(preview)
    addresses = [to.address.lower() for to in preview.recipients]
    colleagues = set(Person.objects.filter(email__in=addresses, is_active=True).values_list("email", flat=True))
    history = contacts.history(operation, preview.recipients)
    strangers = history.strangers
    if operation.restored_at or operation.in_doubt:  # this very operation may have reached them
        strangers = set()
    found = []
    for to in preview.recipients:
        is_colleague = to.address.lower() in colleagues
        outside = not is_colleague and _is_outside(to.domain, own)
        first_time = not is_colleague and to.address.lower() in strangers
        suspect = _false_name(to)
        if to.domain and not suspect:
            suspect = suspicion(to.domain, own + history.resembled.get(to.domain, []))
        found.append(Party(to.role, to.address, to.name, outside, first_time, suspect))
    return found
