import re
from html import unescape

import pytest

from approvals import actions
from approvals.groups.models import Member
from tests.helpers import http_channel
from tests.web.conftest import channels, mira  # noqa: F401 - a fixture

MONEY = ['amounts = ["amount"]', 'amount_unit = "minor"', 'currency = "{currency}"']


@pytest.fixture
def office(world, mailbox, receiver, monkeypatch):
    monkeypatch.setattr("approvals.web.views.group.MAX_SECONDS", 600)  # however busy the machine is
    world.configure(http_channel(receiver, *MONEY, name="payments"), *channels(mailbox, receiver))
    return world


def propose(world, payloads, channel="mail", by=None, **fields):
    """Pending operations, sorted into their groups."""
    bodies = [{"channel": channel, "payload": payload} | fields for payload in payloads]
    operations = [answer.operation for answer in actions.submit_many(by or world.agent, bodies)]
    assert all(operations)
    world.run_jobs(early=True)
    return operations


def path_of(operation):
    return f"/groups/{Member.objects.get(pk=operation.id).group_id}/"


class Page:
    """A group's page, read as a browser without JavaScript would."""

    def __init__(self, client, response):
        self.client, self.response, self.text = client, response, response.text
        self.fields = dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', self.text))
        boxes = re.findall(r'<input type="checkbox" name="(item:([^:]+):[^"]+)"([^>]*)>', self.text)
        self.boxes = {id: name for name, id, _ in boxes}
        self.ticked = {id for _, id, rest in boxes if " checked" in rest}

    @classmethod
    def of(cls, client, operation):
        return cls(client, client.get(path_of(operation), follow=True))

    def section(self, id):
        found = re.search(rf'<section[^>]* id="{id}">(.*?)</section>', self.text, re.DOTALL)
        return words(found[1]) if found else ""

    def row(self, operation):
        [row] = [row for row in self.text.split("<tbody data-row")[1:] if f'"/operations/{operation.id}/"' in row[:900]]
        return row.partition("</tbody>")[0]

    def unticked(self, operations):
        return [number for number, operation in enumerate(operations) if str(operation.id) not in self.ticked]

    def press(self, action="approve", ticked=None, **fields):
        ids = self.ticked if ticked is None else [str(operation.id) for operation in ticked]
        form = self.fields | {self.boxes[id]: "on" for id in ids} | {"action": action} | fields
        return self.client.post(self.response.context["here"], form)


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())
