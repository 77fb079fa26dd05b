"""Any adapter's payload as the fields of a form, and the submitted form as a payload again.

    fields = editing.fields_of(operation)
    payload = editing.edited_payload(operation, {field.name: typed, ...})
    actions.decide(caller, operation.id, {"version": ..., "decision": "approve", "payload": payload})

A field that is left out, or comes back as it was shown, keeps its exact bytes. `decide` turns masks back.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
KEEP, REMOVE = "keep", "remove"
_TRUTH = ("true", "false")
_PROSE = ("text", "html", "body", "content")
_FIRST = ("to", "cc", "bcc", "subject", "method", "tool", "path", *_PROSE)
_LABELS = {"html": "HTML", "json": "JSON", "reply_to": "Reply-To", "in_reply_to": "In-Reply-To"}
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
    channel, text = config().routes.get(operation.channel), (version or operation.current).payload
    if channel is None or not text:
        return []
    stored, schema = exact.loads(text), _schema(channel.adapter.payload_model)
    shown, properties = masking.mask_value(stored), schema.get("properties", {})
    binary = {"content_base64"} | ({"content"} if stored.get("content_base64") else set())
    keys = sorted((key for key in properties if key not in binary), key=_place)
    required = schema.get("required", ())
    return [field for key in keys for field in _fields(key, properties[key], key in required, stored, shown)]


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
    if not (fields := fields_of(operation, version)):
        raise intake.Invalid([intake.fault(("payload",), "cannot be edited: its content or its channel is gone")])
    payload, changes, faults = exact.loads(version.payload), touched(fields, submitted), []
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
        if not (place := max(around, key=len, default="")):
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


def _place(key: str) -> int:
    return _FIRST.index(key) if key in _FIRST else len(_FIRST)


def _name(path: intake.Path) -> str:
    plain = len(path) < 6 and all(isinstance(s, int) or re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,30}", s) for s in path)
    return "payload." + (".".join(map(str, path)) if plain else exact.sha256(exact.canonical(path))[:16])


def _fields(
    key: str, schema: dict[str, Any], required: bool, stored: dict[str, Any], shown: dict[str, Any]
) -> Iterator[Field]:
    label, value = _LABELS.get(key, key.replace("_", " ").capitalize()), shown.get(key, schema.get("default"))
    shape, items = schema.get("type"), schema.get("items", {})

    def whole(kind: Kind, text: str, choices: tuple[str, ...] = ()) -> Field:
        return Field(_name((key,)), (key,), label, kind, text, choices, required)

    if shape == "string" and "enum" in schema:
        yield whole("choice", value or "", tuple(schema["enum"]))
    elif shape == "string":
        yield whole("text" if key in _PROSE or _has_breaks(value or "") else "line", value or "")
    elif shape == "boolean":
        yield whole("choice", _TRUTH[not value], _TRUTH)
    elif shape in ("integer", "number"):
        yield whole("number", "" if value is None else str(value))
    elif items.get("type") == "string" and all(i == i.strip() and i and not _has_breaks(i) for i in value or ()):
        yield whole("list", "\n".join(value or ()))
    elif "filename" in items.get("properties", ()):
        for n, file in enumerate(value or ()):
            yield Field(_name((key, n)), (key, n), file["filename"], "attachment", KEEP, (KEEP, REMOVE))
    else:
        parts = list(islice(_parts((key,), (key,), stored.get(key), value), MAX_PARTS + 1))
        yield from parts if len(parts) <= MAX_PARTS and isinstance(value, dict | list) else ()
        yield whole("json", "" if value is None else exact.pretty(value))


def _parts(path: intake.Path, masked_path: intake.Path, stored: Any, shown: Any) -> Iterator[Field]:
    """A field for each plain value inside an object. It keeps its type: an amount cannot turn into text."""
    if isinstance(stored, dict | list):
        steps = zip(stored, shown, strict=True) if isinstance(stored, dict) else enumerate(range(len(stored)))
        for step, masked in steps:
            yield from _parts((*path, step), (*masked_path, masked), stored[step], shown[masked])
    elif stored is not None:
        kind: Kind = "number" if isinstance(stored, int | Decimal) else "line"
        text, choices = str(shown), _TRUTH if isinstance(stored, bool) else ()
        if choices:
            kind, text = "choice", _TRUTH[not stored]
        elif kind == "line" and (len(text) > 80 or _has_breaks(text)):
            kind = "text"
        label = intake.fault(masked_path[1:], "").path
        yield Field(_name(masked_path), path, label, kind, text, choices, parent=_name(path[:1]))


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
    lines = [
        endings[new].pop() if endings.get(new) else new.replace("\n", usual) for new in _LINE.findall(_unix(typed))
    ]
    # A lone CR before a line that is only LF would read as one break.
    return kept if _unix(kept := "".join(lines)) == _unix(typed) else _unix(typed).replace("\n", usual)
