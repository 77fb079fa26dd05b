"""Who an operation goes to: outsiders, strangers, and addresses that pass for others."""

import re
from collections import defaultdict
from collections.abc import Mapping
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


def parties(previews: Mapping[Operation, Preview]) -> dict[Operation, list[Party]]:
    found: dict[Operation, list[Party]] = defaultdict(list)
    everyone = [to for preview in previews.values() for to in preview.recipients]
    if not everyone:
        return found
    addresses = {to.address.lower() for to in everyone}
    colleagues = set(Person.objects.filter(email__in=addresses, is_active=True).values_list("email", flat=True))
    history = contacts.History(everyone)
    for operation, preview in previews.items():
        own = own_domains(preview)
        may_have_left = operation.restored_at or operation.in_doubt
        named = {to.domain for to in preview.recipients if to.domain}
        suspicions = {domain: suspicion(domain, own + history.resembled_by(domain, operation)) for domain in named}
        for to in preview.recipients:
            is_colleague = to.address.lower() in colleagues
            outside = not is_colleague and _is_outside(to.domain, own)
            first_time = not (is_colleague or may_have_left) and history.is_stranger(to.address, operation)
            suspect = _false_name(to) or suspicions.get(to.domain, "")
            found[operation].append(Party(to.role, to.address, to.name, outside, first_time, suspect))
    return found
