"""What an adapter is: a payload schema, a destination, a send and an optional look-up."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from adapters import exact
from adapters.outcome import BounceBatch, Finding, Outcome, Report
from adapters.preview import Preview, Recipient
from content import intake

MAX_RECIPIENTS = 100
TEN_YEARS = 10 * 365 * 86400

Seconds = Annotated[float, Field(gt=0, le=TEN_YEARS, allow_inf_nan=False)]
Delay = Annotated[float, Field(ge=0, le=TEN_YEARS, allow_inf_nan=False)]


class Section(BaseModel):
    """A table of sendoff.toml. Credentials are `SecretStr`, which keeps them out of pages and logs."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Lookup(Section):
    absent_after: Delay | None = Field(None, description='How long after an attempt "not found" means "never arrived".')


class Settings(Section):
    """The keys of a channel that belong to its adapter."""

    account: str = Field("", description="Names whose credentials these are. Changing it voids approvals.")


class Payload(intake.Loose):
    """Validating a payload's own frozen text must give that text again."""

    def freeze(self) -> str:
        """The text that is stored and hashed. The fields are sorted; the keys inside them keep the agent's order."""
        empty = _empty_defaults(type(self))
        fields = sorted(self.model_dump().items())
        filled = {name: value for name, value in fields if name not in empty or value != empty[name]}
        return exact.dumps(filled).decode()


@cache
def _empty_defaults(model: type[Payload]) -> dict[str, Any]:
    optional = {f.alias or name: f for name, f in model.model_fields.items() if not f.is_required()}
    defaults = {name: f.get_default(call_default_factory=True) for name, f in optional.items()}
    return {name: default for name, default in defaults.items() if not default}


S = TypeVar("S", bound=Settings)
P = TypeVar("P", bound=Payload)


class Store:
    """Keeps the secrets that an adapter is given while it runs. This one is in memory; Sendoff's is in its database."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[str, str] = {}

    def update(self, key: str, change: Callable[[str], str], seconds: float) -> str:
        """Replace the value, at first "", with what `change` makes of it within `seconds`, and return that.

        Nobody else changes it meanwhile. The key may hold secrets. Call it on a thread that is in no transaction.
        """
        with self._lock:
            self._values[key] = change(self._values.get(key, ""))
            return self._values[key]


@dataclass(frozen=True)
class Site:
    """Where a channel lives."""

    channel: str
    home: Path
    public_url: str  # no final slash
    store: Store = field(default_factory=Store, compare=False)

    def file(self, name: str) -> Path | None:
        """A file that a setting names, relative to the home. None if the setting is empty."""
        return self.home / name if name else None

    def report_url(self, request_id: str) -> str:
        """Where a provider posts its later reports on one send."""
        return f"{self.public_url}/reports/{self.channel}/{request_id}"


@dataclass(frozen=True)
class Parcel(Generic[P]):
    """One approved version on its way. Everything but `deadline` is the same on each attempt."""

    payload: P
    request_id: str
    deadline: float  # on time.monotonic(); the whole call must end by then
    written_at: datetime  # when this version was made, or is scheduled for: a stable date, and no send is older
    precondition: Mapping[str, Any] = field(default_factory=dict)  # what `Adapter.precondition` saw before review


@dataclass(frozen=True)
class Dedupe:
    """The remote drops a repeat of a request id."""

    retention: float
    scope: str  # credentials and whatever else must be unchanged for that to hold; stored only as a keyed hash


@dataclass(frozen=True)
class FormLayout:
    """How a payload's fields appear in the form in which a reviewer edits it."""

    first: tuple[str, ...] = ()  # then come the multi-line ones, and then the rest
    multiline: tuple[str, ...] = ("text", "html", "body", "content")
    labels: Mapping[str, str] = field(default_factory=dict)
    hidden: Callable[[Mapping[str, Any]], Collection[str]] = lambda stored: ()  # the fields not to offer for a payload

    def label(self, name: str) -> str:
        return self.labels.get(name, name.replace("_", " ").capitalize())

    def editable(self, names: Collection[str], stored: Mapping[str, Any]) -> list[str]:
        """In the form's order. A file that was given as base64 (see `fields.Content`) cannot be edited."""
        left_out = {"content_base64", *self.hidden(stored)}
        if stored.get("content_base64"):
            left_out.add("content")
        ordered = dict.fromkeys([*self.first, *self.multiline, *names])
        return [name for name in ordered if name in names and name not in left_out]


class Unavailable(Exception):
    """Raised by `Adapter.accept` when checking a payload takes the remote, and the remote does not answer."""


