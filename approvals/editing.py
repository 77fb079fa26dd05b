"""Any adapter's payload as the fields of a form, and the submitted form as a payload again.

    fields = editing.fields_of(operation)
    payload = editing.edited_payload(operation, {field.name: typed, ...})
    actions.decide(caller, operation.id, {"version": ..., "decision": "approve", "payload": payload})

A field that is left out, or comes back as it was shown, keeps its exact bytes. `decide` turns masks back.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import Any, Literal

from adapters import exact
from adapters.base import Payload
from approvals.config import config
from content import intake, masking
from ledger.models import Operation, Version

Kind = Literal["line", "text", "list", "choice", "number", "json", "attachment"]

MAX_PARTS = 100  # an object with more values than this is edited as JSON alone
KEEP = "keep"
REMOVE = "remove"
_TRUTH = ("true", "false")
_NEWLINE = re.compile(r"\r\n?")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,999})(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")


@dataclass(frozen=True)
class Field:
    name: str  # unique, short, and the same for the same place in every version
    path: intake.Path
    label: str
    kind: Kind  # "list" has an item on each line; "choice" and "attachment" take one of `choices`
    value: str  # masked
    choices: tuple[str, ...] = ()
    required: bool = False
    parent: str = ""  # for one value inside an object: the name of the "json" field that holds the whole

    @property
    def spare(self) -> bool:
        """Optional and unused, so a form may tuck it away."""
        return not (self.value or self.required or self.parent)


def fields_of(operation: Operation, version: Version | None = None) -> list[Field]:
    """For the current version unless another is given. Empty if the content was purged or the channel removed."""
    channel = config().routes.get(operation.channel)
    payload = (version or operation.current).payload
    if channel is None or not payload:
        return []
    stored = exact.loads(payload)
    shown = masking.mask_value(stored)
    schema = _schema(channel.adapter.payload_model)
    layout = channel.adapter.form_layout
    fields: list[Field] = []
    for key in layout.editable(schema.get("properties", {}), stored):
        blank = Field(_name((key,)), (key,), layout.label(key), "line", "", required=key in schema.get("required", ()))
        value = shown.get(key, schema["properties"][key].get("default"))
        fields += _fields(blank, schema["properties"][key], stored.get(key), value, key in layout.multiline)
    return fields


def touched(fields: Sequence[Field], submitted: Mapping[str, Any]) -> dict[str, str]:
    """What was typed into each field that differs from what it showed. Browsers rewrite every line break."""
    typed = ((field, submitted.get(field.name)) for field in fields)
    return {field.name: text for field, text in typed if text is not None and _unix(text) != _unix(field.value)}


def edited_payload(
    operation: Operation, submitted: Mapping[str, Any], version: Version | None = None
) -> dict[str, Any]:
    """The payload, of the current version unless another is given, with the touched fields replaced.

    Raises `intake.Invalid`.
    """
    version = version or operation.current
    fields = fields_of(operation, version)
    if not fields:
        raise intake.Invalid([intake.fault(("payload",), "cannot be edited: its content or its channel is gone")])
    payload = exact.loads(version.payload)
    changes = touched(fields, submitted)
    faults = []
    for field in reversed(fields):  # so that removing an attachment shifts none that is still to come
        try:
            if field.name in changes and field.parent in changes:
                raise ValueError("was changed together with the JSON that holds it; change one or the other")
            if field.name in changes:
                _apply(payload, field, changes[field.name])
        except ValueError as error:
            faults.append(intake.fault(("payload", *field.path), str(error)))
    if faults:
        raise intake.Invalid(faults[::-1])
    return payload


def faults_by_field(fields: Sequence[Field], faults: Sequence[intake.Fault]) -> dict[str, list[str]]:
    """The messages for each field's name. Those that belong to no field are under ""."""
    places = {intake.fault(("payload", *field.path), "").path: field for field in fields}
    found: dict[str, list[str]] = {}
    for fault in faults:
        around = (place for place in places if re.match(rf"{re.escape(place)}($|[.[])", fault.path))
        place = max(around, key=len, default="")
        if not place:
            found.setdefault("", []).append(str(fault))
            continue
        rest = fault.path.removeprefix(place).removeprefix(".")
        item = re.fullmatch(r"\[(\d+)\]", rest)
        subject = f"Item {int(item[1]) + 1}" if item else rest or places[place].label
        found.setdefault(places[place].name, []).append(f"{subject} {fault.message}")
    return found


@cache
def _schema(model: type[Payload]) -> dict[str, Any]:
    return model.model_json_schema()


def _name(path: intake.Path) -> str:
    plain = len(path) < 6 and all(isinstance(s, int) or re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,30}", s) for s in path)
    if plain:
        return "payload." + ".".join(map(str, path))
    return "payload." + exact.sha256(exact.canonical(path))[:16]


