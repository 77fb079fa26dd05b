from collections.abc import Iterator

from approvals.config import config
from approvals.models import Person
from approvals.policies import quorum
from ledger.checks import Result, checkup
from ledger.models import Agent


@checkup
def people_and_policies() -> Iterator[Result]:
    everyone, agents = list(Person.objects.filter(is_active=True)), set(Agent.objects.values_list("name", flat=True))
    if not any(person.is_admin for person in everyone):
        yield Result("warning", "people", "there is no admin yet; `sendoff serve` prints a link to create one")
    for name, sentence in quorum.unsatisfiable_rules(everyone):
        yield Result("fault", name, sentence)
    for name, rule in config().named_rules:
        for agent in set(rule.agent or ()) - agents:
            yield Result("warning", name, f"there is no agent named {agent}")
    for name, channel in config().channels.items():
        if channel.owner and not any(channel.owner in person.groups for person in everyone):
            yield Result(
                "warning", f"channel {name}", f"nobody is in its owner group {channel.owner}, so admins are told"
            )
