"""Reads sendoff.toml. Each layer defines its own part of it."""

import hmac
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel, Field, HttpUrl, SecretStr, ValidationError, field_validator

from adapters import exact
from adapters.base import Section
from adapters.network import transport
from approvals.accounts.config import SigninConfig
from approvals.config import ApprovalsConfig
from approvals.judge.config import AdviceConfig
from approvals.notices.config import NoticesConfig
from approvals.policies.rules import Rule
from approvals.slack.config import SlackConfig, SlackRuleOptions
from content import intake, masking
from sendoff.home import CONFIG_FILE

PORT_VARIABLE = "SENDOFF_PORT"
DEFAULT_PORT = 8000


class PolicyTable(SlackRuleOptions, Rule):
    """A rule with each surface's options. The order of the fields is part of the rules' digest, so `Rule` is last."""


class McpConfig(Section):
    """The `[mcp]` table."""

    wait: float = Field(
        0, ge=0, le=45, description="Seconds for which a gated call waits for its decision, unless the call says"
    )
    client_documents: bool = Field(
        True, description="Let an app sign in with the URL of its description, which Sendoff then fetches"
    )


class Config(ApprovalsConfig, AdviceConfig):
    policies: list[PolicyTable] = []
    slack: SlackConfig | None = None
    notices: NoticesConfig | None = None
    signin: SigninConfig = SigninConfig()
    mcp: McpConfig = Field(McpConfig(), description="How /mcp serves its clients")
    metrics_token: SecretStr | None = Field(None, min_length=16)  # opens /metrics and nothing else

    @field_validator("public_url")
    @classmethod
    def _plain_address(cls, text: str) -> str:
        try:
            url = HttpUrl(text.strip())
        except ValidationError:
            raise ValueError("must be an address such as https://sendoff.example.com") from None
        if url.query or url.fragment or url.username:
            raise ValueError("must have no query, fragment or user")
        return str(url).rstrip("/")


def config() -> Config:
    return settings.SENDOFF


def load(home: Path, secret_key: str) -> Config:
    path = home / CONFIG_FILE
    try:
        return parse(path.read_text("utf-8-sig"), home, secret_key)
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise ImproperlyConfigured(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise ImproperlyConfigured(f"{path} must be saved as UTF-8.") from None
    except intake.Invalid as error:
        raise ImproperlyConfigured("\n  ".join([f"{path} has errors:", *map(str, error.faults)])) from None


def parse(text: str, home: Path, secret_key: str) -> Config:
    """Raises `intake.Invalid` with every fault, or `tomllib.TOMLDecodeError`."""
    written = tomllib.loads(text)
    faults: list[intake.Fault] = []
    local = {"public_url": f"http://127.0.0.1:{os.environ.get(PORT_VARIABLE, DEFAULT_PORT)}"}
    try:
        parsed = Config.model_validate(local | _with_environment(written, (), faults))
    except ValidationError as error:
        named = {fault.path for fault in faults}
        found = (intake.Fault(f.path.replace(".settings", "", 1), f.message) for f in intake.faults_of(error))
        faults += [fault for fault in found if fault.path not in named]
    if faults:
        raise intake.Invalid(faults)
    # Secrets from the environment are left out, so that rotating one does not outdate the other processes.
    content = exact.canonical([written, parsed.model_dump(mode="json", exclude={"public_url"}, exclude_unset=True)])
    parsed._home = home
    parsed._digest = hmac.digest(secret_key.encode(), content.encode(), "sha256").hex()
    masking.use_key(secret_key)
    masking.remember([secret_key, *_secrets(parsed), *transport.proxy_secrets_in_environment()])
    masking.remember_urls(parsed.model_dump(include={"channels", "models"}, serialize_as_any=True))
    return parsed


def _with_environment(value: Any, at: intake.Path, faults: list[intake.Fault]) -> Any:
    if isinstance(value, list):
        return [_with_environment(item, (*at, n), faults) for n, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    name = value.get("env")
    if len(value) != 1 or not isinstance(name, str):
        return {key: _with_environment(item, (*at, key), faults) for key, item in value.items()}
    if not os.environ.get(name):
        faults.append(intake.fault(at, f"the environment variable {name} is not set"))
    return os.environ.get(name, "").rstrip("\r\n")


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        for item in dict(value).values():
            yield from _secrets(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item)
