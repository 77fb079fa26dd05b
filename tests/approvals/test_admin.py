from contextlib import suppress

import pytest
from django.urls import reverse
from django.utils.html import escape

from approvals.actions import Refusal
from approvals.admin import site
from approvals.explanations import why_blocked
from tests.fakes.http import DROP
from tests.helpers import http_channel, post
from tests.world import refused

pytestmark = pytest.mark.database

SECRET = "ghp_" + "Zx9Qw3Lm7Rt2Vb6Nk1Hs8Dj4Fg5Yc0PaUeIo"


@pytest.fixture
def unknown(world, receiver, client):
    world.configure(http_channel(receiver))
    receiver.script("/call", DROP, 200)
    operation = world.submit(
        "crm", post(json={"note": f"<b>{SECRET}"}), title=f"Refund <b>Hana {SECRET}", reason=SECRET, warnings=[SECRET]
    )
    client.force_login(world.admin.who)
    client.defaults["HTTP_HOST"] = "127.0.0.1"
    return world.reaches(world.decide(operation, comment=SECRET), "unknown")


@pytest.mark.parametrize("model", list(site._registry), ids=lambda model: model.__name__)
def test_records_are_shown_masked_and_cannot_be_changed(client, unknown, model):
    row, name = model.objects.order_by("id").last(), f"admin:{model._meta.app_label}_{model._meta.model_name}"
    listed, shown = (
        client.get(reverse(f"{name}_changelist"), {"q": unknown.id}),
        client.get(reverse(f"{name}_change", args=[row.pk])),
    )
    assert (listed.status_code, shown.status_code) == (200, 200)
    assert listed.context["cl"].result_count
    assert SECRET not in listed.text + shown.text and "<b>" not in shown.text
    assert client.post(reverse(f"{name}_delete", args=[row.pk]), {"post": "yes"}).status_code == 403
    assert client.post(reverse(f"{name}_add")).status_code == 403
    before = model.objects.filter(pk=row.pk).values().get()
    client.post(reverse(f"{name}_change", args=[row.pk]), {"state": "sent", "version": 9, "number": 9})
    assert model.objects.filter(pk=row.pk).values().get() == before


def test_an_admin_resolves_with_a_note(world, client, receiver, unknown):
    page = reverse("admin:approvals_unknownsend_change", args=[unknown.id])
    assert unknown.request_id in client.get(page).text
    assert "note" in client.post(page, {"resolution": "resend", "attempts": 1}).text
    assert world.get(unknown).state == "unknown"
    form = {"resolution": "resend", "attempts": 1, "note": "Not in their log", "seen": client.get(page).context["seen"]}
    assert client.post(page, form).status_code == 302
    world.reaches(unknown, "sent")
    assert len(receiver.requests) == 2


def test_a_resend_is_refused_if_it_was_revoked_after_the_page_opened(world, client, unknown):
    page = reverse("admin:approvals_unknownsend_change", args=[unknown.id])
    form = {"resolution": "resend", "attempts": 1, "note": "Not in their log", "seen": client.get(page).context["seen"]}
    refused(world.decide, unknown, "revoke")
    assert "revoked" in client.post(page, form).text
    assert world.get(unknown).state == "unknown"


def test_others_are_kept_out(world, client, unknown):
    client.force_login(world.add_person("joon").who)
    assert client.get(reverse("admin:approvals_unknownsend_changelist"), follow=True).status_code == 403
    client.logout()
    response = client.post(reverse("admin:login"), {"username": "mira@example.test"})
    assert response.url.startswith(reverse("account_login"))


@pytest.mark.parametrize("model", list(site._registry), ids=lambda model: model.__name__)
def test_lists_show_the_title_masked(client, unknown, model):
    page = client.get(reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")).text
    assert "Refund &lt;b&gt;Hana" in page
    assert SECRET not in page


def test_the_console_links_here(client, unknown):
    assert f'href="{reverse("admin:index")}"' in client.get(reverse("console:overview")).text


def test_a_revoked_send_is_flagged_before_a_resend(world, client, unknown):
    with suppress(Refusal):  # too late to stop it, but it bars a repeat
        world.decide(unknown, "revoke")
    reason = escape(why_blocked(world.get(unknown)))
    assert reason
    assert reason in client.get(reverse("admin:approvals_unknownsend_changelist")).text
    assert f"again: {reason}" in client.get(reverse("admin:approvals_unknownsend_change", args=[unknown.id])).text
