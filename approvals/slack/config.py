from pydantic import SecretStr

from adapters.base import Section


class SlackConfig(Section):
    bot_token: SecretStr
    signing_secret: SecretStr | None = None
    app_token: SecretStr | None = None
    team_id: str
    channel: str
    api_url: str = "https://slack.com/api/"
