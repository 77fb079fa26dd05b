from copy import deepcopy

import pytest
from allauth.mfa.models import Authenticator
from django.test import Client

from tests.accounts.steps import MIRA, PROFILE, code_for, enrol, enter_code, grow_stale, sign_in, signed_in_as, trail
from tests.helpers import PASSWORD

ENROL = "/accounts/2fa/totp/activate/?required=yes"


@pytest.fixture
def key(transactional_db, world, visitor):
    sign_in(visitor)
    return enrol(visitor)


def test_a_password_is_not_enough_and_a_code_works_once(key, stranger):
    sign_in(stranger)
    assert signed_in_as(stranger) is None
    assert "code is wrong" in enter_code(stranger, "12345").text

    code = code_for(key)
    enter_code(stranger, f"{code[:3]} {code[3:]}")

    assert signed_in_as(stranger) == MIRA
    assert trail("signin.succeeded")[-1].facts["methods"] == ["password", "totp"]
    assert trail("second_factor.added") and trail("second_factor.failed")
    stranger.post("/accounts/logout/")
    sign_in(stranger)
    assert enter_code(stranger, code).status_code == 200


def test_a_recovery_code_works_once(key, visitor, stranger):
    code = visitor.get("/accounts/2fa/recovery-codes/").context["unused_codes"][0]
    for expected in (302, 200):
        stranger.post("/accounts/logout/")
        sign_in(stranger)
        assert enter_code(stranger, code).status_code == expected
    assert "9 recovery codes left" in visitor.get(PROFILE).text


def test_guessing_codes_is_throttled(key, stranger):
    sign_in(stranger)
    for _ in range(5):
        enter_code(stranger, "12345")
    assert "Too many" in enter_code(stranger, code_for(key)).text


def test_the_database_holds_no_usable_secret(key, visitor):
    stored = {row.type: row.data for row in Authenticator.objects.all()}
    assert key not in str(stored) + str(dict(visitor.session))
    assert stored["totp"]["secret"].startswith("gAAAA") and stored["recovery_codes"]["seed"].startswith("gAAAA")


def test_an_old_session_must_confirm_before_removing_it(key, visitor):
    grow_stale(visitor)

    asked = visitor.post("/accounts/2fa/totp/deactivate/")
    assert Authenticator.objects.exists()
    visitor.post(asked.url, {"password": PASSWORD})

    assert not Authenticator.objects.exists()
    assert trail("second_factor.removed")


def test_where_it_is_required_no_page_opens_before_enrolment(transactional_db, world, visitor):
    world.configure('[signin]\nrequire_second_factor = "everyone"')
    sign_in(visitor)
    sign_in(other_browser := Client(headers={"host": "127.0.0.1"}))

    for path in ("/", PROFILE, "/admin/", "/accounts/profile/tokens/new/", "/accounts/password/change/"):
        assert visitor.get(path).url == visitor.post(path).url == ENROL
    enrol(visitor)

    assert signed_in_as(visitor) == MIRA
    assert signed_in_as(other_browser) is None


def test_it_can_be_required_of_admins_alone(world, visitor, stranger):
    world.configure('[signin]\nrequire_second_factor = "admins"')
    world.add_person("joon")
    sign_in(visitor)
    sign_in(stranger, "joon@example.test")

    assert visitor.get(PROFILE).url == ENROL
    assert signed_in_as(stranger) == "joon@example.test"
    bearer = {"authorization": f"Bearer {world.token(world.admin)}"}
    assert visitor.get("/api/v1/operations", headers=bearer).status_code == 200


def test_turning_it_on_ends_their_other_sessions(transactional_db, world, visitor, stranger):
    world.add_person("joon")
    joons, copied = Client(headers={"host": "127.0.0.1"}), Client(headers={"host": "127.0.0.1"})
    sign_in(joons, "joon@example.test")
    sign_in(stranger)
    sign_in(visitor)
    copied.cookies = deepcopy(visitor.cookies)

    enrol(visitor)

    assert signed_in_as(stranger) is None
    assert signed_in_as(copied) is None
    assert signed_in_as(visitor) == MIRA
    assert signed_in_as(joons) == "joon@example.test"
