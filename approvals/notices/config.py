from typing import Self

from django.conf import settings
from pydantic import model_validator

from adapters.base import Delay, Seconds, Section
from adapters.fields import refuse
from adapters.mail.smtp import SmtpSettings


class Timing(Section):
    gather: Delay = 30  # news waits until this long has passed without more
    spacing: Delay = 300  # the least time between two mails to one person, and the longest that news is gathered
    remind_after: Seconds = 86400  # for reviews, unless their policy says otherwise
    remind_owner_after: Seconds = 4 * 3600  # for hand-overs, open breakers and quotas


class NoticesConfig(SmtpSettings, Timing):
    """The `[notices]` table: an SMTP server, as in a channel, and the timing of mail."""

    @model_validator(mode="after")
    def _no_channel_keys(self) -> Self:
        extra = sorted(self.model_fields_set & {"lookup", "account"})
        if extra:
            refuse([((key,), "applies only to a channel") for key in extra])
        return self


def notices_config() -> NoticesConfig | None:
    return settings.SENDOFF.notices
