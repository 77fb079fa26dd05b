"""Each page and call again, by someone entitled to it, with one part of the request broken at a time."""

import re
from urllib.parse import quote, urlsplit

import pytest

from tests.permissions.rules import rules_for
from tests.permissions.scene import undone

pytestmark = pytest.mark.database

BROKEN = ["a\0b", "9" * 30]
QUERIES = ["q", "before", "page", "version", "since", "days", "channel", "agent", "run", "item", "state", "next"]
_IDENTIFIER = re.compile(r"(?<=/)(\d+|[0-9a-f-]{36}|weekly|reporter|tools|guessed)(?=/|$)")


def variations(rule):
    path, body = urlsplit(rule.path).path, rule.body
    for found in _IDENTIFIER.finditer(path):
        yield from ((path[: found.start()] + quote(bad) + path[found.end() :], body) for bad in BROKEN)
    if body is None:
        yield from ((path, dict.fromkeys(QUERIES, bad)) for bad in BROKEN)
    for name in body or ():
        yield path, {key: value for key, value in body.items() if key != name}
        yield from ((path, body | {name: bad}) for bad in BROKEN)


def test_no_broken_path_query_or_form_is_a_server_error(scene):
    faults = []
    for rule in (rule for rules in rules_for(scene).values() for rule in rules):
        for path, body in variations(rule):
            with undone():
                response = scene.request(f"{rule.by} admin".split()[0], rule.method, path, body)
                if response.status_code >= 500:
                    faults.append(f"{rule.method} {path} {body}: {response.exc_info and response.exc_info[1]!r}")
    assert not faults, "\n".join(faults)


def test_a_workflow_or_version_numbered_zero_does_not_exist(scene):
    for path in ("/workflows/0/versions/1/edit/", f"/workflows/{scene.workflow.id}/versions/0/"):
        assert scene.request("admin", "GET", path).status_code == 404


def test_the_openapi_document_names_the_fields_that_a_channel_has(scene):
    described = scene.request("nobody", "GET", "/api/v1/openapi.json").json()["components"]["schemas"]["ChannelView"]
    channel = scene.request("agent", "GET", "/api/v1/channels").json()["items"][0]
    assert set(described["required"]) == channel.keys()
