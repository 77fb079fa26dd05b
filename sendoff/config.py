"""The whole configuration's model, of which each layer defines its own part, and the reading of sendoff.toml."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator

from adapters.base import Section
from approvals.accounts.config import SigninConfig
from approvals.config import ApprovalsConfig
from approvals.configuration import building, layers
from approvals.configuration.layers import Layers
from approvals.judge.config import AdviceConfig
from approvals.notices.config import NoticesConfig
from approvals.policies.rules import Rule
from approvals.slack.config import SlackConfig, SlackRuleOptions
from content import intake, masking
from ledger.config import in_use
from sendoff.home import CONFIG_FILE

PORT_VARIABLE, DEFAULT_PORT = building.PORT_VARIABLE, building.DEFAULT_PORT


class PolicyTable(SlackRuleOptions, Rule):
    """A rule with each surface's options. The order of the fields is part of the rules' digest, so `Rule` is last."""


class McpConfig(Section):
    """The `[mcp]` table."""

    wait: float = Field(
        0,
        ge=0,
        le=45,
        description="Seconds that a proposing call waits for its decision, unless the call says",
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
    return in_use()


def read(home: Path) -> layers.Document:
    """sendoff.toml as it is written. Raises `ImproperlyConfigured`."""
    path = home / CONFIG_FILE
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise ImproperlyConfigured(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise ImproperlyConfigured(f"{path} must be saved as UTF-8.") from None


@contextmanager
def faults_in_file(home: Path) -> Iterator[None]:
    try:
        yield
    except intake.Invalid as error:
        listed = "\n  ".join([f"{home / CONFIG_FILE} has errors:", *map(str, error.faults)])
        raise ImproperlyConfigured(listed) from None


def parse(text: str, home: Path) -> Config:
    """This file alone, without the database. Raises `intake.Invalid` with every fault, or `tomllib.TOMLDecodeError`."""
    return building.build(Config, Layers(tomllib.loads(text), {}), building.Sources(home, {}))


def before_the_database(home: Path, secret_key: str) -> Config:
    """As little as Django's settings need. Whatever the file holds, it does not fail."""
    masking.use_key(secret_key)
    masking.remember([secret_key])
    written: layers.Document = {}
    with suppress(ImproperlyConfigured):
        written = read(home)
    needed: layers.Document = {key: written[key] for key in ("public_url", "lease") if key in written}
    return building.build(Config, Layers(needed, {}), building.Sources(home, {}), may_lack=lambda _: True)
