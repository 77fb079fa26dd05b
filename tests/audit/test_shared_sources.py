"""Versions share their sources, which are sealed, purged and shown as if each had its own."""

import pytest

from approvals import actions, evidence_file, retention
from ledger.models import Version
from tests.audit.conftest import faults
from tests.helpers import http_channel, post

pytestmark = pytest.mark.database

FIRST, SECOND = [{"name": "log", "text": "The first."}], [{"name": "log", "text": "The second."}]


@pytest.fixture
def operation(world, receiver):
    """Revised, edited, revised with the same sources, with new ones, without any, with none, and without any."""
    world.configure(http_channel(receiver))
    operation = world.revise(world.submit("crm", post("1"), sources=FIRST), post("2"))
    operation = world.decide(operation, "edit", payload=post("3"))
    for n, sources in enumerate([FIRST, SECOND, None, [], None], 3):
        body = {"version": n, "payload": post(str(n + 1)), "sources": sources}
        operation = actions.revise(world.agent, operation.id, body)
    return operation


def test_each_text_is_stored_once(operation):
    assert [version.number for version in Version.objects.order_by("number") if version.own_sources] == [1, 5]


def test_each_version_has_its_sources(operation):
    words = [("first" in each.sources, "second" in each.sources) for each in Version.objects.order_by("number")]
    assert words == [(True, False)] * 4 + [(False, True)] * 2 + [(False, False)] * 2


def test_the_trail_is_intact(operation):
    assert faults() == []


@pytest.mark.parametrize("forged", [{"sources_of": 5}, {"sources_of": None}, {"sources_of": 99}, {"own_sources": "[]"}])
def test_pointing_elsewhere_is_found(world, operation, forged):
    world.tamper(Version.objects.get(number=2), **forged)
    assert faults() == [f"operation {operation.id}: version 2: its sources were altered"]


def test_altering_the_shared_text_shows_in_each_version(world, operation):
    world.tamper(Version.objects.get(number=5), own_sources="[]")
    assert len(faults()) == 2


def test_a_purge_removes_them_from_all(world, operation):
    world.decide(operation, "reject")
    retention.purge([operation.id], "system")
    assert {version.sources for version in Version.objects.all()} == {""}
    assert faults() == []


def test_evidence_gives_each_text_once(operation):
    versions = evidence_file.document(operation.id)["versions"]
    assert [version["sources"] for version in versions] == [FIRST, None, None, None, SECOND, None, [], []]
    assert [version["sources_as_in_version"] for version in versions] == [None, 1, 1, 1, None, 5, None, None]
