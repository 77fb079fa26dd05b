"""Stands in for the adapter of a channel that this process cannot set up, as when a secret is missing."""

from collections.abc import Mapping
from typing import Any, NoReturn

from adapters.base import Adapter, Parcel, Payload, Settings, Site, Unavailable
from adapters.outcome import Outcome, Verdict
from content import intake


class UnusableAdapter(Adapter[Settings, Payload]):
    """It takes nothing in. What is stored already is shown as plain JSON, and waits."""

    settings_model = Settings
    payload_model = Payload

    def __init__(self, site: Site, why: str) -> None:
        super().__init__(Settings(), site)
        self.why = f"The channel {site.channel} cannot be used until an admin completes its settings ({why})."

    def destination(self) -> dict[str, str]:
        return {}

    def accept(self, value: Any, at: intake.Path = ()) -> NoReturn:
        raise Unavailable(self.why)

    def thaw(self, text: str) -> NoReturn:
        raise ValueError(self.why)

    def headline(self, payload: Payload) -> NoReturn:
        raise ValueError(self.why)

    def preview(self, payload: Payload, precondition: Mapping[str, Any]) -> NoReturn:
        raise ValueError(self.why)

    def send(self, parcel: Parcel[Payload]) -> Outcome:
        return Outcome(Verdict.UNREACHABLE, self.why)

    def probe(self, deadline: float) -> Outcome:
        return Outcome(Verdict.DENIED, self.why)

    def current_problem(self) -> str:
        return self.why
