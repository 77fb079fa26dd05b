"""An OpenID Connect provider on loopback: the code flow, with PKCE demanded.

    with Provider() as provider:       # provider.table is its [signin.oidc]
        provider.identity = {"sub": "1", "email": "mira@example.test", "email_verified": True}

Like a provider that federates, it passes the browser on to a second host, which asks for a click.
"""

import base64
import hashlib
import secrets
import time
from html import escape
from urllib.parse import unquote_plus, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.fakes.http import Answer, Receiver

CLIENT_ID, CLIENT_SECRET = "sendoff-test", "made-up-client-secret"


class Provider(Receiver):
    def __init__(self):
        super().__init__()
        self.listed_methods, self.registered_method = ["client_secret_basic"], "client_secret_basic"
        self.secret = CLIENT_SECRET
        self.identity, self.token_claims, self._grants, self._tokens = {}, {}, {}, {}
        self._key = ec.generate_private_key(ec.SECP256R1())
        keys = {"issuer": self.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "name": "Example ID"}
        self.table = "[signin.oidc]\n" + "".join(f'{key} = "{value}"\n' for key, value in keys.items())

    def answer(self, request):
        return self.next_step(request) or getattr(self, f"_{request.path.split('/')[-1]}", self._other)(request)

    def _other(self, request):
        if request.path != "/.well-known/openid-configuration":
            return 404
        endpoints = {f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "userinfo")}
        methods = {"token_endpoint_auth_methods_supported": self.listed_methods} if self.listed_methods else {}
        return Answer(200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"} | endpoints | methods)

    def _keys(self, request):
        return Answer(200, {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), True) | {"kid": "1"}]})

    def _authorization(self, request):
        return Answer(302, b"", {"Location": f"http://localhost:{self.port}/consent?{urlencode(request.query)}"})

    def _consent(self, request):
        page = f'<!doctype html><title>Example ID</title><a href="{escape(self.consent(request.query))}">Allow</a>'
        return Answer(200, page.encode(), {"Content-Type": "text/html"})

    def consent(self, query):
        """Where the browser goes once the person agrees to the authorization request `query`."""
        assert (query["client_id"], query["response_type"]) == (CLIENT_ID, "code")
        assert query["code_challenge_method"] == "S256" and "openid" in query["scope"].split()
        self._grants[code := secrets.token_hex(8)] = (query, dict(self.identity))
        return f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"

    def _client_of(self, request):
        if self.registered_method == "client_secret_post":
            return [request.form.get("client_id"), request.form.get("client_secret")]
        basic = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        return [unquote_plus(part) for part in basic.split(":", 1)]

    def _token(self, request):
        if self._client_of(request) != [CLIENT_ID, self.secret]:
            return Answer(401, {"error": "invalid_client"})
        asked, identity = self._grants.pop(request.form["code"], ({}, {}))
        proof = base64.urlsafe_b64encode(hashlib.sha256(request.form.get("code_verifier", "").encode()).digest())
        given = (proof.decode().rstrip("="), request.form["redirect_uri"])
        if given != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return Answer(400, {"error": "invalid_grant"})
        self._tokens[token := secrets.token_hex(8)] = identity
        claims = {"iss": self.url, "aud": CLIENT_ID, "exp": int(time.time()) + 600, "sub": identity["sub"]}
        signed = jwt.encode(claims | self.token_claims, self._key, "ES256", {"kid": "1"})
        return Answer(200, {"access_token": token, "token_type": "Bearer", "id_token": signed})

    def _userinfo(self, request):
        identity = self._tokens.get(request.headers["Authorization"].removeprefix("Bearer "))
        return Answer(200, identity) if identity else 401
