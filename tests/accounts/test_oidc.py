from urllib.parse import parse_qsl, urlsplit

import pytest
from allauth.socialaccount.models import SocialAccount
from django.core.checks import ERROR

from approvals.accounts import checks
from approvals.actions import invitations, people
from approvals.models import Person
from content import intake
from tests.accounts.steps import MIRA, enrol, grow_stale, path_of, sign_in, signed_in_as, trail
from tests.fakes.http import Answer
from tests.fakes.oidc import CLIENT_SECRET, Provider
from tests.world import SET_UP

START = "/accounts/oidc/sso/login/"
JOON = "joon@example.test"


@pytest.fixture
def provider(world):
    with Provider() as provider:
        provider.identity = {"sub": "1", "email": "Mira@example.test", "email_verified": True}
        world.configure(provider.table)
        yield provider


def callback_for(client, provider, **form):
    target = client.post(START, form).context["target"]
    return provider.consent(dict(parse_qsl(urlsplit(target).query)))


def through(client, provider, **form):
    return client.get(callback_for(client, provider, **form))


@pytest.mark.database
def test_the_address_finds_the_account_once_and_then_only_the_subject_does(world, provider, visitor, stranger):
    world.add_person("joon")
    through(visitor, provider)
    assert signed_in_as(visitor) == MIRA
    assert trail("oidc.linked") and trail("signin.succeeded")[0].facts["methods"] == ["oidc"]

    provider.identity["email"] = JOON
    through(visitor, provider)
    assert signed_in_as(visitor) == MIRA

    provider.identity = {"sub": "2", "email": MIRA, "email_verified": True}
    assert "another identity" in through(stranger, provider).text
    assert sign_in(stranger).status_code == 302  # her password still works


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"email": "nobody@example.test", "email_verified": True}, "has no account here"),
        ({"email": "\u212aim@example.test", "email_verified": True}, "has no account here"),
        ({"email": MIRA, "email_verified": False}, "did not confirm"),
        ({"email": MIRA, "email_verified": "false"}, "did not confirm"),
        ({"email": MIRA}, "did not confirm"),
        ({}, "did not confirm"),
    ],
)
def test_nobody_gets_in_or_gets_an_account_without_a_verified_match(world, provider, visitor, claims, words):
    world.add_person("kim")
    provider.identity = {"sub": "1"} | claims

    refusal = through(visitor, provider)

    assert refusal.status_code == 403 and words in refusal.text
    assert (signed_in_as(visitor), Person.objects.count(), SocialAccount.objects.count()) == (None, 2, 0)
    assert trail("signin.refused")


BASIC, POST = "client_secret_basic", "client_secret_post"


@pytest.mark.parametrize(
    ("listed", "registered", "requests"),
    [
        ([BASIC], BASIC, 1),
        ([POST, "private_key_jwt"], POST, 1),
        (None, BASIC, 1),
        (None, POST, 2),
        ([POST, BASIC], BASIC, 1),
        ([POST, BASIC], POST, 2),
    ],
)
def test_the_secret_goes_the_way_that_the_provider_takes(world, provider, visitor, listed, registered, requests):
    provider.listed_methods, provider.registered_method = listed, registered
    provider.secret = "made+up/secret%41: é="
    world.configure(provider.table.replace(CLIENT_SECRET, provider.secret))
    through(visitor, provider)
    assert signed_in_as(visitor) == MIRA
    assert len(provider.to("/token")) == requests


def test_a_wrong_secret_is_logged_in_the_providers_words(provider, visitor, caplog):
    provider.secret = "another"
    through(visitor, provider)
    assert signed_in_as(visitor) is None
    assert "invalid_client" in caplog.text


def test_doctor_follows_a_redirect_and_quotes_a_refusal(provider):
    provider.script("/openid-configuration", Answer(302, b"", {"Location": "/moved"}))
    provider.script("/moved", Answer(403, {"error": "forbidden", "error_description": "The tenant is suspended"}))
    [result] = checks.single_sign_on()
    assert result.level == ERROR
    assert "The tenant is suspended" in result.msg


