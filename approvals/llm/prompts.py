"""Prompts are the files in templates/prompts/. What a model receives is always a `scrubbed` prompt."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from django.template import Context, Engine
from pydantic import BaseModel

from adapters import exact
from content import intake, masking
from content.placeholders import PLACEHOLDER, Placeholders, each_text
from content.secrets.secret_shapes import MASK

FOLDER = Path(__file__).parents[2] / "templates" / "prompts"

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


@cache
def _engine() -> Engine:
    return Engine(dirs=[str(FOLDER)], autoescape=False)


def render(name: str, /, **values: Any) -> str:
    """A file of templates/prompts/, in Django's template language but without HTML escaping."""
    return _engine().get_template(name).render(Context(values, autoescape=False, use_l10n=False)).strip()


def scrubbed(prompt: Prompt | str, schema: Schema | None, placeholders: Placeholders | None) -> Scrubbed:
    """Mask the secrets, replace the personal data, and state the form of the reply."""

    def scrub(text: str) -> str:
        masked = masking.mask(intake.printable(text))
        return placeholders.hide(masked) if placeholders else masked

    prompt = Prompt(prompt) if isinstance(prompt, str) else prompt
    system, text = scrub(prompt.system), scrub(prompt.text)
    form = each_text(schema.model_json_schema() if isinstance(schema, type) else schema, scrub)
    spelled = "" if form is None else exact.dumps(form).decode()
    hides = any(shape.search(system + text + spelled) for shape in (MASK, PLACEHOLDER))
    return Scrubbed(render("frame.txt", system=system, hides=hides, schema=spelled), text, form)
