import pytest

from tests.helpers import http_channel

FILES = '[channels.files]\nadapter = "file"\nroot = "files"\n'
REFUNDS = """
[[policies]]
name = "Large refunds"
channel = "crm"
when = { field = "json.amount", over = 1000 }
reviewers = "finance"
quorum = 2
"""
CREDENTIAL = "Bearer 5f4dcc3b5aa765d61d8327deb882cf99"


def file(name="a"):
    return {"path": f"{name}.txt", "content": "Figures"}


@pytest.fixture
def office(world, receiver):
    crm = [f'headers = {{ Authorization = "{CREDENTIAL}" }}', 'fallback = "spare"', "cost = 0.25", "concurrency = 1"]
    spare = http_channel(receiver, "retry = { attempts = 2 }", name="spare")
    world.configure(FILES, http_channel(receiver, *crm), spare, REFUNDS)
    return world


@pytest.fixture
def admin(office, client):
    client.force_login(office.admin.who)
    return client
