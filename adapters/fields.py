"""Parts that several payloads and settings share."""

import base64
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, SecretStr, ValidationError, WithJsonSchema, model_validator

from content import intake

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,200}")
DATA_URL = re.compile(r"\s*+data:(?P<type>[^,]{0,200});base64,", re.IGNORECASE)


def matching(pattern: str | re.Pattern[str], message: str) -> AfterValidator:
    """Unlike `Field(pattern=…)`, it words the fault for people."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(message)
        return text

    return AfterValidator(check)


def _credential(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()  # a secret read from a file ends in a line break
    return SecretStr(intake.one_line(text))


Line = Annotated[str, AfterValidator(intake.one_line)]
Filled = Annotated[str, AfterValidator(intake.filled)]
FilledLine = Annotated[Line, AfterValidator(intake.filled)]
Credential = Annotated[SecretStr, AfterValidator(_credential)]
Key = Annotated[Credential, AfterValidator(lambda secret: intake.filled(secret.get_secret_value()) and secret)]
HeaderName = Annotated[str, matching(HEADER_NAME, "is not a valid header name")]
Host = Annotated[str, Field(pattern=r"^([A-Za-z0-9_.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$")]
Port = Annotated[int, Field(ge=1, le=65535)]


def optional(description: str, **options: Any) -> Any:
    """A field for which being left out differs from being empty."""
    options["json_schema_extra"] = lambda schema: schema.pop("default", None)
    return Field(None, description=description, exclude_if=lambda value: value is None, **options)


def normalise(model: intake.Loose, **fields: Any) -> None:
    """In a validator: replace fields of the frozen model that is being built."""
    vars(model).update(fields)


def refuse(faults: Iterable[tuple[intake.Path, str]]) -> None:
    """In a validator: fail with these faults, if there are any, each at its own path."""
    errors = [intake.line_error(path, message) for path, message in faults]
    if errors:
        raise ValidationError.from_exception_data("payload", errors)


def as_text(value: Any) -> str | None:
    """A JSON scalar where only text can travel. None for anything else."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float | Decimal) else None


def field_at(value: Any, name: str) -> Any:
    """What a dotted name such as items.0.price leads to, or None."""
    for step in name.split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def decoded(path: str) -> str:
    """A path as the most eager server would read it."""
    for _ in range(8):
        plainer = unicodedata.normalize("NFKC", unquote(path))
        if plainer == path:
            return path.replace("\\", "/")
        path = plainer
    raise ValueError("is percent-encoded too many times")


def climbs(path: str) -> bool:
    """Whether a path has a `..` step in any spelling."""
    return any(re.fullmatch(r"\s*\.\.[.\s]*", re.split("[;?#\0]", step)[0]) for step in decoded(path).split("/"))


def _base64(text: str) -> str:
    """In either alphabet, with or without its padding, or as a data: URL."""
    url = DATA_URL.match(text)
    letters = "".join(text[url.end() if url else 0 :].split())
    padded = letters if "=" in letters else letters + "=" * (-len(letters) % 4)
    try:
        standard = base64.b64encode(base64.b64decode(padded, b"-_", validate=True)).decode()
        # No encoder leaves bits over in the last letter, so this was cut off, or is ordinary text.
        if padded != letters and standard.rstrip("=")[-1] != letters[-1]:
            raise ValueError
        return standard
    except ValueError:
        raise ValueError("is not complete, valid base64; for text, use content") from None


_Base64 = Annotated[str, AfterValidator(_base64)]
_STRING = WithJsonSchema({"type": "string"})


class Content(intake.Loose):
    """The bytes of a file, given as text or as base64."""

    content: Annotated[str | None, _STRING] = optional("The file's text, stored as UTF-8. Give this or content_base64.")
    content_base64: Annotated[_Base64 | None, _STRING] = optional("The file's bytes, in base64.")

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if self.content and self.content_base64:
            refuse([(("content_base64",), "cannot be given together with content")])
        if self.content is None and self.content_base64 is None:
            refuse([(("content",), "is required, unless content_base64 is given")])
        # Models fill the field that they do not use with "".
        if self.content_base64:
            normalise(self, content=None)
        else:
            normalise(self, content=self.content or "", content_base64=None)
        return self

    @property
    def data(self) -> bytes:
        if self.content_base64:
            return base64.b64decode(self.content_base64)
        return (self.content or "").encode()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def present(**parts: object) -> dict[str, str]:
    """A destination, without the parts that are not set."""
    return {name: str(value) for name, value in parts.items() if value}
