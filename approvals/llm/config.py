"""The tables `[models.NAME]` of sendoff.toml."""

from decimal import Decimal
from typing import Literal, Self

from django.conf import settings
from pydantic import Field, model_validator

from adapters.base import Seconds
from adapters.fields import FilledLine, Key
from adapters.http_client import BaseUrl
from content.intake import Whole
from ledger.config import LedgerConfig, Limits, Money, Name, Retry

_HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


class ModelRetry(Retry):
    timeout: Seconds = 120  # a model writes for longer than an API takes to answer


class ModelConfig(Limits):
    provider: Literal["openai", "anthropic"]
    model: FilledLine
    base_url: BaseUrl | None = None
    api_key: Key | None = None
    fallback: Name | None = None
    retry: ModelRetry = ModelRetry()
    max_tokens: Whole = Field(4096, ge=1, le=1_000_000)  # of one reply
    temperature: float | None = Field(None, ge=0, le=2)
    enforce_schema: bool = True  # have the server hold the reply to its schema; it is checked here in any case
    placeholders: bool = True
    input_price: Money = Decimal(0)  # for a million tokens
    output_price: Money = Decimal(0)

    @model_validator(mode="after")
    def _names_its_server(self) -> Self:
        # A forgotten base_url must not send a local model's prompts to a provider.
        if self.base_url is None and self.api_key is None:
            raise ValueError("needs a base_url, or an api_key for the provider's own service")
        return self

    @property
    def url(self) -> str:
        return self.base_url or _HOSTED[self.provider]


class ModelsConfig(LedgerConfig):
    models: dict[Name, ModelConfig] = {}

    @model_validator(mode="after")
    def _fallback_models_exist(self) -> Self:
        for name, model in self.models.items():
            if model.fallback is not None and (model.fallback == name or model.fallback not in self.models):
                raise ValueError(f"models.{name}.fallback: {model.fallback!r} is not another model")
        return self

    @property
    def first_model(self) -> str:
        """The one that is asked unless another is named. Empty if there is none."""
        return next(iter(self.models), "")


def config() -> ModelsConfig:
    return settings.SENDOFF