def _fields(blank: Field, schema: dict[str, Any], stored: Any, shown: Any, multiline: bool) -> list[Field]:
    """For one key of the payload. `shown` is its masked value."""
    shape = schema.get("type")
    items = schema.get("items", {})
    if shape == "string" and "enum" in schema:
        return [replace(blank, kind="choice", value=shown or "", choices=tuple(schema["enum"]))]
    if shape == "string" and (multiline or _has_breaks(shown or "")):
        return [replace(blank, kind="text", value=shown or "")]
    if shape == "string":
        return [replace(blank, value=shown or "")]
    if shape == "boolean":
        return [replace(blank, kind="choice", value=str(bool(shown)).lower(), choices=_TRUTH)]
    if shape in ("integer", "number"):
        return [replace(blank, kind="number", value="" if shown is None else str(shown))]
    if items.get("type") == "string" and all(i == i.strip() and i and not _has_breaks(i) for i in shown or ()):
        return [replace(blank, kind="list", value="\n".join(shown or ()))]
    if "filename" in items.get("properties", ()):
        files = {(*blank.path, n): file["filename"] for n, file in enumerate(shown or ())}
        return [Field(_name(path), path, name, "attachment", KEEP, (KEEP, REMOVE)) for path, name in files.items()]
    parts = list(islice(_parts(blank.path, blank.path, stored, shown), MAX_PARTS + 1))
    if len(parts) > MAX_PARTS or not isinstance(shown, dict | list):
        parts = []
    return [*parts, replace(blank, kind="json", value="" if shown is None else exact.pretty(shown))]


def _parts(path: intake.Path, masked_path: intake.Path, stored: Any, shown: Any) -> Iterator[Field]:
    """A field for each plain value inside an object. It keeps its type: an amount cannot turn into text."""
    if isinstance(stored, dict):
        for key, masked in zip(stored, shown, strict=True):
            yield from _parts((*path, key), (*masked_path, masked), stored[key], shown[masked])
    elif isinstance(stored, list):
        for n, item in enumerate(stored):
            yield from _parts((*path, n), (*masked_path, n), item, shown[n])
    elif stored is not None:
        label = intake.fault(masked_path[1:], "").path
        field = Field(_name(masked_path), path, label, "line", str(shown), parent=_name(path[:1]))
        if isinstance(stored, bool):
            field = replace(field, kind="choice", value=str(stored).lower(), choices=_TRUTH)
        elif isinstance(stored, int | Decimal):
            field = replace(field, kind="number")
        elif len(field.value) > 80 or _has_breaks(field.value):
            field = replace(field, kind="text")
        yield field


def _has_breaks(text: str) -> bool:
    return "\n" in text or "\r" in text


def _unix(text: str) -> str:
    return _NEWLINE.sub("\n", text)


def _apply(payload: dict[str, Any], field: Field, typed: str) -> None:
    holder: Any = payload
    for step in field.path[:-1]:
        holder = holder[step]
    key = field.path[-1]
    if field.choices and typed not in field.choices:
        raise ValueError(f"must be one of {', '.join(field.choices)}")
    if field.kind == "attachment":
        del holder[key]
    elif field.kind in ("json", "number") and not field.parent and not typed.strip():
        holder.pop(key, None)
    else:
        holder[key] = _read(field, typed)


def _read(field: Field, typed: str) -> Any:
    if field.choices == _TRUTH:
        return typed == "true"
    if field.kind == "list":
        return [line.strip() for line in _unix(typed).split("\n") if line.strip()]
    if field.kind == "number" and not _NUMBER.fullmatch(typed.strip()):
        raise ValueError("must be a plain number, such as 1250 or 12.50")
    if field.kind in ("number", "json"):
        try:
            return intake.read_json(_unix(typed), field.path)
        except intake.Invalid as error:
            raise ValueError(error.faults[0].message) from None
    return _with_line_breaks_of(field.value, typed)


def _with_line_breaks_of(original: str, typed: str) -> str:
    """Lines that the edit left alone keep their own ending. New ones get the usual ending of the original."""
    if "\r" not in original:
        return _unix(typed)
    usual = "\r\n" if 2 * original.count("\r\n") > original.count("\n") else "\n"
    endings: dict[str, list[str]] = {}
    for line in reversed(_LINE.findall(original)):
        endings.setdefault(_unix(line), []).append(line)
    kept = ""
    for line in _LINE.findall(_unix(typed)):
        kept += endings[line].pop() if endings.get(line) else line.replace("\n", usual)
    if _unix(kept) != _unix(typed):  # a lone CR before a line that is only LF would read as one break
        return _unix(typed).replace("\n", usual)
    return kept
