"""The tables `[models]` and `[judge]` of sendoff.toml."""

from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from adapters.base import Seconds, Section
from adapters.fields import FilledLine, Key
from adapters.http_client import BaseUrl
from content.intake import Whole
from ledger.config import Limits, Money, Name, Retry

Criterion = Annotated[str, StringConstraints(pattern=r"^\w[\w -]*$", max_length=40)]
Question = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Rubric = Annotated[dict[Criterion, Question], Field(min_length=1, max_length=8)]

STANDARD_RUBRIC = {
    "specificity": "Does it name the concrete things, amounts and dates that matter, rather than generalities?",
    "grounding": "Does each claim follow from the sources or the stated reason, with nothing invented?",
    "actionability": "Can the recipient tell what happens next, or what to do, without asking?",
    "numeric_honesty": "Do the figures match the sources and each other, with their units, and no false precision?",
}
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


class ChannelJudging(Section):
    enabled: bool = True
    rubric: Rubric | None = None


class JudgeConfig(Section):
    model: Name
    rubric: Rubric = STANDARD_RUBRIC
    channels: dict[Name, ChannelJudging] = {}
    max_characters: Whole = Field(24_000, ge=1000, le=1_000_000)  # of the proposal and its sources, in one prompt
    concurrency: Whole = Field(1, ge=1, le=32)
    daily_calls: Whole = Field(1000, ge=1)
    daily_cost: Money | None = None

    def rubric_for(self, channel: str) -> dict[str, str] | None:
        """None if the channel is not judged."""
        own = self.channels.get(channel, ChannelJudging())
        return (own.rubric or self.rubric) if own.enabled else None


class AdviceConfig(Section):
    """Mixed into the top level, beside the channels."""

    models: dict[Name, ModelConfig] = {}
    judge: JudgeConfig | None = None

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name, model in self.models.items():
            if model.fallback is not None and (model.fallback == name or model.fallback not in self.models):
                raise ValueError(f"models.{name}.fallback: {model.fallback!r} is not another model")
        if self.judge and self.judge.model not in self.models:
            raise ValueError(f"judge.model: there is no table [models.{self.judge.model}]")
        if self.judge and (unknown := self.judge.channels.keys() - getattr(self, "channels", {}).keys()):
            raise ValueError(f"judge.channels: there is no channel {min(unknown)!r}")
        return self
