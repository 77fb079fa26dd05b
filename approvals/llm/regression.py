"""Fixed cases for every prompt, compared with golden files. An app adds its own in a module named `prompt_cases`:

@regression.cases
def drafting() -> Iterator[Case]:
    yield Case("drafting/new", Prompt(render("draft.txt", wish="A weekly memo")), built_in=True)
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from django.utils.module_loading import autodiscover_modules
from pydantic import BaseModel

from adapters import exact
from approvals.llm import prompts
from approvals.llm.client import Answer, ask
from approvals.llm.config import config
from approvals.llm.prompts import Prompt, Schema
from content import diff, masking
from content.placeholders import Placeholders
from content.secrets.secret_shapes import MASK

BUILT_IN = prompts.FOLDER / "golden"


@dataclass(frozen=True)
class Case:
    name: str  # any text; slashes make folders
    prompt: Prompt
    schema: Schema | None = None
    model: str | None = None  # whose reply is compared; by default the judge's model, else the first
    built_in: bool = False  # its golden file ships with Sendoff, so it must not depend on sendoff.toml or the database


Source = Callable[[], Iterable[Case]]
_sources: list[Source] = []


def cases(source: Source) -> Source:
    _sources.append(source)
    return source


def all_cases() -> list[Case]:
    autodiscover_modules("prompt_cases")
    return sorted((case for source in _sources for case in source()), key=lambda case: case.name)


@dataclass(frozen=True)
class Comparison:
    subject: str
    golden: Path
    now: str | None  # None if its case is gone

    def diff(self) -> str:
        """Empty if nothing changed."""
        accepted = self.golden.read_bytes().decode() if self.golden.exists() else ""
        if changes := diff.unified(accepted, self.now or ""):
            return f"--- {self.golden}\n+++ now\n{changes}"
        return ""

    def accept(self) -> None:
        if self.now is None:
            self.golden.unlink()
        else:
            self.golden.parent.mkdir(parents=True, exist_ok=True)
            self.golden.write_bytes(self.now.encode())


class Unanswered(Exception):
    """The model could not be asked, so there is no reply to compare."""


def compare_prompts(found: list[Case]) -> Iterator[Comparison]:
    own, kept = config().home / "prompts" / "rendered", set()
    for case in found:
        golden = (BUILT_IN if case.built_in else own) / _file_name(case)
        kept.add(golden)
        yield Comparison(f"prompt {case.name}", golden, _rendered(case))
    for folder in (BUILT_IN, own):
        for golden in sorted(set(folder.rglob("*.txt")) - kept):
            yield Comparison(f"prompt {golden.relative_to(folder).with_suffix('')}", golden, None)


def compare_reply(case: Case, default_model: str) -> Comparison | None:
    """None without a model. A reply that cannot be used is compared too, since that is a change worth seeing."""
    model = case.model or default_model
    if not model:
        return None
    result = ask(model, case.prompt, schema=case.schema, purpose="prompts check")
    if not isinstance(result, Answer):
        if result.unavailable or not result.usage.requests:
            raise Unanswered(result.reason)
        text = f"No answer, because {result.reason}."
    elif result.model != model:
        raise Unanswered(f"the model {model} is unavailable, and its fallback's reply says nothing about it")
    else:
        value = result.value.model_dump(mode="json") if isinstance(result.value, BaseModel) else result.value
        text = str(value) if case.schema is None else exact.pretty(value)
    golden = config().home / "prompts" / "replies" / model / _file_name(case)
    return Comparison(f"reply of {model} to {case.name}", golden, _unkeyed(masking.mask(text)) + "\n")


def _rendered(case: Case) -> str:
    sent = prompts.scrubbed(case.prompt, case.schema, Placeholders("golden"))
    return _unkeyed(f"### system\n{sent.system}\n\n### user\n{sent.text}\n")


def _unkeyed(text: str) -> str:
    """Masks differ from one installation to the next."""
    return MASK.sub("[masked]", text)


def _file_name(case: Case) -> str:
    steps = (re.sub(r"[^\w-]", lambda odd: quote(odd[0]).replace(".", "%2E"), step) for step in case.name.split("/"))
    return "/".join(step if 0 < len(step.encode()) < 200 else exact.sha256(step)[:16] for step in steps) + ".txt"
