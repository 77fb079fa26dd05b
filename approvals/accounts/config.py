from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, HttpUrl, StringConstraints, ValidationError, model_validator

from adapters.base import Seconds, Section
from adapters.fields import Credential, FilledLine, refuse
from ledger.config import in_use

Domain = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^\s*[\w.-]+\s*$")]


def _issuer(text: str) -> str:
    text = text.strip().removesuffix("/.well-known/openid-configuration").rstrip("/")
    try:
        HttpUrl(text)
    except ValidationError:
        raise ValueError("must be an address such as https://accounts.google.com") from None
    address = urlsplit(text)
    if address.scheme != "https" and address.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise ValueError("must start with https://")
    return text


class Provider(Section):
    """The `[signin.oidc]` table."""

    issuer: Annotated[str, AfterValidator(_issuer)]
    client_id: FilledLine
    client_secret: Credential
    name: FilledLine = "single sign-on"
    verified_domains: list[Domain] = []  # for a provider that vouches for addresses but sends no `email_verified`

    @property
    def discovery_url(self) -> str:
        return f"{self.issuer}/.well-known/openid-configuration"


class SigninConfig(Section):
    """The `[signin]` table."""

    passwords: bool = True
    require_second_factor: Literal["nobody", "admins", "everyone"] = "nobody"
    session: Seconds = Field(14 * 86400, ge=60)
    oidc: Provider | None = None

    @model_validator(mode="after")
    def _leaves_a_way_in(self) -> Self:
        if not self.passwords and not self.oidc:
            refuse([(("passwords",), "can be false only if [signin.oidc] is set, or nobody could sign in")])
        return self


def signin_config() -> SigninConfig:
    return in_use().signin
