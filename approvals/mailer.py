"""Sendoff's own mail to its people. It shares the smtp adapter's code with channels, but no limit or breaker."""

import time
from typing import Any
from uuid import uuid4

from django.template.loader import render_to_string
from django.utils import timezone

from adapters.base import Parcel
from adapters.mail.smtp import SmtpAdapter
from adapters.outcome import Outcome, Verdict
from approvals.config import config
from approvals.models import Person
from content import intake

TIMEOUT = 30

_latest: SmtpAdapter | None = None


def is_configured() -> bool:
    return config().notices is not None


def adapter() -> SmtpAdapter:
    """The same one while the settings last, since it holds the OAuth token and the open connection."""
    global _latest
    settings = config().notices
    assert settings
    if _latest is None or _latest.settings is not settings:
        _latest = SmtpAdapter(settings, config().site("notices"))
    return _latest


def send(person: Person, template: str, context: dict[str, Any]) -> Outcome:
    """Try once. The template's first line is the subject, and the rest is the plain text."""
    with timezone.override(person.time_zone or "UTC"):
        written = render_to_string(template, context | {"person": person, "public_url": config().public_url})
    subject, _, text = written.strip().partition("\n")
    smtp = adapter()
    try:
        mail = smtp.accept({"to": [person.email], "subject": subject, "text": text.strip() + "\n"}, at=())
    except intake.Invalid as error:
        return Outcome(Verdict.INVALID, "; ".join(map(str, error.faults)))
    return smtp.send(Parcel(mail, str(uuid4()), time.monotonic() + TIMEOUT, timezone.now()))
