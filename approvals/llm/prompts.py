"""Prompts are the files in templates/prompts/. What a model receives is always a `scrubbed` prompt."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.template import Context, Engine
from pydantic import BaseModel

from adapters import exact
from content import intake, masking
from content.placeholders import PLACEHOLDER, Placeholders, each_text
from content.secrets.secret_shapes import MASK

FOLDER = Path(__file__).parents[2] / "templates" / "prompts"
_ENGINE = Engine(dirs=[str(FOLDER)], autoescape=False)

Schema = type[BaseModel] | dict[str, Any]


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


def scrubbed(prompt: Prompt | str, schema: Schema | None, placeholders: Placeholders | None) -> Scrubbed:
    """Mask the secrets, replace the personal data, and state the form of the reply."""

    def scrub(text: str) -> str:
        masked = masking.mask(intake.printable(text))
        return placeholders.hide(masked) if placeholders else masked

    if isinstance(prompt, str):
        prompt = Prompt(prompt)
    system, text = scrub(prompt.system), scrub(prompt.text)
    if isinstance(schema, type):
        schema = schema.model_json_schema()
    form = each_text(schema, scrub)
    spelled = "" if form is None else exact.dumps(form).decode()
    hides = any(shape.search(system + text + spelled) for shape in (MASK, PLACEHOLDER))
    return Scrubbed(render("frame.txt", system=system, hides=hides, schema=spelled), text, form)
