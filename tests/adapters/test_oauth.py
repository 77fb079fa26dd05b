import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from adapters.outcome import Presence, Verdict
from content import masking
from tests.adapters.contract import faults, parcel, send
from tests.fakes import mcp_http
from tests.fakes.http import DROP, HANG, Answer, Receiver
from tests.fakes.oauth import MAILBOX, ROBOT, Issuer
from tests.fakes.smtp import MailServer
from tests.helpers import mail, post, until


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def api(issuer):
    def answer(request):
        if not issuer.knows(request.headers["Authorization"]):
            return Answer(401, {"message": "The token is not valid"})
        return api.next_step(request) or 200

    with Receiver(answer) as api:
        yield api


@pytest.fixture
def channel(build, issuer, api):
    return lambda oauth=issuer.client_credentials, **keys: build("http", base_url=api.url, oauth=oauth, **keys)


def test_many_threads_share_one_token(channel, issuer):
    issuer.delay, adapter = 0.1, channel()
    with ThreadPoolExecutor(12) as pool:
        verdicts = set(pool.map(lambda _: send(adapter, post()).verdict, range(12)))
    assert verdicts == {Verdict.DONE}
    assert len(issuer.requests) == 1


def test_reads_and_look_ups_carry_the_token(channel):
    adapter = channel(lookup={"path": "/requests/{id}"})
    assert adapter.read("/rates", None, time.monotonic() + 30).verdict is Verdict.DONE
    assert adapter.look_up(parcel(adapter, post())).presence is Presence.FOUND


def test_an_mcp_session_outlives_its_token(build, issuer):
    class Server(mcp_http.LedgerOverHttp):
        def answer(self, request):
            if issuer.knows(request.headers["Authorization"]):
                request.headers.replace_header("Authorization", mcp_http.KEY)
            return super().answer(request)

    with Server() as server:
        adapter = build("mcp", url=server.url, oauth=issuer.client_credentials)
        adapter.probe(time.monotonic() + 30)
        issuer.revoke()
        assert adapter.probe(time.monotonic() + 30).verdict is Verdict.DONE
        assert len(server.sessions) == 1


def test_a_token_is_renewed_ahead_of_its_end_and_serves_meanwhile(channel, issuer, api, monkeypatch):
    adapter, now = channel(), time.time
    send(adapter, post())
    monkeypatch.setattr(time, "time", lambda: now() + 3400)
    issuer.script("/token", 503)
    assert send(adapter, post()).verdict is Verdict.DONE
    until(lambda: len(issuer.requests) == 2, "the early renewal")


def test_a_token_of_two_seconds_is_not_used_late(channel, issuer, api):
    issuer.lifetime, adapter = 2, channel()
    send(adapter, post())
    time.sleep(1.5)
    send(adapter, post())
    assert api.requests[-1].headers["Authorization"] == f"Bearer {issuer.issued[-1]}" != f"Bearer {issuer.issued[0]}"


def test_a_revoked_token_is_replaced_within_the_attempt(channel, issuer):
    adapter = channel(issuer.refresh_grant())
    send(adapter, post())
    issuer.revoke()
    assert send(adapter, post()).verdict is Verdict.DONE


def test_a_second_401_is_for_the_owner(channel, api):
    api.script("/call", 401)
    assert send(channel(), post()).verdict is Verdict.DENIED
    assert len(api.requests) == 2


@pytest.mark.parametrize(
    ("answer", "verdict", "words"),
    [
        (Answer(400, {"error": "invalid_scope", "error_description": "AADSTS70011"}), Verdict.DENIED, "AADSTS70011"),
        (Answer(200, {"error": "bad_refresh_token"}), Verdict.DENIED, "bad_refresh_token"),
        (Answer(200, b"<html>Welcome</html>"), Verdict.DENIED, "check token_url"),
        (Answer(200, {"access_token": "two\r\nlines"}), Verdict.DENIED, "usable access_token"),
        (Answer(302, b"", {"Location": "/login"}), Verdict.DENIED, "302"),
        (Answer(400, {"error": "temporarily_unavailable"}), Verdict.UNREACHABLE, "just now"),
        (Answer(429, {}, {"Retry-After": "7"}), Verdict.RATE_LIMITED, "429"),
        (500, Verdict.UNREACHABLE, "500"),
        (DROP, Verdict.UNREACHABLE, "broke off"),
    ],
)
def test_a_failed_sign_in_is_never_unknown(channel, issuer, api, answer, verdict, words):
    issuer.script("/token", answer)
    outcome = send(channel(), post())
    assert (outcome.verdict, outcome.stage) == (verdict, "signing in")
    assert words in outcome.detail
    assert not api.requests


def test_a_silent_provider_ends_within_the_deadline(channel, issuer):
    issuer.script("/token", HANG)
    assert send(channel(), post(), seconds=0.4).verdict is Verdict.UNREACHABLE


