"""Single sign-on, for people who already have an account."""

import logging
from string import punctuation
from typing import Any, NoReturn
from urllib.parse import quote

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount import app_settings
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialApp, SocialLogin
from allauth.socialaccount.providers.oauth2.client import OAuth2Client, OAuth2Error
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView, OAuth2LoginView, OAuth2View
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from requests import RequestException, Session

from adapters import exact
from approvals.accounts import passwords, requests_bridge
from approvals.accounts.config import Provider, signin_config
from approvals.accounts.passwords import STRANGER
from approvals.actions.controls import note
from approvals.models import Person
from content import masking

logger = logging.getLogger(__name__)

PROVIDER_ID = "sso"
BASIC, POST = "client_secret_basic", "client_secret_post"


def _provider() -> Provider:
    provider = signin_config().oidc
    assert provider
    return provider


class _Flow(OpenIDConnectOAuth2Adapter):
    def get_access_token_data(self, request: HttpRequest, app: SocialApp, client: OAuth2Client, **options: Any) -> Any:
        """Discovery says how the provider can take a secret, but not which way this client was registered with."""
        listed = self.openid_config.get("token_endpoint_auth_methods_supported") or ()
        refusals = []
        for method in [method for method in (BASIC, POST) if method in listed] or [BASIC, POST]:
            client.basic_auth = method == BASIC
            client.consumer_key, client.consumer_secret = app.client_id, app.secret
            if client.basic_auth:
                client.consumer_key = _for_basic(app.client_id).replace(":", "%3A")
                client.consumer_secret = _for_basic(app.secret)
            try:
                return super().get_access_token_data(request, app, client, **options)
            except OAuth2Error as refusal:
                refusals.append(f"{method}: {refusal}")
        raise OAuth2Error("; ".join(refusals))


def _for_basic(text: str) -> str:
    """Providers should form-decode it, and some do not, so only what decoding would change is encoded."""
    return quote(text, safe=punctuation.replace("%", "").replace("+", "") + " ")


@never_cache
def start(request: HttpRequest, provider_id: str) -> HttpResponse:
    """Leaves through a page, not a redirect.

    Browsers hold a form's redirects to the CSP's `form-action`, and a provider may pass people on to any other host.
    """
    if request.method != "POST":
        return redirect("account_login")
    step = _run_step(OAuth2LoginView, request, provider_id)
    target = step.get("Location")
    if not target:
        return step
    response = render(request, "accounts/leaving.html", {"target": target, "provider": _provider()})
    response["Refresh"] = f"0; url={target}"
    return response


@never_cache
def finish(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _run_step(OAuth2CallbackView, request, provider_id)


def _run_step(view: type[OAuth2View], request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        return view.adapter_view(_Flow(request, provider_id))(request)
    except SocialApp.DoesNotExist:
        raise Http404 from None
    except (RequestException, KeyError) as error:
        logger.warning("The provider %s gave no usable answer: %r", _provider().issuer, error)
        return _failed(request, "The provider did not answer. Try again in a moment, or tell an admin.", 502)


def _failed(request: HttpRequest, reason: str, status: int) -> HttpResponse:
    return render(request, "socialaccount/authentication_error.html", {"reason": reason}, status=status)


def _refuse(request: HttpRequest, email: str, reason: str) -> NoReturn:
    note(STRANGER, "signin.refused", person=masking.excerpt(email, 254), address=passwords.address_of(request))
    raise ImmediateHttpResponse(_failed(request, reason, 403))


def _claims(account: SocialAccount) -> dict[str, Any]:
    """The address and its verification come from one source, and that source names the ID token's subject."""
    token = account.extra_data.get("id_token") or {}
    info = account.extra_data.get("userinfo") or {}
    if token.get("sub") != info.get("sub"):
        return {}
    return next((source for source in (info, token) if "email" in source and "email_verified" in source), token | info)


def _is_verified(claims: dict[str, Any], email: str) -> bool:
    if "email_verified" in claims:
        return claims["email_verified"] is True or claims["email_verified"] == "true"
    return email.rpartition("@")[2] in _provider().verified_domains


class OidcAdapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: HttpRequest, provider: str | None = None, client_id: Any = None) -> list[SocialApp]:
        given = signin_config().oidc
        if not given or provider not in (None, PROVIDER_ID, "openid_connect"):
            return []
        app = SocialApp(provider="openid_connect", provider_id=PROVIDER_ID, name=given.name, client_id=given.client_id)
        app.secret = given.client_secret.get_secret_value()
        app.settings = {"server_url": given.discovery_url, "oauth_pkce_enabled": True}
        return [app]

    def get_requests_session(self) -> Session:
        return requests_bridge.session(app_settings.REQUESTS_TIMEOUT)

    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: dict[str, Any]) -> Person:
        # A subject is unique only at its issuer: after a change of provider, the same one may be someone else.
        sociallogin.account.uid = exact.sha256(_provider().issuer, sociallogin.account.uid)
        sociallogin.account.extra_data["issuer"] = _provider().issuer
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """The first time, the verified address finds the account. From then on only the subject does."""
        sociallogin.state["process"] = "login"  # never "connect", which ties any identity to whoever is signed in
        claims = _claims(sociallogin.account)
        if not claims:
            _refuse(request, "", "The provider's answers do not name one person.")
        if not sociallogin.is_existing:
            self._link(request, sociallogin, claims)

    def _link(self, request: HttpRequest, sociallogin: SocialLogin, claims: dict[str, Any]) -> None:
        email = str(claims.get("email") or "")
        # Lower case would turn some other letters into ASCII ones, and so into someone else's address.
        if email.isascii():
            email = email.lower()
        if not _is_verified(claims, email):
            _refuse(request, email, "The provider did not confirm your mail address, so no account can be matched.")
        person = Person.objects.filter(email=email, is_active=True).first()
        if not person:
            _refuse(request, email, f"{email} has no account here. Ask an admin to invite you.")
        if SocialAccount.objects.filter(user=person, extra_data__issuer=_provider().issuer).exists():
            _refuse(request, email, f"{email} is tied to another identity at the provider. An admin can reset that.")
        with transaction.atomic():
            sociallogin.user = sociallogin.account.user = person
            sociallogin.account.save()
            note(person.actor, "oidc.linked", issuer=_provider().issuer)

    def is_open_for_signup(self, request: HttpRequest, sociallogin: SocialLogin) -> bool:
        return False

    def on_authentication_error(self, request: HttpRequest, provider: Any, exception: Any = None, **_: Any) -> None:
        why = exception or request.GET.get("error") or "its state is unknown or used"
        logger.warning("A single sign-on failed: %r", masking.excerpt(str(why), 600))
