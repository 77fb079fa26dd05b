"""oauthlib runs the protocol: the code grant with PKCE, refresh and revocation. This tells it about our records."""

import base64
import re
from typing import Any
from urllib.parse import unquote

from django.utils.crypto import constant_time_compare
from oauthlib import oauth2
from oauthlib.common import Request
from pydantic import HttpUrl, ValidationError

from approvals.actions import access
from sendoff.oauth import clients, connections
from sendoff.oauth.connections import Kind
from sendoff.oauth.models import Credential, resource

SCOPE = "propose"  # the only one. What a token may use is for the person to say, not the app


class InvalidTarget(oauth2.OAuth2Error):
    error = "invalid_target"


class _Validator(oauth2.RequestValidator):
    """Each method is oauthlib's, and is documented there."""

    # Who the app is

    def validate_client_id(self, client_id: str, request: Request) -> bool:
        if request.client is None:
            request.client = clients.describe(client_id)
        return True

    def authenticate_client(self, request: Request) -> bool:
        client_id, secret = _basic(request) or (request.client_id or "", request.client_secret or "")
        client = clients.identify(client_id)
        if client is None or request.client_id not in (None, client_id):
            return False
        request.client = client
        return not client.has_secret or constant_time_compare(secret, client.secret)

    # Asking for consent

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Request) -> bool:
        return request.client.may_return_to(redirect_uri)

    def get_default_redirect_uri(self, client_id: str, request: Request) -> str | None:
        if request.code:  # OAuth 2.1 lets an app leave it out beside the verifier
            return request.credential.connection.redirect_uri
        if len(request.client.redirect_uris) == 1:
            return request.client.redirect_uris[0]
        return None

    def validate_response_type(self, client_id: str, response_type: str, client: Any, request: Request) -> bool:
        return response_type == "code"

    def get_default_scopes(self, client_id: str, request: Request) -> list[str]:
        return [SCOPE]

    def validate_scopes(self, client_id: str, scopes: list[str], client: Any, request: Request) -> bool:
        return True

    def is_pkce_required(self, client_id: str, request: Request) -> bool:
        return True

    def save_authorization_code(self, client_id: str, code: dict[str, str], request: Request) -> None:
        connections.store(request.connection, Kind.CODE, code["code"])

    # Giving tokens

    def validate_grant_type(self, client_id: str, grant_type: str, client: Any, request: Request) -> bool:
        return grant_type in ("authorization_code", "refresh_token")

    def validate_code(self, client_id: str, code: str, client: Any, request: Request) -> bool:
        return _present(request, connections.usable(code, Kind.CODE))

    def get_code_challenge(self, code: str, request: Request) -> str:
        return request.credential.connection.code_challenge

    def get_code_challenge_method(self, code: str, request: Request) -> str:
        return "S256"

    def confirm_redirect_uri(self, client_id: str, code: str, redirect_uri: str, client: Any, request: Request) -> bool:
        return redirect_uri == request.credential.connection.redirect_uri

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Request) -> bool:
        return _present(request, connections.usable(refresh_token, Kind.REFRESH))

    def get_original_scopes(self, refresh_token: str, request: Request) -> list[str]:
        return [SCOPE]

    def save_bearer_token(self, token: dict[str, Any], request: Request) -> None:
        if not connections.exchange(request.credential, token["access_token"], token["refresh_token"]):
            raise oauth2.InvalidGrantError("It was used before, so the connection has been ended. Connect again.")

    def invalidate_authorization_code(self, client_id: str, code: str, request: Request) -> None:
        """It was spent with `save_bearer_token`, in one transaction."""

    def revoke_token(self, token: str, token_type_hint: str, request: Request) -> None:
        if _present(request, connections.find(token)):
            held = request.credential.connection.token
            access.revoke_token(held.agent.actor, held)


def _basic(request: Request) -> tuple[str, str] | None:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        client_id, _, secret = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        raise oauth2.InvalidClientError("The Authorization header cannot be read.") from None
    return unquote(client_id), unquote(secret)


def _present(request: Request, credential: Credential | None) -> bool:
    request.credential = credential
    return credential is not None and credential.connection.client_id == request.client.client_id


def _require_s256(request: Request) -> dict[str, Any]:
    if request.code_challenge_method != "S256" or not re.fullmatch(r"[\w-]{43}", request.code_challenge, re.ASCII):
        raise oauth2.InvalidRequestError("Give a code_challenge made with S256.", request=request)
    return {}


def _require_our_resource(request: Request) -> dict[str, Any]:
    """RFC 8707. An app from before that was required names none, and there is only one."""
    named = getattr(request, "resource", None)
    if not named:
        return {}
    try:
        is_ours = str(HttpUrl(named)).rstrip("/") == resource()
    except ValidationError:
        is_ours = False
    if not is_ours:
        raise InvalidTarget(f"Tokens are given only for {resource()}.", request=request)
    return {}


def _set_scope(request: Request) -> None:
    request.scopes = [SCOPE]


server = oauth2.WebApplicationServer(
    _Validator(),
    token_generator=lambda request: connections.new_secret(),
    token_expires_in=int(connections.LIFETIMES[Kind.ACCESS].total_seconds()),
)
server.auth_grant.custom_validators.post_auth += [_require_s256, _require_our_resource]
server.auth_grant.custom_validators.post_token += [_require_our_resource, _set_scope]
server.refresh_grant.custom_validators.post_token += [_require_our_resource]
