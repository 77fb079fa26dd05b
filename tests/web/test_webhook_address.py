"""An incoming webhook's address is the channel's credential."""

import io
from contextlib import suppress

import pytest
from django.core.management import CommandError, call_command

from approvals.config import config
from content import masking
from tests.helpers import post
from tests.web.conftest import press, url

KEY = "q8W7e6R5t4Y3u2I1o0P9a8S7"


def hook(receiver, key=KEY):
    address = f"{receiver.url}/services/T0123/B0123/{key}"
    return f'[channels.crm]\nadapter = "http"\nbase_url = "{address}"\nlookup.path = "/sent/{{id}}"\n'


@pytest.fixture
def office(world, receiver):
    world.configure(hook(receiver))
    return world


def test_no_page_shows_the_key(office, mira):
    operation = office.submit("crm", post())
    paths = [url(operation), url(operation, "edit/"), "/", "/all/", "/console/", "/console/channels/"]
    assert [path for path in paths if KEY in mira.get(path).text] == []


def test_the_api_does_not_show_the_key(office, client):
    operation = office.submit("crm", post())
    headers = {"Authorization": f"Bearer {office.token(office.admin)}"}
    for path in ("channels", f"operations/{operation.id}"):
        response = client.get(f"/api/v1/{path}", headers=headers)
        assert response.status_code == 200
        assert KEY not in response.text


def test_the_key_raises_no_warning_about_the_payload(office, mira):
    assert "looks like a secret" not in mira.get(url(office.submit("crm", post()))).text


def test_a_reviewer_cannot_reveal_the_key(office, mira):
    operation = office.submit("crm", post(json={"note": KEY}))
    response = press(mira, operation, "", reveal=masking.mask(KEY))
    assert response.status_code == 404
    assert KEY not in response.text


def test_a_replaced_key_stays_masked(office, mira, receiver, monkeypatch):
    operation = office.submit("crm", post())
    monkeypatch.setattr(masking, "_credentials", masking.Credentials())  # as after a restart
    office.configure(hook(receiver, key=KEY[::-1]))
    assert KEY not in mira.get(url(operation)).text


def test_the_django_admin_masks_a_replaced_key(office, mira, receiver, monkeypatch):
    operation = office.submit("crm", post())
    monkeypatch.setattr(masking, "_credentials", masking.Credentials())
    office.configure(hook(receiver, key=KEY[::-1]))
    page = mira.get(f"/admin/ledger/version/{operation.versions.get().pk}/change/").text
    assert "base_url" in page
    assert KEY not in page


def test_advice_for_an_admin_does_not_show_the_key(office):
    output = io.StringIO()
    with suppress(CommandError):
        call_command("doctor", stdout=output)
    assert "crm" in output.getvalue()
    assert KEY not in output.getvalue() + config().routes["crm"].adapter.where_to_check("1")
