from typing import Self

from pydantic import Field, model_validator

from adapters.base import Delay, Seconds, Section
from adapters.fields import refuse
from adapters.mail.smtp import SmtpSettings
from ledger.config import in_use


class Timing(Section):
    gather: Delay = Field(30, description="News waits until this long has passed without more.")
    spacing: Delay = Field(300, description="The least time between two mails to one person.")
    remind_after: Seconds = Field(86400, description="For reviews, unless their policy says otherwise.")
    remind_owner_after: Seconds = Field(4 * 3600, description="For hand-overs, open breakers and quotas.")


class NoticesConfig(SmtpSettings, Timing):
    """The `[notices]` table: an SMTP server, as in a channel, and the timing of mail."""

    @model_validator(mode="after")
    def _no_channel_keys(self) -> Self:
        extra = sorted(self.model_fields_set & {"lookup", "account"})
        if extra:
            refuse([((key,), "applies only to a channel") for key in extra])
        return self


def notices_config() -> NoticesConfig | None:
    return in_use().notices