def test_a_wrong_secret_fails_mail_and_its_probe_in_the_providers_words(build, issuer):
    oauth = issuer.client_credentials | {"client_secret": "outdated"}
    with MailServer() as server:
        keys = {"host": "127.0.0.1", "port": server.port, "security": "none", "sender": MAILBOX, "username": MAILBOX}
        adapter = build("smtp", **keys, oauth=oauth)
        for outcome in (send(adapter, mail()), adapter.probe(time.monotonic() + 30)):
            assert outcome.verdict is Verdict.DENIED
            assert "Invalid client secret provided" in outcome.detail


def test_a_provider_that_wants_basic_gets_it(channel, issuer):
    issuer.client_auth = "basic"
    assert send(channel(), post()).verdict is Verdict.DONE


def test_scope_and_parameters_are_asked_for(channel, issuer):
    send(channel(issuer.client_credentials | {"scope": ["a", "b"], "params": {"audience": "crm"}}), post())
    assert issuer.requests[0].form.items() >= {"scope": "a b", "audience": "crm"}.items()


def test_a_service_account_acts_as_its_subject(channel, issuer, adapter_home):
    send(channel(issuer.service_account(adapter_home) | {"subject": MAILBOX, "scope": "calendar"}), post())
    assert issuer.claims[0].items() >= {"iss": ROBOT, "sub": MAILBOX, "scope": "calendar"}.items()


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ({"service_account_file": "absent.json"}, "cannot be read"),
        ({"service_account_key": "[]"}, "not Google's JSON"),
        ({"service_account_key": '{"client_email": "a@example.test", "private_key": "no"}'}, "not an RSA key"),
    ],
)
def test_an_unusable_key_is_for_the_owner(channel, issuer, key, words):
    outcome = send(channel(key | {"token_url": issuer.token_url}), post())
    assert outcome.verdict is Verdict.DENIED
    assert words in outcome.detail


def test_a_rotation_survives_a_caller_that_gave_up(channel, issuer):
    issuer.delay, adapter = 0.4, channel(issuer.refresh_grant())
    assert send(adapter, post(), seconds=0.2).verdict is Verdict.UNREACHABLE
    assert send(adapter, post()).verdict is Verdict.DONE


def test_the_provider_is_reached_with_the_channels_certificates(build, certificates, receiver):
    with Issuer(tls=certificates.server) as issuer:
        keys = {"base_url": receiver.url, "oauth": issuer.client_credentials}
        assert send(build("http", **keys), post()).verdict is Verdict.DENIED
        assert send(build("http", **keys, ca_file=certificates.ca_file), post()).verdict is Verdict.DONE


def test_the_provider_is_reached_through_the_channels_proxy(channel, issuer, dead_port):
    outcome = send(channel(proxy=f"http://127.0.0.1:{dead_port}"), post())
    assert (outcome.verdict, outcome.stage) == (Verdict.UNREACHABLE, "signing in")
    assert not issuer.requests


def test_a_quoted_token_is_masked_even_in_a_reads_data(build, issuer):
    with Receiver(lambda request: Answer(200, {"seen": request.headers["Authorization"][7:]})) as echo:
        adapter = build("http", base_url=echo.url, oauth=issuer.client_credentials)
        outcomes = [send(adapter, post()), adapter.read("/echo", None, time.monotonic() + 30)]
    assert [outcome.value for outcome in outcomes] == [{"seen": masking.mask_of(issuer.issued[0])}] * 2


def test_masking_forgets_old_tokens_and_keeps_configured_secrets():
    masking.remember(["the-configured-one"])
    tokens = [f"issued-number-{n:03}" for n in range(masking.TOKENS_KEPT + 3)]
    for token in tokens:
        masking.remember_tokens("forgetting", (token,), time.time() + 2)
    assert [text for text in (*tokens, "the-configured-one") if masking.mask(text) == text] == tokens[:3]


def test_new_tokens_and_secrets_keep_approvals_and_idempotency_keys(channel, issuer):
    def facts(**changes):
        adapter = channel(issuer.client_credentials | changes, idempotency={"retention": 60})
        send(adapter, post())
        return adapter.destination(), adapter.dedupe()

    assert facts() == facts(client_secret="replaced")
    assert facts()[1] != facts(client_id="another-app")[1]


def test_an_agent_cannot_set_the_header(channel):
    assert faults(channel(), post(headers={"authorization": "Bearer mine"}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"client_secret": None}, "client_secret\n.*is required"),
        ({"service_account_file": "key.json"}, "does not go with a service account"),
        ({"subject": MAILBOX}, "only to a service account"),
        ({"params": {"grant_type": "password"}}, "set by Sendoff"),
    ],
)
def test_a_table_that_is_no_whole_grant_is_refused(channel, issuer, changes, words):
    with pytest.raises(ValidationError, match=words):
        channel(issuer.client_credentials | changes)
