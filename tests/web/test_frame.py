from datetime import UTC, datetime

import pytest
from django.template import Context, Template
from django.template.loader import render_to_string
from django.test import Client
from django.utils import timezone

from approvals.actions import controls
from approvals.models import Person
from ledger.models import Control


def test_banners_say_why_nothing_would_be_sent(world, client):
    client.force_login(world.admin.who)
    calm = client.get("/").text
    assert "No worker is running" in calm and "paused" not in calm
    controls.set_paused("operator:tests", None, True)
    Control.objects.update(restored_at=timezone.now())
    troubled = client.get("/").text
    assert all(words in troubled for words in ("Delivery is paused", "Restored from a backup"))


@pytest.mark.parametrize(
    ("origin", "cause"),
    [("null", "no-referrer"), ("https://gate.example.test", "correct public_url"), ("", "no cookie")],
)
def test_a_refused_form_names_the_likely_cause(world, origin, cause):
    response = Client(enforce_csrf_checks=True).post("/", headers={"Origin": origin} if origin else {})
    assert response.status_code == 403 and cause in response.text


def test_the_fault_page_needs_no_database():
    assert "Something went wrong" in render_to_string("500.html")


@pytest.mark.parametrize(("zone", "shown"), [("Asia/Seoul", "2 Jan 2027, 08:30 KST"), ("Mars", "23:30 UTC")])
def test_times_are_in_the_readers_zone(zone, shown):
    context = Context({"user": Person(time_zone=zone), "at": datetime(2027, 1, 1, 23, 30, tzinfo=UTC)})
    html = Template("{% load pages %}{% when at %}").render(context)
    assert shown in html and ("data-local" in html) == (zone == "Mars")
