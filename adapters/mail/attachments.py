"""The files of a mail: attachments, inline pictures and forwarded messages."""

import mimetypes
import re
from functools import cache
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from adapters.fields import DATA_URL, Content, FilledLine, normalise, refuse
from adapters.preview import Attachment
from content import forwarded, intake

MAX_ATTACHMENTS = 100
BINARY = "application/octet-stream"
MESSAGE = "message/rfc822"

_TOKEN = r"[\w!#$&^.+-]{1,100}"
_MEDIA_TYPE = re.compile(rf'({_TOKEN}/{_TOKEN})((?: *; *{_TOKEN}=(?:{_TOKEN}|"[ \w./+-]{{1,100}}")){{0,3}})', re.ASCII)
_OFFICE = "application/vnd.openxmlformats-officedocument"
_NEWER_TYPES = {
    ".md": "text/markdown",
    ".ics": "text/calendar",
    ".webp": "image/webp",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
}


@cache
def _types_by_suffix() -> dict[str, str]:
    """Python's own table, not the machine's, so that a payload freezes alike everywhere."""
    known = mimetypes.MimeTypes().types_map[True] | _NEWER_TYPES
    return {suffix: kind for suffix, kind in known.items() if not kind.startswith("message/")}


def _filename(name: str) -> str:
    if re.search(r"[/\\\t]", name) or not name.strip().strip("."):
        raise ValueError("must be a file's name, with no folder")
    return name.strip()


def _content_type(text: str) -> str:
    if not text:
        return text
    found = _MEDIA_TYPE.fullmatch(text.strip())
    if not found:
        raise ValueError("must be a media type, such as application/pdf")
    if found[1].lower() == MESSAGE:
        return MESSAGE
    if found[1].lower().startswith(("multipart/", "message/")):
        raise ValueError(f"cannot be multipart/* or message/*; use {MESSAGE} for a whole mail, or else {BINARY}")
    if re.search(r"name=", found[2], re.IGNORECASE):
        raise ValueError("must not name the file; filename does that")
    return found[1].lower() + found[2]


def _content_id(text: str) -> str:
    bare = re.sub("^<(.*)>$", r"\1", re.sub("(?i)^cid:", "", text.strip()))
    if not re.fullmatch(r"[\w!#$%&*+./:=?@^{|}~-]{0,127}", bare, re.ASCII):
        raise ValueError("must be a short ASCII name without spaces, such as logo for cid:logo")
    return bare


class MailAttachment(Content):
    filename: Annotated[FilledLine, AfterValidator(_filename)] = Field(max_length=255, description="Such as q1.csv.")
    content_type: Annotated[str, AfterValidator(_content_type)] = Field(
        "", description="Its media type. By default, the one that the filename implies. message/rfc822 forwards a mail."
    )
    content_id: Annotated[str, AfterValidator(_content_id)] = Field(
        "", exclude_if=lambda value: not value, description="For a picture in the body: logo, for cid:logo."
    )

    @model_validator(mode="before")
    @classmethod
    def _typed_by_its_data_url(cls, value: Any) -> Any:
        if isinstance(value, dict) and not value.get("content_type") and isinstance(value.get("content_base64"), str):
            url = DATA_URL.match(value["content_base64"])
            if url:
                return intake.replaced(value, "content_type", url["type"])
        return value

    @model_validator(mode="after")
    def _typed(self) -> Self:
        if self.content and re.search(r'charset=(?!"?utf-?8\b)', self.content_type, re.IGNORECASE):
            refuse([(("content_type",), "names another charset, but content is sent as UTF-8; use content_base64")])
        implied = _types_by_suffix().get(PurePosixPath(self.filename).suffix.lower(), BINARY)
        normalise(self, content_type=self.content_type or implied)
        if self.is_message:
            self._check_message()
        return self

    def _check_message(self) -> None:
        """It travels as it is, without base64, so it has to keep the rules of mail itself."""
        try:
            if re.search(rb"(?m)\0|\r(?!\n)|^[^\r\n]{999}", self.data):
                raise ValueError("has a line over 998 bytes, a NUL or a lone carriage return")
            forwarded.read(self.data)
        except ValueError as error:
            field = "content_base64" if self.content_base64 else "content"
            refuse([((field,), f"{error}, so it cannot go as {MESSAGE}; use {BINARY}")])

    @model_serializer(mode="wrap")
    def _sorted(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Like a payload's own fields, so that the same mail always freezes to the same text."""
        return dict(sorted(dump(self).items()))

    @property
    def full_type(self) -> str:
        is_text = self.content and self.content_type.startswith("text/") and "charset=" not in self.content_type.lower()
        return f"{self.content_type}; charset=utf-8" if is_text else self.content_type

    @property
    def is_message(self) -> bool:
        return self.content_type == MESSAGE

    def shown(self) -> list[Attachment]:
        """A forwarded message brings its own files along, so they are shown too."""
        if not self.is_message:
            return [Attachment(self.filename, self.content_type, self.data, content_id=self.content_id)]
        message = forwarded.read(self.data)
        inner = [Attachment(f"{self.filename} › {name}", kind, content) for name, kind, content in message.files]
        return [Attachment(self.filename, self.content_type, self.data, text=message.text), *inner]
