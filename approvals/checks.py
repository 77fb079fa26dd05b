from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Error, Warning

from approvals import permissions
from approvals.config import config
from approvals.models import Person
from ledger.checks import doctor_check
from ledger.models import Agent


@doctor_check
def people_and_policies(**kwargs: Any) -> Iterator[CheckMessage]:
    everyone = list(Person.objects.filter(is_active=True))
    agents = set(Agent.objects.values_list("name", flat=True))
    if not any(person.is_admin for person in everyone):
        yield Warning("there is no admin yet; `sendoff serve` prints a link to create one", obj="people")
    for name, sentence in permissions.unsatisfiable_rules(everyone):
        yield Error(sentence, obj=name)
    for name, rule in config().named_rules:
        for agent in set(rule.agent or ()) - agents:
            yield Warning(f"there is no agent named {agent}", obj=name)
    for name, channel in config().channels.items():
        if channel.owner and not any(channel.owner in person.groups for person in everyone):
            yield Warning(f"nobody is in its owner group {channel.owner}, so admins are told", obj=f"channel {name}")
