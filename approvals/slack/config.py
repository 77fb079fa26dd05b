"""The `[slack]` table."""

from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from adapters.base import Section
from adapters.fields import Key, refuse
from adapters.slack.adapter import ChannelId
from adapters.slack.api import API_URL, ApiUrl, SlackApi


class SlackConfig(Section):
    bot_token: Key = Field(description="The Bot User OAuth Token. It starts with xoxb-.")
    signing_secret: Key | None = Field(
        None, description="In place of an app token, if Slack is to post to Sendoff's address."
    )
    app_token: Key | None = Field(None, description="For Socket Mode. It starts with xapp-.")
    team_id: str = Field(pattern=r"^[A-Z0-9]{2,32}$", description="The workspace's id, such as T012AB3CD.")
    channel: ChannelId = Field(description="The id of the channel for cards, such as C012AB3CD.")
    trouble_channel: ChannelId | None = Field(None, description="Another one for unknown sends, failures and breakers.")
    api_url: ApiUrl = API_URL

    @model_validator(mode="after")
    def _hears_clicks(self) -> Self:
        if not (self.signing_secret or self.app_token):
            refuse([(("app_token",), "or signing_secret is required, or no button would work")])
        return self

    @property
    def attention_channel(self) -> str:
        return self.trouble_channel or self.channel

    @cached_property
    def api(self) -> SlackApi:
        return SlackApi(self.bot_token, self.api_url)


class SlackRuleOptions(Section):
    """What Slack adds to a `[[policies]]` table."""

    slack_channel: str | None = Field(None, description="The id of the Slack channel for its cards.")
