"""How Sendoff signs in to a mail server, be it over SMTP or IMAP."""

from dataclasses import dataclass, field
from typing import Protocol

from pydantic import SecretStr

from adapters.base import Site
from adapters.oauth import OAuth, Tokens

GMAIL_SCOPE = "https://mail.google.com/"


class LoginSettings(Protocol):
    @property
    def username(self) -> str: ...

    @property
    def password(self) -> SecretStr | None: ...

    @property
    def oauth(self) -> OAuth | None: ...


@dataclass(frozen=True)
class Login:
    username: str = ""  # without one, there is no sign-in
    password: str = field(default="", repr=False)
    tokens: Tokens | None = None
    oauth: OAuth | None = None  # as it was written

    def overridden_by(self, settings: LoginSettings, site: Site, ca_file: str) -> "Login":
        """With whatever parts of a sign-in these settings give."""
        username = settings.username or self.username
        if settings.password and not settings.oauth:
            return Login(username, settings.password.get_secret_value())
        oauth = settings.oauth or self.oauth
        if not oauth or (oauth is self.oauth and username == self.username):
            return Login(username, self.password, self.tokens, self.oauth)
        complete = oauth.with_defaults(ca_file=ca_file)
        if oauth.is_service_account:
            complete = complete.with_defaults(subject=username, scope=GMAIL_SCOPE)
        return Login(username, tokens=Tokens(complete, site), oauth=oauth)