def test_listed_domains_need_no_claim_but_a_denial_stands(world, provider, visitor):
    world.configure(provider.table + 'verified_domains = ["Example.test"]')
    provider.identity["email_verified"] = False
    assert through(visitor, provider).status_code == 403
    del provider.identity["email_verified"]
    assert through(visitor, provider).status_code == 302


@pytest.mark.parametrize(
    "claims", [{"aud": "another-app"}, {"iss": "https://id.example.test"}, {"exp": 1}, {"sub": "9"}]
)
def test_a_token_that_does_not_fit_is_refused(provider, visitor, claims):
    provider.token_claims = claims
    assert "You were not signed in" in through(visitor, provider).text
    assert signed_in_as(visitor) is None


def test_a_callback_works_only_in_the_browser_that_started(provider, visitor, stranger):
    assert stranger.get(callback_for(visitor, provider)).status_code == 401


def test_a_signed_in_person_cannot_attach_another_identity(provider, visitor):
    sign_in(visitor)
    provider.identity = {"sub": "2", "email": "nobody@example.test", "email_verified": True}
    assert through(visitor, provider, process="connect").status_code == 403
    assert not SocialAccount.objects.exists()


def test_the_same_subject_at_a_new_provider_is_someone_else(world, provider, visitor, stranger):
    world.add_person("joon")
    through(visitor, provider)
    with Provider() as successor:
        world.configure(successor.table)
        successor.identity = {"sub": "1", "email": JOON, "email_verified": True}
        through(stranger, successor)
    assert signed_in_as(stranger) == JOON


def test_deactivation_and_the_second_factor_still_apply(world, provider, visitor, stranger):
    through(visitor, provider)
    enrol(visitor)
    assert through(stranger, provider).url == "/accounts/2fa/authenticate/"

    world.add_person("joon", "admin")
    people.change_person(SET_UP, world.admin.who, is_active=False)
    assert through(stranger, provider).url == "/accounts/inactive/"


def test_with_passwords_off_none_works_and_confirming_means_signing_in_again(world, provider, visitor, stranger):
    world.configure("[signin]\npasswords = false", provider.table)
    assert 'type="password"' not in sign_in(visitor).text
    assert signed_in_as(visitor) is None

    through(visitor, provider)
    grow_stale(visitor)
    assert visitor.get("/accounts/profile/tokens/new/").url.startswith("/accounts/again/")

    stranger.post(path_of(invitations.recover(SET_UP, world.admin.who)))
    assert (signed_in_as(stranger), signed_in_as(visitor)) == (MIRA, None)


@pytest.mark.parametrize("endpoint", ["openid-configuration", "/token", "/userinfo"])
def test_a_provider_that_is_down_gives_a_plain_page(provider, visitor, endpoint):
    callback = callback_for(visitor, provider)
    provider.script(endpoint, 503)
    assert "You were not signed in" in visitor.get(callback).text


def test_the_doctor_and_the_first_step_report_an_unreachable_provider(provider, visitor):
    assert "/accounts/oidc/sso/login/callback/" in next(checks.single_sign_on()).msg
    provider.script("openid-configuration", 503)
    assert next(checks.single_sign_on()).level == ERROR
    assert visitor.post(START).status_code == 502


def test_without_a_provider_its_routes_do_not_exist(world, visitor):
    assert visitor.post(START).status_code == visitor.get(f"{START}callback/").status_code == 404


def test_an_issuer_must_use_tls(world):
    with pytest.raises(intake.Invalid) as refused:
        world.configure('[signin.oidc]\nissuer = "http://id.example.test"\nclient_id = "a"\nclient_secret = "b"')
    assert "https://" in str(refused.value.faults[0])
