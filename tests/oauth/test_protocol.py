import base64
import ssl
from datetime import timedelta

import pytest
import trustme
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from adapters.network import sockets
from approvals.config import config
from sendoff.oauth import connections, jobs
from sendoff.oauth.connections import caller_at_mcp
from sendoff.oauth.models import Credential
from tests.fakes.http import Answer, Receiver
from tests.oauth.conftest import BACK, CHANNELS, VERIFIER, App, browser_of, query_of

pytestmark = pytest.mark.database


def works(tokens):
    return caller_at_mcp(tokens["access_token"]) is not None


def grace_ends():
    Credential.objects.update(spent_at=F("spent_at") - connections.GRACE)


def test_a_code_gives_a_token_of_the_agent_for_the_ticked_channels(world, app):
    answer = query_of(app.consent()["Location"])
    assert (answer["state"], answer["iss"]) == ("s 1", config().public_url)
    caller = caller_at_mcp(app.redeem(answer["code"]).json()["access_token"])
    assert (caller.who, caller.channels) == (world.agent.who, ("notes",))


def test_only_an_access_token_signs_in_and_only_at_mcp(world, app):
    assert caller_at_mcp(app.code()) is None
    tokens = app.connect()
    assert caller_at_mcp(tokens["refresh_token"]) is None
    assert (
        app.http.get("/api/v1/channels", headers={"Authorization": f"Bearer {tokens['access_token']}"}).status_code
        == 401
    )
    world.configure('public_url = "http://127.0.0.1:9/moved"', CHANNELS)
    assert not works(tokens)


def test_discovery_answers_under_the_prefix_and_in_front_of_it(world, app):
    assert app.http.get("/.well-known/openid-configuration").status_code == 404
    world.configure('public_url = "https://example.test/gate"')
    for rest in ("", "/mcp", "/gate/mcp"):
        found = app.http.get(f"/.well-known/oauth-protected-resource{rest}").json()
        assert found["resource"] == "https://example.test/gate/mcp"
    for name in ("oauth-authorization-server", "oauth-authorization-server/gate", "openid-configuration"):
        assert app.http.get(f"/.well-known/{name}").json()["issuer"] == "https://example.test/gate"
    assert app.http.get("/.well-known/oauth-authorization-server/other").status_code == 404


def test_registering_stores_nothing(app):
    with CaptureQueriesContext(connection) as queries:
        assert app.register().status_code == 201
    assert not queries


@pytest.mark.parametrize(
    ("metadata", "error"),
    [
        ({"redirect_uris": []}, "invalid_client_metadata"),
        ({"redirect_uris": [BACK] * 21}, "invalid_client_metadata"),
        ({"token_endpoint_auth_method": "private_key_jwt"}, "invalid_client_metadata"),
        ({"client_name": "x" * 20_000}, "invalid_request"),
        ({"redirect_uris": [f"{BACK}/{'x' * 1600}"]}, "invalid_redirect_uri"),
        ({"redirect_uris": ["http://assistant.example.test/", "app://done", f"{BACK}#x"]}, "invalid_redirect_uri"),
        ({"redirect_uris": ["https://a@example.test/", "https://[", f"{BACK}\n"]}, "invalid_redirect_uri"),
    ],
)
def test_a_bad_registration_is_refused(app, metadata, error):
    assert app.register(**metadata).json()["error"] == error


@pytest.mark.parametrize(
    ("changes", "way_back"),
    [
        ({"client_id": "made-up"}, None),
        ({"redirect_uri": f"{BACK}/other"}, None),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"resource": "https://other.example.test/mcp"}, "invalid_target"),
    ],
)
def test_a_bad_request_is_explained_and_never_redirected(app, changes, way_back):
    response = app.consent(**changes)
    assert response.status_code == 400
    assert query_of(response.context.get("back", "")).get("error") == way_back
    assert not connections.live()


