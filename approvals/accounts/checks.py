from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Error, Info, Warning
from requests import RequestException

from approvals.accounts import requests_bridge, second_factor
from approvals.accounts.config import signin_config
from approvals.config import absolute
from approvals.models import Person
from content import masking
from ledger.checks import PROBE_SECONDS, doctor_check

_ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")


@doctor_check
def second_factors(**kwargs: Any) -> Iterator[CheckMessage]:
    active = Person.objects.filter(is_active=True).order_by("email")
    late = [p.email for p in active if second_factor.is_required(p) and not second_factor.is_enrolled(p)]
    if late:
        yield Warning(f"required, but not yet set up by {', '.join(late)}", obj="second factor")


@doctor_check
def single_sign_on(**kwargs: Any) -> Iterator[CheckMessage]:
    provider = signin_config().oidc
    if not provider:
        return
    try:
        response = requests_bridge.session(PROBE_SECONDS).get(provider.discovery_url)
        response.raise_for_status()
        found = dict(response.json())
    except (RequestException, ValueError, TypeError) as error:
        yield Error(masking.excerpt(f"{provider.discovery_url} cannot be read: {error}"), obj="single sign-on")
        return
    missing = [name for name in _ENDPOINTS if name not in found]
    if missing:
        yield Error(f"{provider.discovery_url} gives no {', '.join(missing)}", obj="single sign-on")
    else:
        callback = absolute("/accounts/oidc/sso/login/callback/")
        yield Info(f"reachable; it must allow the redirect URI {callback}", obj="single sign-on")
