"""A channel on which a person answers instead of approving. Nothing is ever sent on it."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from adapters.base import Adapter, Parcel, Payload, Settings
from adapters.fields import Filled, FilledLine, as_text, refuse
from adapters.outcome import Outcome, Verdict
from adapters.preview import Body, Preview
from adapters.question import schemas
from adapters.question.form import MAX_TEXT, Form, Input, Option
from content import intake, masking

MAX_HEADLINE = 150

Choice = Annotated[
    FilledLine,
    Field(max_length=schemas.MAX_LABEL),
    AfterValidator(str.strip),
    BeforeValidator(lambda value: as_text(value) or value),  # models write [1, 2, 3]
]


class Question(Payload):
    """A question for a person, with its possible answers."""

    text: Filled = Field(max_length=MAX_TEXT, description="The question, with all that is needed to answer it.")
    choices: list[Choice] = Field(
        [], max_length=schemas.MAX_OPTIONS, description="The answer is one of these. Give this or `schema`."
    )
    answer_schema: Annotated[dict[str, Any], WithJsonSchema({"type": "object"})] = Field(
        default_factory=dict,
        alias="schema",
        description='A flat JSON Schema of the answer: one value, such as {"type": "string"}, or an object whose '
        "properties are strings, numbers, booleans, enums or arrays of an enum.",
    )

    @model_validator(mode="after")
    def _one_way_to_answer(self) -> Self:
        if self.choices and self.answer_schema:
            refuse([(("schema",), "cannot be given together with choices")])
        if not self.choices and not self.answer_schema:
            refuse([(("choices",), 'is required, unless schema is given; for free text that is {"type": "string"}')])
        if len(self.choices) == 1:
            refuse([(("choices",), "must be a list of at least two")])
        refuse((("choices", n), "is there twice") for n, text in enumerate(self.choices) if text in self.choices[:n])
        return self

    def form(self, at: intake.Path = ()) -> Form:
        """Raises `intake.Invalid` if its schema cannot be drawn."""
        if self.choices:
            return Form([Input("choice", options=[Option(choice, choice) for choice in self.choices])])
        return schemas.read(self.answer_schema, (*at, "schema"))


class QuestionAdapter(Adapter[Settings, Question]):
    settings_model = Settings
    payload_model = Question
    effect = "question"

    def destination(self) -> dict[str, str]:
        return {}

    def complete(self, payload: Question, at: intake.Path) -> Question:
        payload.form(at)
        return payload

    def headline(self, payload: Question) -> str:
        first_line = masking.mask(payload.text).strip().splitlines()[0]
        return masking.excerpt(first_line, MAX_HEADLINE)

    def preview(self, payload: Question, precondition: Mapping[str, Any]) -> Preview:
        asked = Body("Choices" if payload.choices else "Asked for", payload.form().described())
        return Preview("question", "Answer", bodies=[Body("Question", payload.text), asked])

    def send(self, parcel: Parcel[Question]) -> Outcome:
        return Outcome(Verdict.DENIED, "A question is answered, not sent.")
