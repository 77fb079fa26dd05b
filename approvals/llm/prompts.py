"""Prompts are the files in templates/prompts/. They are scrubbed on the way out, and replies go through intake."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.template import Context, Engine
from pydantic import BaseModel

from adapters import exact
from adapters.json_schema import FieldSchema
from approvals.llm.strict import without_fillers
from content import intake, masking
from content.placeholders import PLACEHOLDER, Placeholders, each_text
from content.secrets.secret_shapes import MASK

FOLDER = Path(__file__).parents[2] / "templates" / "prompts"
_ENGINE = Engine(dirs=[str(FOLDER)], autoescape=False)

Schema = type[BaseModel] | dict[str, Any]
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)  # local reasoning models write it into the reply
_FENCE = re.compile(r"^[ \t]*```[\w+-]*[ \t\r]*$", re.MULTILINE)


@dataclass(frozen=True)
class Prompt:
    text: str
    system: str = ""


@dataclass(frozen=True)
class Scrubbed:
    """Everything of ours that goes into a request."""

    system: str
    text: str
    schema: dict[str, Any] | None


def render(name: str, /, **values: Any) -> str:
    """A file of templates/prompts/, in Django's template language but without HTML escaping."""
    return _ENGINE.get_template(name).render(Context(values, autoescape=False, use_l10n=False)).strip()


def scrubbed(prompt: Prompt, schema: Schema | None, placeholders: Placeholders | None) -> Scrubbed:
    """Mask the secrets, replace the personal data, and state the form of the reply."""

    def scrub(text: str) -> str:
        masked = masking.mask(intake.printable(text))
        return placeholders.hide(masked) if placeholders else masked

    system, text = scrub(prompt.system), scrub(prompt.text)
    if isinstance(schema, type):
        schema = schema.model_json_schema()
    form = each_text(schema, scrub)
    spelled = "" if form is None else exact.dumps(form).decode()
    hides = any(shape.search(system + text + spelled) for shape in (MASK, PLACEHOLDER))
    return Scrubbed(render("frame.txt", system=system, hides=hides, schema=spelled), text, form)


def read(text: str, schema: Schema | None, placeholders: Placeholders) -> Any:
    """The reply with its personal data put back: text, decoded JSON or a pydantic model. Raises `intake.Invalid`."""
    value: Any = _THINKING.sub("", text).strip()
    if not value:
        raise intake.Invalid([intake.fault((), "it is empty")])
    if schema is not None:
        value = _decoded(unfenced(value))
    intake.check_storable(value)
    try:
        value = each_text(value, placeholders.restore)
    except LookupError as error:
        raise intake.Invalid([intake.fault((), f"it holds a made-up placeholder, [{error.args[0]}]")]) from None
    if isinstance(schema, type):
        return intake.parse(schema, value)
    if schema is not None:
        value = without_fillers(value, schema)
        intake.raise_faults(FieldSchema(schema).faults(value, ()))
    return value


def unfenced(text: str) -> str:
    """Words around a single fenced block leave no doubt about what is meant."""
    parts = _FENCE.split(text)
    return parts[1] if len(parts) == 3 else text


def _decoded(text: str) -> Any:
    try:
        value = intake.embedded(text)
        return intake.read_json(text) if value is text else value
    except ValueError as error:
        raise intake.Invalid([intake.fault((), f"it {str(error).removeprefix('The text ')}")]) from None
