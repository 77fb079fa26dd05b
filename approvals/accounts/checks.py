from collections.abc import Iterator

from requests import RequestException

from adapters.network import requests_bridge
from approvals.accounts import second_factor
from approvals.accounts.config import signin_config
from approvals.links import absolute
from approvals.models import Person
from content import masking
from ledger.checks import PROBE_SECONDS, Result, checkup

_ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")


@checkup
def second_factors() -> Iterator[Result]:
    active = Person.objects.filter(is_active=True).order_by("email")
    if late := [p.email for p in active if second_factor.is_required(p) and not second_factor.is_enrolled(p)]:
        yield Result("warning", "second factor", f"required, but not yet set up by {', '.join(late)}")


@checkup
def single_sign_on() -> Iterator[Result]:
    if not (provider := signin_config().oidc):
        return
    try:
        response = requests_bridge.session(PROBE_SECONDS).get(provider.discovery_url)
        response.raise_for_status()
        found = dict(response.json())
    except (RequestException, ValueError, TypeError) as error:
        yield Result("fault", "single sign-on", masking.excerpt(f"{provider.discovery_url} cannot be read: {error}"))
        return
    if missing := [name for name in _ENDPOINTS if name not in found]:
        yield Result("fault", "single sign-on", f"{provider.discovery_url} gives no {', '.join(missing)}")
    else:
        callback = absolute("/accounts/oidc/sso/login/callback/")
        yield Result("ok", "single sign-on", f"reachable; it must allow the redirect URI {callback}")
