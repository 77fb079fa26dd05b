"""A question's controls on its page, and the answer that they post."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from adapters import exact
from adapters.question.form import Form, Input
from approvals import questions
from approvals.actions import Refusal
from approvals.web.review_permissions import ReviewPermissions
from content import masking
from ledger.models import Operation, Version

MAX_RADIOS = 10
_INPUT_TYPES = {"email": "email", "uri": "url", "date": "date"}


@dataclass(frozen=True)
class Control:
    input: Input
    name: str
    held: list[str]
    error: str

    @property
    def is_select(self) -> bool:
        return self.input.kind == "choice" and len(self.input.options) > MAX_RADIOS

    @property
    def type(self) -> str:
        """A number is typed as text: `type=number` drops what it cannot read, and changes when it is scrolled over."""
        if self.input.options:
            return "radio" if self.input.kind == "choice" else "checkbox"
        return _INPUT_TYPES.get(self.input.limits.format, "text")

    @property
    def keyboard(self) -> str:
        """A phone's keys for numbers have no minus sign."""
        minimum = self.input.limits.minimum
        if minimum is None:
            minimum = self.input.limits.exclusive_minimum
        return "numeric" if self.input.kind == "integer" and minimum is not None and minimum >= 0 else "text"

    @property
    def options(self) -> list[tuple[int, str, bool]]:
        return [(n, option.label, str(n) in self.held) for n, option in enumerate(self.input.options)]


def _name(version: Version, position: int, input: Input) -> str:
    """With the version, so that a browser cannot put a choice back into a question that has been revised."""
    return f"answer-{'option' if input.options else 'text'}-{version.number}-{position}"


def _posted(request: HttpRequest, version: Version, form: Form) -> list[list[str]]:
    return [request.POST.getlist(_name(version, n, input)) for n, input in enumerate(form.inputs)]


def answer_in(request: HttpRequest, operation: Operation) -> Any:
    """Read against the present version. If the page showed another, the decision is refused for that."""
    form = questions.form_of(operation.current)
    return form and form.from_controls(_posted(request, operation.current, form))


def _suggested(form: Form, so_far: str | None) -> list[list[str]]:
    """A colleague's answer, or else the defaults. A secret is not shown, so it is not suggested either."""
    values = form.parts(exact.loads(so_far)) if so_far else [(input, input.default) for input in form.inputs]
    held = [input.to_control(value) for input, value in values]
    return [
        texts if masking.mask_value(texts, input.name) == texts else []
        for texts, input in zip(held, form.inputs, strict=True)
    ]


def context_for(
    request: HttpRequest, review: ReviewPermissions, version: Version, refusal: Refusal | None
) -> dict[str, Any] | None:
    """None unless this person can answer this version now."""
    operation = review.operation
    form = questions.form_of(version) if review.can_answer and version.number == operation.version else None
    if form is None:
        return None
    is_posted = request.POST.get("version") == str(version.number)
    held = _posted(request, version, form) if is_posted else _suggested(form, operation.answer)
    errors = questions.errors_by_input(form, refusal.faults) if refusal else {}
    return {
        "text": exact.loads(version.payload)["text"],
        "form": form,
        "controls": [
            Control(input, _name(version, n, input), held[n], errors.get(n, "")) for n, input in enumerate(form.inputs)
        ],
        "has_errors": bool(errors),
        "was_revised": bool(refusal) and not is_posted,
    }
