"""Form fields for one setting each. They turn text into what TOML would hold, and back; pydantic judges the value.

An empty field gives None, which stands for a key that is left out.
"""

import json
import re
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from content import intake, masking

MAX_LENGTH = 20_000
NO_ITEMS = "[]"  # since an empty field means the default
UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,29})(\.[0-9]{1,30})?")
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]*?)s?")
_SPELLINGS = UNITS | {"week": 604800, "w": 604800, "d": 86400, "h": 3600, "hr": 3600, "m": 60, "min": 60, "sec": 1}


def exact_duration(seconds: float) -> str:
    """In the largest unit that holds it whole: "90 minutes"."""
    unit = next((unit for unit, size in UNITS.items() if seconds and seconds % size == 0), "second")
    amount = f"{Decimal(str(seconds / UNITS[unit])).normalize():f}"
    if amount == "1":
        return f"1 {unit}"
    return f"{amount} {unit}s"


def _toml_number(number: Decimal) -> int | float:
    if number == int(number):
        return int(number)
    if Decimal(repr(float(number))) != number:
        raise ValidationError("That has more digits than can be kept.")
    return float(number)


class SecretArea(forms.Textarea):
    """For a key of several lines, which a password field would join. Like that, it is never filled in again."""

    def __init__(self, attributes: dict[str, str]) -> None:
        unremembered = {"autocomplete": "off", "spellcheck": "false", "autocapitalize": "off", "data-secret": ""}
        super().__init__(attributes | unremembered | {"rows": "4", "class": "mono"})

    def format_value(self, value: Any) -> None:
        return None


class Text(forms.Field):
    def show(self, value: Any) -> str:
        return masking.mask_url(str(value))

    def read(self, text: str) -> Any:
        if masking.MASK_START in text:
            raise ValidationError("A part of this is hidden. To change it, enter all of it again.")
        return text

    def to_python(self, value: Any) -> Any:
        text = (value or "").replace("\r\n", "\n").strip()
        if len(text) > MAX_LENGTH:
            raise ValidationError(f"That is longer than {MAX_LENGTH:,} characters.")
        if "\0" in text:
            raise ValidationError("That holds a null character.")
        if not text:
            return None
        return self.read(text)


class Number(Text):
    def show(self, value: Any) -> str:
        return f"{Decimal(str(value)):f}"

    def read(self, text: str) -> int | float:
        # "1,250" is a thousand times more in one country than in another.
        if not _NUMBER.fullmatch(text):
            raise ValidationError("Give plain digits, such as 1250 or 12.50.")
        return _toml_number(Decimal(text))


class Duration(Text):
    def show(self, value: Any) -> str:
        return exact_duration(float(value))

    def read(self, text: str) -> int | float:
        text = text.lower()
        found = _DURATION.fullmatch(text)
        if found and not Decimal(found[1]):
            return 0
        if found and text.endswith("s") and not found[2]:
            return _toml_number(Decimal(found[1]))
        if not found or found[2] not in _SPELLINGS or text.removeprefix(found[1]).strip() == "ms":
            raise ValidationError("Give a number and its unit, such as 30 seconds, 5 minutes, 4 hours or 2 days.")
        return _toml_number(Decimal(found[1]) * _SPELLINGS[found[2]])


class Scalar(Text):
    """A number, true or false, or else text. Quotes make text of anything."""

    def show(self, value: Any) -> str:
        if isinstance(value, bool):
            return json.dumps(value)
        if not isinstance(value, str):
            return f"{Decimal(str(value)):f}"
        looks_like_more = value in ("", "true", "false", NO_ITEMS) or _NUMBER.fullmatch(value) or value.startswith('"')
        if looks_like_more or value != value.strip() or not value.isprintable():
            return json.dumps(value)
        return value

    def read(self, text: str) -> Any:
        if text in ("true", "false"):
            return text == "true"
        if _NUMBER.fullmatch(text):
            return _toml_number(Decimal(text))
        if text.startswith('"'):
            return Json().read(text)
        return text


class Json(Text):
    """For a setting of any other shape."""

    widget = forms.Textarea({"rows": 3, "class": "mono"})

    def show(self, value: Any) -> str:
        return json.dumps(value, indent=2, ensure_ascii=False, default=str)

    def read(self, text: str) -> Any:
        try:
            intake.check_storable(intake.read_json(text), ())
        except intake.Invalid as error:
            raise ValidationError(f"{error}. Text needs double quotes.") from None
        value = json.loads(text, strict=False)
        if any(item is None for item in intake.walk(value)):
            raise ValidationError("A setting cannot hold null.")
        return value


class Lines(Text):
    """A list, with one item on each line."""

    widget = forms.Textarea({"rows": 2})

    def __init__(self, item: Text, **options: Any) -> None:
        super().__init__(**options)
        self.item = item

    def show(self, value: Any) -> str:
        return "\n".join(map(self.item.show, as_list(value))) or NO_ITEMS

    def read(self, text: str) -> list[Any]:
        if text == NO_ITEMS:
            return []
        return [self.item.read(line.strip()) for line in text.split("\n") if line.strip()]


class Choice(Text):
    """One of a few values, which need not be text."""

    def __init__(self, values: list[Any], blank: str, **options: Any) -> None:
        self.values = {self.show(value): value for value in values}
        choices = [("", blank), *((text, text) for text in self.values)]
        super().__init__(widget=forms.Select(choices=choices), **options)

    def show(self, value: Any) -> str:
        return choice_text(value)

    def read(self, text: str) -> Any:
        if text not in self.values:
            raise ValidationError(f"Choose one of: {', '.join(self.values)}.")
        return self.values[text]


class Choices(forms.MultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def __init__(self, values: list[Any], **options: Any) -> None:
        self.values = {choice_text(value): value for value in values}
        super().__init__(choices=[(text, text) for text in self.values], **options)

    def show(self, value: Any) -> list[str]:
        return [choice_text(item) for item in as_list(value)]

    def clean(self, value: Any) -> list[Any] | None:
        return [self.values[text] for text in super().clean(value)] or None


class Switch(forms.BooleanField):
    """For a setting that is off by default."""

    def show(self, value: Any) -> bool:
        return bool(value)

    def clean(self, value: Any) -> bool | None:
        return super().clean(value) or None


Input = Text | Choices | Switch


def as_list(value: Any) -> list[Any]:
    """Many settings take one value or a list."""
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def choice_text(value: Any) -> str:
    if isinstance(value, bool):
        return {True: "yes", False: "no"}[value]
    return str(value)
