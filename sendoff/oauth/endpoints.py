"""What an app calls by itself, with no person and no session."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from oauthlib.oauth2 import InvalidRequestError, OAuth2Error

from approvals.config import absolute
from approvals.pages.requests import View
from sendoff.config import config
from sendoff.oauth import clients
from sendoff.oauth.models import resource
from sendoff.oauth.protocol import SCOPE, server

_CLIENT = ("client_id", "client_secret")
_TOKEN_REQUEST = (*_CLIENT, "grant_type", "code", "code_verifier", "redirect_uri", "refresh_token", "resource")


def challenge(*, had_token: bool) -> str:
    """The WWW-Authenticate header of /mcp. Its URL is under the prefix, which may be all that a proxy passes on."""
    header = f'Bearer resource_metadata="{absolute("/.well-known/oauth-protected-resource/mcp")}", scope="{SCOPE}"'
    if had_token:
        header += ', error="invalid_token"'
    return header


def only(names: Collection[str], given: QueryDict) -> str:
    """These parameters, encoded. oauthlib would take any other, such as `client`, for an attribute of its request."""
    for name in names:
        if len(given.getlist(name)) > 1:
            raise InvalidRequestError(f"{name} is given twice.")
    return urlencode({name: given[name] for name in names if given.get(name)})


def _for_apps(method: str) -> Callable[[View], View]:
    """No cookie counts here, so an app that runs in a browser may call from any site."""

    def decorate(view: View) -> View:
        @wraps(view)
        def answer(request: HttpRequest, **named: Any) -> HttpResponse:
            response = HttpResponse(status=204)
            try:
                if len(request.body) > clients.MAX_BYTES:
                    raise InvalidRequestError(f"Send at most {clients.MAX_BYTES // 1024} KB.", status_code=413)
                if request.method != "OPTIONS":
                    response = view(request, **named)
            except OAuth2Error as error:
                response = HttpResponse(error.json, "application/json", error.status_code, headers=error.headers)
            response["Access-Control-Allow-Origin"] = "*"
            response["Access-Control-Allow-Headers"] = "Authorization, Content-Type, MCP-Protocol-Version"
            return response

        return csrf_exempt(never_cache(require_http_methods([method, "OPTIONS"])(answer)))

    return decorate


def _require_path(rest: str, own: str) -> None:
    """A well-known address is followed by the prefix, unless it stands under it."""
    if rest.rstrip("/") not in ("", own, config().address.path + own):
        raise Http404


@_for_apps("GET")
def resource_metadata(request: HttpRequest, rest: str) -> HttpResponse:
    """RFC 9728."""
    _require_path(rest, "/mcp")
    return JsonResponse(
        {
            "resource": resource(),
            "resource_name": "Sendoff",
            "authorization_servers": [config().public_url],
            "scopes_supported": [SCOPE],
            "bearer_methods_supported": ["header"],
        }
    )


def _server_metadata() -> dict[str, Any]:
    return {
        "issuer": config().public_url,
        "authorization_endpoint": absolute("/oauth/authorize"),
        "token_endpoint": absolute("/oauth/token"),
        "registration_endpoint": absolute("/oauth/register"),
        "revocation_endpoint": absolute("/oauth/revoke"),
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "client_id_metadata_document_supported": config().mcp.client_documents,
        "authorization_response_iss_parameter_supported": True,
    }


@_for_apps("GET")
def server_metadata(request: HttpRequest, rest: str) -> HttpResponse:
    """RFC 8414."""
    _require_path(rest, "")
    return JsonResponse(_server_metadata())


@_for_apps("GET")
def openid_metadata(request: HttpRequest) -> HttpResponse:
    """The only address under a prefix that apps try. They insist on OpenID's fields, though no ID token is given."""
    if not config().address.path:
        raise Http404
    openid = {
        "jwks_uri": absolute("/oauth/keys"),
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
    }
    return JsonResponse(_server_metadata() | openid)


@_for_apps("GET")
def keys(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"keys": []})


@_for_apps("POST")
def register(request: HttpRequest) -> HttpResponse:
    return JsonResponse(clients.register(request.body), status=201)


@_for_apps("POST")
def token(request: HttpRequest) -> HttpResponse:
    return _pass_to(server.create_token_response, request, _TOKEN_REQUEST)


@_for_apps("POST")
def revoke(request: HttpRequest) -> HttpResponse:
    return _pass_to(server.create_revocation_response, request, (*_CLIENT, "token"))


def _pass_to(endpoint: Callable[..., Any], request: HttpRequest, names: Collection[str]) -> HttpResponse:
    if request.content_type != "application/x-www-form-urlencoded":
        raise InvalidRequestError("Send the parameters as application/x-www-form-urlencoded.")
    given = {"Authorization": request.headers.get("Authorization", "")}
    headers, body, status = endpoint(absolute(request.path_info), "POST", only(names, request.POST), given)
    return HttpResponse(body, status=status, headers=headers)
