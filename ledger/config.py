"""The ledger's part of the configuration, channels and their limits, and which configuration is in use."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import SplitResult, urlsplit

from django.conf import settings as django_settings
from django.utils.module_loading import import_string
from pydantic import (
    Field,
    PrivateAttr,
    SecretStr,
    SerializeAsAny,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from adapters import exact
from adapters.base import Adapter, Delay, Seconds, Section, Settings, Site
from adapters.facts import MAX_READS, FactsRead, faults_of
from adapters.registry import adapter_class
from content import masking
from content.intake import Whole
from ledger.unusable import UnusableAdapter

CLOSING_MARGIN = 60  # seconds past its time-out for which a replaced adapter stays open
SHORTEST_TOKEN = 20  # a shorter password that is also the user name still says whose account it is

Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=64)]
GroupName = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[^,\x00-\x1f]+$", max_length=64)
]
# With an agent's name, a group whose one member is that agent's owner. The names of real groups are in lower case.
OWNER_OF = "Owner:"
Money = Annotated[Decimal, Field(ge=0, lt=10**9)]


class Retry(Section):
    attempts: Whole = Field(3, ge=1, le=1000, description="How often to try, including the first time.")
    timeout: Seconds = Field(30, description="Seconds for one whole attempt.")
    backoff: Delay = Field(1, description="Seconds of the first wait between attempts. It doubles each time.")
    deadline: Seconds = Field(3600, description="Seconds after the first attempt from which no other starts.")

    def states(self, key: str) -> bool:
        """Whether the operator gave this limit. A default gives way where keeping it would only lose a send."""
        return key in self.model_fields_set


class Breaker(Section):
    threshold: Whole = Field(5, ge=1, description="How many calls in a row must fail before calls are held back.")
    cooldown: Seconds = Field(60, description="Seconds until one call is tried again.")


class Rate(Section):
    count: Whole = Field(ge=1, le=1_000_000, description="At most so many attempts.")
    per: Seconds = Field(description="In so many seconds.")

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self.per)


class Limits(Section):
    """How any upstream is called, be it a channel or a model."""

    retry: Retry = Field(Retry(), description="How a call that certainly had no effect is tried again.")
    breaker: Breaker = Field(Breaker(), description="Holds calls back while the remote keeps failing.")


class ChannelConfig(Limits):
    adapter: str = Field(description="The kind of channel, such as smtp or http.")
    owner: GroupName | None = Field(None, description="The group that is told of trouble. By default, the admins.")
    concurrency: Whole = Field(16, ge=1, le=1000, description="Sends at once. Each adapter has its own default.")
    cost: Money = Field(Decimal(0), description="What one attempt costs, for the caps on runs.")
    fallback: Name | None = Field(None, description="The channel to use when this one certainly did not send.")
    rate: Rate | None = Field(None, description="A limit on how fast it sends.")
    undo: Delay = Field(0, description="Seconds in which an approval can still be undone.")
    late_after: Seconds = Field(
        3600, ge=1, description="Seconds past its set time after which a send goes back to review."
    )
    facts: dict[Name, FactsRead] = Field(
        {}, max_length=MAX_READS, description="Reads that Sendoff makes itself, and shows beside each proposal."
    )
    settings: SerializeAsAny[Settings]

    @model_validator(mode="before")
    @classmethod
    def _set_aside_adapter_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        own = {key: value for key, value in table.items() if key in cls.model_fields and key != "settings"}
        with suppress(ValueError):  # an unknown adapter is reported by `_exists`
            adapter = adapter_class(str(table.get("adapter")))
            own.setdefault("concurrency", adapter.concurrency)
            own.setdefault("rate", adapter.rate)
        return own | {"settings": {key: value for key, value in table.items() if key not in own}}

    @model_validator(mode="after")
    def _questions_are_not_delivered(self) -> Self:
        if adapter_class(self.adapter).effect == "question" and (self.fallback or self.undo or self.rate):
            raise ValueError("a question is not delivered, so its channel takes no fallback, undo or rate")
        return self

    @field_validator("adapter")
    @classmethod
    def _exists(cls, name: str) -> str:
        adapter_class(name)
        return name

    @field_validator("settings", mode="before")
    @classmethod
    def _read_by_adapter(cls, keys: Any, info: ValidationInfo) -> Settings:
        if "adapter" not in info.data:
            return Settings()
        return adapter_class(info.data["adapter"]).settings_model.model_validate(keys)


class RunCaps(Section):
    max_calls: Whole | None = Field(None, ge=1, description="The most calls that one run may make.")
    max_cost: Money | None = Field(None, description="The most that one run may cost.")
    currency: str = Field("USD", description="Shown beside costs.")


def masked_destination(adapter: Adapter[Any, Any]) -> dict[str, str]:
    """Without the key in a webhook's address, or a token that is the user name too, as Postmark's is.

    It depends on nothing but the channel's own settings and the secret key, so every process makes the same of it.
    """
    secrets = [value.get_secret_value() for value in vars(adapter.settings).values() if isinstance(value, SecretStr)]
    tokens = [secret for secret in secrets if len(secret) >= SHORTEST_TOKEN]
    place = adapter.destination()
    masked = {key: masking.mask_url(value) for key, value in place.items() if isinstance(value, str)}
    return place | masked | {key: "(a secret)" for key, value in place.items() if value in tokens}


@dataclass(frozen=True)
class Channel:
    name: str
    config: ChannelConfig
    adapter: Adapter[Any, Any]
    destination: str  # canonical JSON, fallback included. Versions store it, so it holds no credential
    unmasked_destination: str = field(repr=False)

    def goes_to(self, stored: str) -> bool:
        """Whether a version's destination is still this channel's. Those of release 0.1.0 are not masked."""
        return stored in (self.destination, self.unmasked_destination)

    @property
    def grace(self) -> timedelta:
        return timedelta(seconds=self.config.late_after)

    @property
    def waits_out_outages(self) -> bool:
        """Whether a send that certainly had no effect is tried until its deadline, however many attempts that takes."""
        return not self.config.retry.states("attempts") and not self.adapter.performed_by_agent


class LedgerConfig(Section):
    public_url: str = "http://127.0.0.1:8000"
    lease: Seconds = Field(30, ge=1)
    channels: dict[Name, ChannelConfig] = {}
    runs: RunCaps = RunCaps()
    purge_after: Seconds | None = None  # how long a final operation keeps its content

    # Django's settings look for this on every access, and pydantic is slow to say that it is missing.
    _mask_wrapped: ClassVar[bool] = True
    _home: Path = PrivateAttr()
    _digest: str = PrivateAttr()
    _revision: int = PrivateAttr(0)
    _unusable: dict[str, str] = PrivateAttr({})
    _built_from: tuple[Any, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _fallbacks_take_the_same_payload(self) -> Self:
        for name, channel in self.channels.items():
            if channel.fallback is None:
                continue
            if channel.fallback == name or channel.fallback not in self.channels:
                raise ValueError(f"channels.{name}.fallback: {channel.fallback!r} is not another channel")
            first, second = (adapter_class(c.adapter) for c in (channel, self.channels[channel.fallback]))
            if first.payload_model is not second.payload_model:
                raise ValueError(f"channels.{name}.fallback: {channel.fallback!r} takes a different kind of payload")
            if first.performed_by_agent or second.performed_by_agent:
                raise ValueError(f"channels.{name}.fallback: a channel that the agent performs has no fallback")
        return self

    @model_validator(mode="after")
    def _facts_can_be_read(self) -> Self:
        for fault in faults_of(self.channels):
            raise ValueError(fault)
        return self

    @cached_property
    def address(self) -> SplitResult:
        return urlsplit(self.public_url)

    @cached_property
    def home(self) -> Path:
        return self._home

    @cached_property
    def digest(self) -> str:
        """Tells this configuration from any other."""
        return self._digest

    @cached_property
    def revision(self) -> int:
        return self._revision

    @cached_property
    def unusable(self) -> dict[str, str]:
        """The parts that this process cannot use, such as "channels.mail", each with the reason."""
        return self._unusable

    @cached_property
    def unusable_channels(self) -> frozenset[str]:
        """Their operations are left to a process that has what they need."""
        return frozenset(name for name in self.channels if f"channels.{name}" in self.unusable)

    def _adapter(self, name: str) -> Adapter[Any, Any]:
        if name in self.unusable_channels:
            return UnusableAdapter(self.site(name), self.unusable[f"channels.{name}"])
        return adapter_class(self.channels[name].adapter)(self.channels[name].settings, self.site(name))

    def site(self, channel: str) -> Site:
        store = import_string("ledger.store.DatabaseStore")  # by name, since the models import this module
        return Site(channel, self.home, self.public_url, store())

    @cached_property
    def routes(self) -> dict[str, Channel]:
        """Each channel with its adapter, ready to use."""
        adapters = {name: self._adapter(name) for name in self.channels}

        def place(name: str, masked: bool) -> dict[str, Any]:
            channel = self.channels[name]
            account = {"account": channel.settings.account} if channel.settings.account else {}
            own = masked_destination(adapters[name]) if masked else adapters[name].destination()
            return {"adapter": channel.adapter} | account | own

        def destination(name: str, *, masked: bool) -> str:
            found = place(name, masked)
            if fallback := self.channels[name].fallback:
                found["fallback"] = {"channel": fallback} | place(fallback, masked)
            return exact.canonical(found)

        return {
            name: Channel(
                name, channel, adapters[name], destination(name, masked=True), destination(name, masked=False)
            )
            for name, channel in self.channels.items()
        }

    def close_adapters(self) -> None:
        for channel in self.routes.values():
            channel.adapter.close()


# `settings.SENDOFF` is the newest configuration that this process has. A request or a transaction keeps the one that it
# began with here, so that it never sees two.
_in_use: ContextVar[LedgerConfig | None] = ContextVar("configuration", default=None)


def in_use() -> Any:
    """For each layer's own `config()`, which gives it the type of its part."""
    return _in_use.get() or django_settings.SENDOFF


