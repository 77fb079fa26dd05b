"""The table `[judge]` of sendoff.toml."""

from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from adapters.base import Section
from approvals.llm.config import ModelsConfig
from content.intake import Whole
from ledger.config import Money, Name, in_use

Criterion = Annotated[str, StringConstraints(pattern=r"^\w[\w -]*$", max_length=40)]
Question = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Rubric = Annotated[dict[Criterion, Question], Field(min_length=1, max_length=8)]

STANDARD_RUBRIC = {
    "specificity": "Does it name the concrete things, amounts and dates that matter, rather than generalities?",
    "grounding": "Does each claim follow from the sources or the stated reason, with nothing invented?",
    "actionability": "Can the recipient tell what happens next, or what to do, without asking?",
    "numeric_honesty": "Do the figures match the sources and each other, with their units, and no false precision?",
}


class ChannelJudging(Section):
    enabled: bool = True
    rubric: Rubric | None = None


class JudgeConfig(Section):
    model: Name = Field(description="The model that advises reviewers.")
    rubric: Rubric = Field(STANDARD_RUBRIC, description="Each criterion, with its question.")
    channels: dict[Name, ChannelJudging] = Field({}, description="Channels with their own rubric, or with no advice.")
    max_characters: Whole = Field(
        24_000, ge=1000, le=1_000_000, description="Of the proposal and its sources, in one prompt."
    )
    concurrency: Whole = Field(1, ge=1, le=32, description="Calls at once.")
    daily_calls: Whole = Field(1000, ge=1, description="The most in a day.")
    daily_cost: Money | None = Field(None, description="The most to spend in a day.")

    def rubric_for(self, channel: str) -> dict[str, str] | None:
        """None if the channel is not judged. The rubric is about proposals, so questions need a table of their own."""
        route = config().routes.get(channel)
        is_for_questions = route is not None and route.adapter.effect == "question"
        own = self.channels.get(channel, ChannelJudging(enabled=not is_for_questions))
        return (own.rubric or self.rubric) if own.enabled else None


class AdviceConfig(ModelsConfig):
    judge: JudgeConfig | None = None

    @model_validator(mode="after")
    def _judge_names_exist(self) -> Self:
        if self.judge is None:
            return self
        if self.judge.model not in self.models:
            raise ValueError(f"judge.model: there is no table [models.{self.judge.model}]")
        if unknown := self.judge.channels.keys() - self.channels.keys():
            raise ValueError(f"judge.channels: there is no channel {min(unknown)!r}")
        return self


def config() -> AdviceConfig:
    return in_use()
