"""The shape of a workflow and of each type of node."""

from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from adapters.fields import Filled, FilledLine, refuse
from adapters.json_schema import usable_schema
from content import intake
from content.intake import Loose, Whole
from workflows.language import conditions

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}
MAX_BYTES = 1024 * 1024
MAX_NODES = 1000
MAX_EDGES = 5000
MAX_REFERENCES = 10_000
MAX_SCHEMA_BYTES = 100 * 1024  # of all output schemas together; they are slow to check
MAX_ERRORS = 200
MAX_LOOP_NODES = 50
MAX_ITEMS = 100
MAX_REWRITES = 10


def expression(text: str) -> str:
    fields = _SHORTHANDS.get(text.strip().lower(), text).split()
    if not fields:
        return ""
    advice = "give minute, hour, day, month and weekday, such as 0 9 * * MON"
    if len(fields) != 5 or len(text) > 200:
        raise ValueError(f"{text[:80]!r} is not five fields; {advice}")
    try:
        next(CronSim(" ".join(fields), datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"{text!r} has a {str(error).lower()}; {advice}") from None
    except StopIteration:
        raise ValueError(f"{text!r} never comes") from None
    return " ".join(fields)


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}} | {"": ""}


def zone_name(text: str) -> str:
    try:
        return _zones()[text.strip().lower()]
    except KeyError:
        raise ValueError(f"there is no time zone {text[:80]!r}; give a name such as Asia/Seoul, or UTC") from None


def next_tick(schedule: str, zone: str, after: datetime) -> datetime:
    # In the repeated hour the library can offer a time that has passed.
    ticks = (tick.astimezone(UTC) for tick in CronSim(schedule, after.astimezone(ZoneInfo(zone))))
    return next(tick for tick in ticks if tick > after)


def latest_tick(schedule: str, zone: str, missed: datetime, now: datetime) -> datetime:
    """The last tick up to `now`, given one that is known to have passed."""
    ticks = (tick.astimezone(UTC) for tick in CronSim(schedule, now.astimezone(ZoneInfo(zone)), reverse=True))
    latest = max(missed, next((tick for tick in ticks if tick <= now), missed))
    while (following := next_tick(schedule, zone, latest)) <= now:  # going back misses the ticks that a gap moved
        latest = following
    return latest


def in_words(schedule: str, zone: str) -> str:
    return f"{CronSim(schedule, datetime.now(UTC)).explain()} ({zone})"


def _identifier(text: str) -> str:
    if not (0 < len(text) <= 64 and text.replace("_", "x").replace("-", "x").isalnum()):
        raise ValueError(f"must be 1 to 64 letters, digits, _ or -, which {text[:80]!r} is not")
    return text


def word(value: Any) -> Any:
    """A keyword, however it was capitalised or padded. JSON's true and false are keywords too."""
    return str(value).strip().lower() if isinstance(value, str | bool) else value


Trimmed = Annotated[str, StringConstraints(strip_whitespace=True)]
Identifier = Annotated[Trimmed, AfterValidator(_identifier)]
Branch = Annotated[Literal["", "true", "false", "each", "done"], BeforeValidator(word)]


class Config(Loose):
    output_key: Identifier = Field("output", alias="outputKey")


class Trigger(Config):
    cron: Annotated[str, AfterValidator(expression)] = ""
    timezone: Annotated[str, AfterValidator(zone_name)] = ""

    @model_validator(mode="after")
    def _has_a_zone(self) -> Self:
        if self.cron and not self.timezone:
            refuse([(("timezone",), "is required with cron; give a name such as Europe/Berlin, or UTC")])
        return self


class Source(Loose):
    channel: Trimmed
    path: str
    query: dict[str, Any] = {}


class Read(Source, Config):
    optional: bool = False
    fallback: Source | None = None
    expect: Annotated[Literal["", "json", "text"], BeforeValidator(word)] = ""


class Ai(Config):
    prompt: Filled
    output_schema: Annotated[dict[str, Any], AfterValidator(usable_schema)] | None = Field(None, alias="outputSchema")
    model: Trimmed = ""


class Condition(Config):
    left: Filled
    operator: Annotated[str, AfterValidator(conditions.operator_named)]
    right: Any = None

    @model_validator(mode="after")
    def _has_its_operands(self) -> Self:
        if self.operator in conditions.COMPARISONS and self.right is None:
            refuse([(("right",), f"is required with {self.operator}; to test for null, use is_empty")])
        if self.operator not in conditions.COMPARISONS and self.right not in (None, ""):
            refuse([(("right",), f"has no meaning with {self.operator}; leave it out")])
        return self


class Loop(Config):
    items: Any
    first: Annotated[Whole, Field(ge=1, le=MAX_ITEMS)] | None = None


class Send(Config):
    channel: Trimmed
    payload: dict[str, Any]
    rewrites: Whole = Field(3, ge=0, le=MAX_REWRITES)
    expires_in: Annotated[Whole, Field(ge=1, le=365 * 86400)] | None = Field(None, alias="expiresIn")
    attach_sources: bool = Field(True, alias="attachSources")


CONFIGS: dict[str, type[Config]] = {
    "trigger": Trigger,
    "read": Read,
    "ai": Ai,
    "condition": Condition,
    "loop": Loop,
    "send": Send,
}
# The fields in which references are filled in.
TEMPLATED = {
    "read": ("path", "query", "fallback"),
    "ai": ("prompt",),
    "condition": ("left", "right"),
    "loop": ("items",),
    "send": ("payload",),
}
# The values of `when` on a node's edges. The first is the default.
BRANCHES = {"condition": ("true", "false"), "loop": ("each", "done")}

_SPELLINGS = {"schema": "outputSchema"} | {
    (field.alias or name).lower(): field.alias or name
    for model in CONFIGS.values()
    for name, field in model.model_fields.items()
}


def respelled(config: dict[str, Any]) -> dict[str, Any]:
    """`output_key` and `timeZone` can mean only one thing, unless the proper spelling is there too."""
    for key in list(config)[: intake.MAX_FAULTS]:
        proper = _SPELLINGS.get(key.replace("_", "").lower(), key)
        if proper not in config:
            config = intake.replaced(config, proper, config[key])
            del config[key]
    return config


def _type(name: str) -> str:
    if name not in CONFIGS:
        raise ValueError(f"there is no type {name[:80]!r}; the types are: {', '.join(CONFIGS)}")
    return name


class NodeFields(Loose):
    id: Identifier
    type: Annotated[str, BeforeValidator(word), AfterValidator(_type)]
    name: FilledLine = Field(max_length=200)
    config: dict[str, Any]


class EdgeFields(Loose):
    source: Trimmed = Field(alias="from")
    target: Trimmed = Field(alias="to")
    when: Branch = ""


class Document(Loose):
    name: str = Field("", max_length=200, description="A title for people")
    description: str = Field("", max_length=5000)
    nodes: list[Any] = Field(
        description="Each has id, type (trigger, read, ai, condition, loop or send), name and config",
        json_schema_extra={"items": {"type": "object"}},
    )
    edges: list[Any] = Field(
        description="Each has from and to, which are ids of nodes", json_schema_extra={"items": {"type": "object"}}
    )