def test_a_program_on_the_persons_computer_may_change_its_port(app):
    app.register(redirect_uris=["http://localhost/done"])
    assert "on your own computer" in app.page(redirect_uri="http://localhost:5173/done").text
    assert app.page(redirect_uri="http://localhost:5173/else").status_code == 400


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_verifier": VERIFIER + "x"}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"redirect_uri": f"{BACK}/other"}, "invalid_request"),
        ({"resource": "https://other.example.test/mcp"}, "invalid_target"),
        ({"client_id": "https://other.example.test/app.json"}, "invalid_grant"),
        ({"client_id": "made-up\0"}, "invalid_client"),
        ({"grant_type": "client_credentials"}, "unsupported_grant_type"),
    ],
)
def test_a_wrong_try_does_not_spend_the_code(app, changes, error):
    code = app.code()
    assert app.redeem(code, **changes).json()["error"] == error
    assert works(app.redeem(code).json())


def test_an_app_with_a_secret_must_show_it(app):
    app.register(token_endpoint_auth_method=None)
    code = app.code()
    assert app.redeem(code, client_secret=None).status_code == 401
    basic = base64.b64encode("{client_id}:{client_secret}".format(**app.identity).encode()).decode()
    tokens = app.redeem(code, client_id=None, client_secret=None, headers={"Authorization": f"Basic {basic}"}).json()
    assert works(app.refresh(tokens).json())


def test_a_code_that_is_used_twice_ends_the_connection(app):
    code = app.code()
    tokens = app.redeem(code).json()
    assert app.redeem(code).json()["error"] == "invalid_grant"
    assert not works(tokens)


def test_a_refresh_token_rotates_and_an_old_one_ends_the_connection(app):
    first = app.connect()
    second = app.refresh(first).json()
    grace_ends()
    assert works(second)
    assert app.refresh(first).json()["error"] == "invalid_grant"
    assert not works(second)


def test_a_refresh_whose_answer_was_lost_can_be_repeated_but_only_one_line_goes_on(app):
    first = app.connect()
    lost, kept = app.refresh(first).json(), app.refresh(first).json()
    newest = app.refresh(kept).json()
    assert works(newest)
    grace_ends()
    assert app.refresh(lost).status_code == 400
    assert not works(newest)


def test_tokens_expire_and_then_the_connection_is_no_longer_listed(app):
    tokens = app.connect()
    Credential.objects.update(expires_at=F("expires_at") - timedelta(hours=1))
    assert not works(tokens)
    jobs.tidy()
    assert works(app.refresh(tokens).json())
    Credential.objects.update(expires_at=timezone.now())
    jobs.tidy()
    assert not connections.live()


@pytest.mark.parametrize("which", ["access_token", "refresh_token"])
def test_an_app_revokes_only_its_own(world, app, which):
    tokens, other = app.connect(), App(world.admin)
    other.register()
    assert other.post("/oauth/revoke", token=tokens[which]).status_code == 200
    assert works(tokens)
    app.post("/oauth/revoke", token=tokens[which])
    assert not works(tokens)
    assert app.refresh(tokens).status_code == 400


@pytest.fixture
def publisher(app, tmp_path, monkeypatch):
    """Serves the app's document, with a certificate that Sendoff trusts."""
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    sockets.tls_context.cache_clear()
    with Receiver(tls=serving) as server:
        app.identity = {"client_id": f"{server.url}/app.json"}
        server.document = app.identity | {"client_name": "Assistant", "redirect_uris": [BACK]}
        server.script("/app.json", Answer(200, server.document))
        yield server
    sockets.tls_context.cache_clear()


def test_an_app_may_name_a_document_in_place_of_registering(app, publisher):
    assert works(app.refresh(app.connect()).json())
    assert len(publisher.requests) == 1


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"client_id": "https://other.example.test/app.json"}, "another client_id"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "must allow"),
        ({"redirect_uris": [f"{BACK}/other"]}, "Mismatching redirect URI"),
        ({"client_name": "x" * 20_000}, "at most 16 KB"),
    ],
)
def test_a_bad_document_is_refused(app, publisher, changes, said):
    publisher.document.update(changes)
    assert said in app.page().text


def test_no_document_is_fetched_for_a_stranger_from_a_private_address_or_against_the_setting(world, app, publisher):
    assert browser_of(None).get(app.address()).status_code == 302
    assert browser_of(world.add_person("joon")).get(app.address()).status_code == 403
    world.configure('public_url = "https://sendoff.example.test"')
    assert "not on the public internet" in app.page().text
    world.configure("[mcp]\nclient_documents = false")
    assert "not registered here" in app.page().text
    assert not publisher.requests
