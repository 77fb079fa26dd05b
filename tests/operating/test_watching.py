"""Readiness, metrics and logs."""

import json
import logging
import sys

import pytest
from django.core.cache import caches
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from approvals.actions import controls
from sendoff import logs
from tests.fakes.http import DROP
from tests.helpers import http_channel, post
from tests.world import SET_UP

pytestmark = pytest.mark.database

TOKEN = "scrape-4f1d8c2b7a9e0356"


def scrape(client, token):
    return client.get("/metrics", headers={"Authorization": f"Bearer {token}"})


def test_a_process_is_ready_while_sending_is_paused(world, client):
    controls.set_paused(SET_UP, None, True)
    assert client.get("/readyz").status_code == 200


def test_many_readiness_checks_share_one_trial_write(world, client):
    caches["local"].clear()
    with CaptureQueriesContext(connection) as queries:
        for _ in range(2):
            assert client.get("/readyz").status_code == 200
    assert sum(query["sql"].startswith("INSERT") for query in queries) == 1


def test_metrics_take_their_own_token_or_an_admins(world, client):
    assert scrape(client, TOKEN).status_code == 401
    world.configure(f'metrics_token = "{TOKEN}"')
    outsiders = ["", "é", TOKEN[:-1], world.token(world.agent), world.token(world.add_person("joon"))]
    assert {scrape(client, token).status_code for token in outsiders} == {client.get("/metrics").status_code} == {401}
    assert {scrape(client, token).status_code for token in (TOKEN, world.token(world.admin))} == {200}
    assert client.get("/api/v1/operations", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 401


def test_metrics_show_queues_unknowns_breakers_and_outcomes(world, receiver, client):
    world.configure(http_channel(receiver, "breaker = { threshold = 1 }"), http_channel(receiver, name="idle"))
    receiver.script("/lost", DROP)
    world.reaches(world.approved("crm", post("fine")), "sent")
    world.reaches(world.approved("crm", post("lost")), "unknown")
    world.overdue(world.approved("crm", post("queued")))
    world.submit("crm", post("waiting"))
    world.run_jobs()
    families = text_string_to_metric_families(scrape(client, world.token(world.admin)).text)
    found = {
        " ".join([s.name.removeprefix("sendoff_"), *s.labels.values()]): s.value for f in families for s in f.samples
    }
    expected = {
        **{"operations pending": 1, "operations approved": 1, "operations failed": 0, "queue_length crm": 1},
        **{"unknown crm": 1, "unknown idle": 0, "breaker_open crm": 1, "breaker_open idle": 0, "paused": 0},
        **{"events_total operation.sent": 1, "events_total operation.failed": 0, "processes worker": 0},
    }
    assert {name: found[name] for name in expected} == expected
    assert found["queue_delay_seconds crm"] >= 1 and found["trouble_age_seconds crm"] > 0
    assert 0 < found["oldest_operation_age_seconds pending"] < 3600


def test_trouble_is_logged_with_fields_and_without_content(world, receiver, caplog):
    world.configure(http_channel(receiver))
    receiver.script("/planted", DROP)
    lost = world.reaches(world.approved("crm", post("planted"), title="planted"), "unknown")
    world.run_jobs()
    lines = [json.loads(logs.formatter("json").format(record)) for record in caplog.records]
    [line] = [line for line in lines if line.get("event") == "operation.unknown"]
    assert (line["level"], line["operation"], line["channel"], line["attempt"]) == ("warning", str(lost.id), "crm", 1)
    assert "planted" not in str(lines)


@pytest.mark.parametrize("style", ["text", "json"])
def test_a_line_masks_secrets_and_cannot_be_made_to_look_like_two(world, style):
    secret = world.token(world.agent)
    try:
        raise ValueError(secret)
    except ValueError:
        record = logging.LogRecord("x", logging.ERROR, "", 0, "%s\nforged\r\x1b[2J", (secret,), sys.exc_info())
    record.facts = {"said": secret}
    text = logs.formatter(style).format(record)
    assert secret not in text and "ValueError" in text and not {"\r", "\x1b"} & set(text)
    assert all(line.startswith(" ") for line in text.splitlines()[1:])
