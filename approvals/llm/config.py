"""The tables `[models.NAME]` of sendoff.toml."""

from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, model_validator

from adapters.base import Seconds
from adapters.fields import FilledLine, Key
from adapters.http_client import BaseUrl
from content.intake import Whole
from ledger.config import LedgerConfig, Limits, Money, Name, Retry, in_use

_HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}


class ModelRetry(Retry):
    timeout: Seconds = 120  # a model writes for longer than an API takes to answer


class ModelConfig(Limits):
    provider: Literal["openai", "anthropic"] = Field(
        description="Whose API it speaks. Most local servers speak openai."
    )
    model: FilledLine = Field(description="The provider's name for it.")
    base_url: BaseUrl | None = Field(None, description="By default, the provider's own service.")
    api_key: Key | None = None
    fallback: Name | None = Field(None, description="The model to ask when this one fails.")
    retry: ModelRetry = ModelRetry()
    max_tokens: Whole = Field(4096, ge=1, le=1_000_000, description="Of one reply.")
    temperature: float | None = Field(None, ge=0, le=2)
    enforce_schema: bool = Field(True, description="Have the server hold the reply to its schema.")
    placeholders: bool = Field(True, description="Replace personal data in prompts with placeholders.")
    input_price: Money = Field(Decimal(0), description="For a million tokens.")
    output_price: Money = Field(Decimal(0), description="For a million tokens.")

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
    return in_use()