def config() -> LedgerConfig:
    return in_use()


@contextmanager
def using(configuration: LedgerConfig) -> Iterator[None]:
    token = _in_use.set(configuration)
    try:
        yield
    finally:
        _in_use.reset(token)


@contextmanager
def one_configuration() -> Iterator[None]:
    """Another thread's taking up of a revision changes nothing in here."""
    if _in_use.get():
        yield
    else:
        with using(django_settings.SENDOFF):
            yield


def take_up() -> None:
    """Use the current revision from now on. Costs one query if that is in use already."""
    import_string(django_settings.TAKE_UP_CONFIGURATION)()


def adopt(new: LedgerConfig) -> None:
    """Make it this process's configuration. Channels that stay the same keep their connections and child processes."""
    old = django_settings.SENDOFF
    if new is not old and "routes" in vars(old):
        for name, channel in new.routes.items():
            if name in old.routes and _is_the_same(old.routes[name].adapter, channel.adapter):
                new.routes[name] = replace(channel, adapter=old.routes[name].adapter)
        kept = [channel.adapter for channel in new.routes.values()]
        _close_later(channel for channel in old.routes.values() if channel.adapter not in kept)
    django_settings.SENDOFF = new
    if _in_use.get():
        _in_use.set(new)


def _is_the_same(old: Adapter[Any, Any], new: Adapter[Any, Any]) -> bool:
    is_same_kind = type(old) is type(new) and not isinstance(old, UnusableAdapter)
    return is_same_kind and (old.settings, old.site) == (new.settings, new.site)


def _close_later(channels: Iterable[Channel]) -> None:
    """Once any send that has begun on them is over."""
    for channel in channels:
        timer = threading.Timer(channel.config.retry.timeout + CLOSING_MARGIN, channel.adapter.close)
        timer.daemon = True
        timer.start()
