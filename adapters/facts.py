"""A `[channels.NAME.facts.TITLE]` table: a read that Sendoff makes itself, and what of its answer to show."""

import re
from collections.abc import Callable, Iterator, Mapping
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StrictBool, StrictInt, StrictStr, model_validator

from adapters.amounts import Amounts
from adapters.fields import FilledLine, as_text, field_at, refuse
from adapters.http.payload import HttpRequest
from adapters.summary import summarise, usable_template
from content import intake
from content.masking import mask

MAX_READS = 5
MAX_LINES = 20
MAX_VALUE = 300
NOT_GIVEN = "Not given"
# An id or an address. Escaping would not do: servers decode %2F, and read ; : and .. in their own ways.
_PATH_VALUE = re.compile(r"(?!.*\.\.)[A-Za-z0-9_][A-Za-z0-9_@+=~.-]{0,199}")


class CannotAsk(Exception):
    """The proposal does not say what to read."""


def _placeholders(template: str) -> str:
    for _, name, spec, conversion in Formatter().parse(template):
        if name == "" or spec or conversion:
            raise ValueError("takes fields of the payload, such as {form.payment_intent} or {arguments.order}")
    return template


def _path(template: str) -> str:
    if not template.startswith("/") or "?" in template:
        raise ValueError("must start with /, and leave the query to `query`")
    try:
        intake.parse(HttpRequest, {"path": _filled(template, lambda name: "x")}, ())
    except intake.Invalid as error:
        raise ValueError(error.faults[0].message) from None
    return template


Template = Annotated[StrictStr, AfterValidator(_placeholders)]
Values = dict[FilledLine, Template | StrictBool | StrictInt | list[Template]]
Shown = Annotated[FilledLine, AfterValidator(usable_template)]


class FactsRead(Amounts):
    channel: str = Field("", description="The http or mcp channel through which to read. By default, this one.")
    path: Annotated[Template, AfterValidator(_path)] | None = Field(
        None, description="What to GET under that channel's base_url, such as /orders/{json.order}."
    )
    query: Values = Field({}, description="The query of that request. Values may name fields of the payload.")
    tool: FilledLine | None = Field(None, description="Instead of path: a tool among that channel's reads.")
    arguments: Values = Field({}, description="The tool's arguments. Values may name fields of the payload.")
    show: dict[FilledLine, Shown] = Field(
        min_length=1, max_length=MAX_LINES, description="Each label, with a line that is filled from the answer."
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.path) == bool(self.tool):
            refuse([(("path",), "give either path, for an http channel, or tool, for an mcp channel")])
        if self.path and self.arguments:
            refuse([(("arguments",), "goes with tool; a path takes query")])
        if self.tool and self.query:
            refuse([(("query",), "goes with path; a tool takes arguments")])
        if "_method" in self.query:
            refuse([(("query", "_method"), "would turn a read into a write")])
        return self

    def request(self, payload: Any) -> dict[str, Any]:
        """What to ask about this payload, as a payload of the channel that reads. Raises `CannotAsk`."""
        if self.path:
            path = _filled(self.path, lambda name: _path_value(payload, name))
            return {"method": "GET", "path": path, "query": _filled_values(self.query, payload)}
        return {"tool": self.tool, "arguments": _filled_values(self.arguments, payload)}

    def lines(self, answer: Any, currency: str) -> list[tuple[str, str]]:
        """Each label with its masked text. Empty if the answer has none of them, and so is something else."""
        found = {label: summarise(line, answer, self, currency, MAX_VALUE) for label, line in self.show.items()}
        if not any(found.values()):
            return []
        return [(label, mask(text or NOT_GIVEN)) for label, text in found.items()]


def faults_of(channels: Mapping[str, Any]) -> Iterator[str]:
    """What only all the channels' tables together can show."""
    for name, channel in channels.items():
        for title, read in channel.facts.items():
            through = read.channel or name
            other, at = channels.get(through), f"channels.{name}.facts.{title}"
            if read.path and (other is None or other.adapter != "http"):
                yield f"{at}.channel: a path is read through an http channel, and {through!r} is not one"
            elif read.tool and (other is None or other.adapter != "mcp"):
                yield f"{at}.channel: a tool is called through an mcp channel, and {through!r} is not one"
            elif read.tool and other and read.tool not in getattr(other.settings, "reads", [read.tool]):
                yield f"{at}.tool: {read.tool!r} is not among the reads of {through!r}"
        settings = channel.settings
        has_currency = any(read.currency for read in channel.facts.values())
        if isinstance(settings, Amounts) and settings.amounts and not (settings.currency or has_currency):
            yield f"channels.{name}.currency: is required with amounts, unless one of the channel's facts has one"


def _filled(template: str, text_of: Callable[[str], str]) -> str:
    parts = Formatter().parse(template)
    return "".join(literal + (text_of(name) if name else "") for literal, name, _, _ in parts)


def _filled_values(templates: Mapping[str, Any], payload: Any) -> dict[str, Any]:
    def fill(template: Any) -> Any:
        if isinstance(template, list):
            return [fill(item) for item in template]
        if not isinstance(template, str):
            return template
        if re.fullmatch(r"\{[^{}]+\}", template):  # a number stays one
            return _value(payload, template[1:-1])
        return _filled(template, lambda name: str(as_text(_value(payload, name))))

    return {name: fill(template) for name, template in templates.items()}


def _value(payload: Any, name: str) -> Any:
    value = field_at(payload, name)
    if value in (None, ""):  # an empty filter would match somebody else's record
        raise CannotAsk(f"The proposal has no {name}.")
    text = as_text(value)
    if text is None or not text.strip() or len(text) > MAX_VALUE:
        raise CannotAsk(f"The proposal's {name} is not one value of at most {MAX_VALUE} characters.")
    return value


def _path_value(payload: Any, name: str) -> str:
    text = str(as_text(_value(payload, name)))
    if not _PATH_VALUE.fullmatch(text):
        raise CannotAsk(f"The proposal's {name} is not a plain id, so it could lead to another path.")
    return text
