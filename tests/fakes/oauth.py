"""An OAuth provider on loopback, with the three grants, and the introspection that Dovecot asks for.

    with Issuer(lifetime=2) as issuer:
        issuer.client_credentials      # an `oauth` table; also `refresh_grant()` and `service_account(folder)`
        issuer.knows("Bearer …")       # whether a token is valid now; `revoke()` ends them all
        issuer.script("/token", 503)   # as for any Receiver

Refresh tokens rotate, and using one twice revokes them all, as at Auth0 and Okta.
"""

import base64
import json
import secrets
import time
from functools import cache
from urllib.parse import unquote

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fakes.http import Answer, Receiver

CLIENT_ID, CLIENT_SECRET = "sendoff-app", "kept by~the:channel"
MAILBOX = "support@example.test"
ROBOT = "sender@project.example.test"


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def _error(status, code, description):
    return Answer(status, {"error": code, "error_description": description})


class Issuer(Receiver):
    def __init__(self, *, lifetime=3600, mailbox=MAILBOX, client_auth="body", delay=0, **options):
        """Tokens are for `mailbox`, or for a service account's subject. `delay` comes after one was issued."""
        super().__init__(**options)
        self.lifetime, self.mailbox, self.client_auth, self.delay = lifetime, mailbox, client_auth, delay
        self.issued, self.refresh_tokens, self.claims = [], set(), []
        self._valid = {}
        self.token_url = f"{self.url}/token"
        self.client_credentials = {"token_url": self.token_url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}

    def refresh_grant(self):
        return self.client_credentials | {"refresh_token": self._new_refresh_token()}

    def service_account(self, folder):
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        account = {"client_email": ROBOT, "private_key": _key().private_bytes(*form).decode()}
        (folder / "google.json").write_text(json.dumps(account | {"token_uri": self.token_url}))
        return {"service_account_file": "google.json"}

    def knows(self, token):
        """The mailbox of a valid token, or None."""
        mailbox, expires_at = self._valid.get((token or "").removeprefix("Bearer "), (None, 0))
        return mailbox if time.monotonic() < expires_at else None

    def revoke(self):
        self._valid.clear()

    def answer(self, request):
        scripted = self.next_step(request)
        if scripted:
            return scripted
        form = request.form
        if request.path == "/introspect":
            mailbox = self.knows(form.get("token"))
            return Answer(200, {"active": bool(mailbox), "email": mailbox or ""})
        with self.lock:
            if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
                claims = jwt.decode(form["assertion"], _key().public_key(), ["RS256"], audience=self.token_url)
                self.claims.append(claims)
                return self._issue(claims["sub"])
            if self._client(request) != [CLIENT_ID, CLIENT_SECRET]:
                return _error(401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
            if form["grant_type"] == "client_credentials":
                return self._issue(self.mailbox)
            if form["refresh_token"] not in self.refresh_tokens:
                self.refresh_tokens.clear()
                return _error(400, "invalid_grant", "Token has been expired or revoked.")
            self.refresh_tokens.remove(form["refresh_token"])
            return self._issue(self.mailbox, refresh_token=self._new_refresh_token())

    def _client(self, request):
        if self.client_auth == "basic":
            login = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode()
            return [unquote(part) for part in login.split(":")]
        return [request.form.get("client_id"), request.form.get("client_secret")]

    def _new_refresh_token(self):
        token = secrets.token_hex(12)
        self.refresh_tokens.add(token)
        return token

    def _issue(self, mailbox, **more):
        token = secrets.token_hex(12)  # of no shape that masking would know
        self.issued.append(token)
        self._valid[token] = mailbox, time.monotonic() + self.lifetime
        body = {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
        return Answer(200, body | more, delay=self.delay)