class Adapter(ABC, Generic[S, P]):
    """One instance serves one channel, from many threads at once. Creating it touches no network."""

    settings_model: ClassVar[type[Settings]]
    payload_model: ClassVar[type[Payload]]
    # A message "was delivered", and an action "ran". A question is answered instead of approved.
    effect: ClassVar[Literal["message", "action", "question"]] = "message"
    form_layout: ClassVar[FormLayout] = FormLayout()
    performed_by_agent: ClassVar[bool] = False
    concurrency: ClassVar[int] = 16  # sends at once that its provider takes, unless the channel says otherwise
    rate: ClassVar[dict[str, int] | None] = None  # its provider's limit, as the default of a channel's `rate`
    follows_up: ClassVar[bool] = False  # its provider may fail a send after taking it, and `follow_up` can ask

    def __init__(self, settings: S, site: Site) -> None:
        self.settings = settings
        self.site = site

    @abstractmethod
    def destination(self) -> dict[str, str]:
        """Where payloads go and as whom, without secrets. A change voids approvals."""

    @abstractmethod
    def headline(self, payload: P) -> str:
        """One line for lists: a subject, "POST /refunds"."""

    @abstractmethod
    def preview(self, payload: P, precondition: Mapping[str, Any]) -> Preview:
        """`precondition` also has "currency", if the channel has amounts and one of its facts has named that."""

    @abstractmethod
    def send(self, parcel: Parcel[P]) -> Outcome:
        """Try once. When unsure whether it took effect, say `UNKNOWN`; an exception means the same."""

    def recipients(self, payload: P) -> list[Recipient]:
        return []

    def complete(self, payload: P, at: intake.Path) -> P:
        """Fill in what is worked out once, at intake, and then stored. Raises `intake.Invalid`."""
        return payload

    def objections(self, payload: P) -> Iterable[tuple[intake.Path, str]]:
        """What this channel's settings forbid in a well-formed payload, each with its path."""
        return ()

    def precondition(self, payload: P) -> dict[str, Any]:
        """The outside state that a reviewer's decision rests on, such as the file to be replaced."""
        return {}

    @property
    def is_delivered_by_sendoff(self) -> bool:
        return not self.performed_by_agent and self.effect != "question"

    @property
    def checks_outside(self) -> bool:
        """Whether taking a payload in may wait for a remote or a disk."""
        return type(self).accept is not Adapter.accept or type(self).precondition is not Adapter.precondition

    def is_news(self, precondition: Mapping[str, Any], seen: Mapping[str, Any]) -> bool:
        """Whether an edit's precondition holds something that its editor, who saw `seen`, must look at first."""
        return precondition != seen

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of this channel's payloads."""
        return self.payload_model.model_json_schema()

    def dedupe(self) -> Dedupe | None:
        return None

    def lookup(self) -> Lookup | None:
        """The look-up settings, if `look_up` works on this channel. By default, the setting `lookup`."""
        lookup = getattr(self.settings, "lookup", None)
        return lookup if isinstance(lookup, Lookup) else None

    def look_up(self, parcel: Parcel[P]) -> Finding:
        raise NotImplementedError

    def follow_up(self, remote_id: str, deadline: float) -> Report | Outcome:
        """Ask what became of a send that the provider took.

        Without an answer, return the call's outcome: Sendoff asks again later only if that is retryable.
        """
        raise NotImplementedError

    def where_to_check(self, request_id: str) -> str:
        """Tells an admin how to find out by hand whether a send arrived."""
        return f"Search the receiving system for {request_id}."

    def read_report(self, request_id: str, headers: Mapping[str, str], body: bytes) -> Report | None:
        """Read a post to `Site.report_url`. None unless the provider signed it. Header names are lower case."""
        return None

    @property
    def reads_bounces(self) -> bool:
        """Whether this channel has a mailbox that `read_bounces` can read."""
        return False

    def read_bounces(self, cursor: str, since: datetime, deadline: float) -> BounceBatch | Outcome:
        """The failures in the delivery reports that came after `cursor`, or the outcome of a reading that failed.

        With an empty or outdated cursor, start at `since`. Change nothing in the mailbox. Repeats are harmless.
        """
        raise NotImplementedError

    def probe(self, deadline: float) -> Outcome | None:
        """Check the connection and credentials without sending. None if there is nothing to check."""
        return None

    def mistakes(self, deadline: float) -> Iterable[str]:
        """Known mistakes in setting up this provider, each with its remedy, for `sendoff doctor`."""
        return ()

    def current_problem(self) -> str:
        """Why the channel is known not to work just now, for the list of channels. It must not wait for a remote."""
        return ""

    def close(self) -> None:
        """Release connections and child processes."""

    def accept(self, value: Any, at: intake.Path = ("payload",)) -> P:
        """Outside input as this channel's payload. Raises `intake.Invalid`."""
        payload: Any = intake.parse(self.payload_model, value, at)
        payload = self.complete(payload, at)
        intake.raise_faults(self.objections(payload), at)
        return payload

    def thaw(self, text: str) -> P:
        """The payload that `Payload.freeze` wrote."""
        payload: Any = self.payload_model.model_validate(exact.loads(text))
        return payload
