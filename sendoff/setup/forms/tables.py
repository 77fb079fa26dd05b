"""The form for one table of the configuration: a tree of parts that follows its model.

Each part adds Django fields to the form, named by their path, and reads its value from them. None is a key left out.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from cryptography.fernet import InvalidToken
from django import forms
from django.http import QueryDict

from approvals.configuration import layers
from approvals.encryption import cipher
from content import intake
from sendoff.setup.forms import inputs
from sendoff.setup.forms.specs import Spec, specs_of

MAX_ROWS = 50
MAX_DEPTH = 5  # a plug-in's model may hold itself
TYPED_SECRET_LIFETIME = 3600


class Part:
    template = "setup/parts/value.html"

    def __init__(self, form: "TableForm", name: str, spec: Spec, stored: Any) -> None:
        self.form = form
        self.name = name
        self.spec = spec
        self.stored = stored
        self.errors: list[str] = []
        self.children: list[Part] = []
        self.remove: forms.BoundField | None = None
        self.is_placed = False  # by `TableForm.take`, so its parent does not draw it
        self.build()

    def build(self) -> None:
        raise NotImplementedError

    def read(self, path: intake.Path) -> Any:
        raise NotImplementedError

    def value(self, path: intake.Path) -> Any:
        """`path` is where pydantic will find it, which for a row depends on the rows before it."""
        self.form.parts_by_path[intake.fault(path, "").path] = self
        if self.remove is not None and self.form.cleaned_data.get(self.remove.name):
            return None
        return self.read(path)

    def offer_removal(self) -> None:
        if self.stored is not None:
            self.remove = self.form.add(f"{self.name}:remove", forms.BooleanField(required=False))

    def complain(self, message: str) -> None:
        self.errors.append(message)

    @property
    def is_filled(self) -> bool:
        """It holds something, or is at fault, so it must not be folded away."""
        return self.has_errors or any(child.is_filled for child in self.children if not child.is_placed)

    @property
    def has_errors(self) -> bool:
        return bool(self.errors) or any(child.has_errors for child in self.children)


class Value(Part):
    def build(self) -> None:
        self.input = _input_for(self.spec)
        self.input.required = False
        self.input.label = self.spec.label
        self.input.help_text = self.spec.help
        if isinstance(self.input, inputs.Lines):
            self.input.help_text = f"{self.spec.help} One on each line.".strip()
            if self.spec.default:
                self.input.help_text += f" For none at all, write {inputs.NO_ITEMS}."
        if self.spec.is_group:
            self.input.widget.attrs["list"] = "groups"
        if type(self.input) is not inputs.Choice and isinstance(self.input, inputs.Text):
            self.input.widget.attrs |= {"autocapitalize": "off", "spellcheck": "false"}
            if self.spec.default not in (None, "", [], {}):
                self.input.widget.attrs["placeholder"] = self.input.show(self.spec.default)
            elif self.spec.is_duration:
                self.input.widget.attrs["placeholder"] = "Such as 90 s, 4 hours or 2 days"
        if self.stored is not None:
            self.input.initial = self.input.show(self.stored)
        self.field = self.form.add(self.name, self.input)
        # What was shown may be masked, so it stands for the stored value and is not read.
        self.is_untouched = self.stored is not None and self.field.data == self.input.initial

    def read(self, path: intake.Path) -> Any:
        if self.is_untouched:
            self.form.errors.pop(self.name, None)
            return self.stored
        return self.form.cleaned_data.get(self.name)

    def complain(self, message: str) -> None:
        if self.name not in self.form.errors:
            self.form.add_error(self.name, message)

    @property
    def is_filled(self) -> bool:
        return bool(self.field.value()) or self.has_errors

    @property
    def has_errors(self) -> bool:
        return bool(self.field.errors)


class Secret(Value):
    """Never shown. What was typed travels on encrypted, so that a test or an error does not lose it."""

    template = "setup/parts/secret.html"

    def build(self) -> None:
        self.typed = self.form.data.get(self.name, "").replace("\r\n", "\n").strip()
        sealing = cipher("typed secret", f"{self.form.owner} {self.name}")
        carried = self.form.data.get(f"{self.name}:typed", "")
        if carried and not self.typed:
            try:
                self.typed = sealing.decrypt(carried.encode(), ttl=TYPED_SECRET_LIFETIME).decode()
            except InvalidToken:
                self.errors.append("The page was open for too long. Enter this again.")
        self.sealed = ""
        attributes = {"autocomplete": "new-password"}
        if self.typed:
            self.sealed = sealing.encrypt(self.typed.encode()).decode()
            attributes["placeholder"] = "Entered, and not saved yet"
        elif self.stored == {layers.TYPED: ""}:
            attributes["placeholder"] = "It has to be typed again"
        elif self.stored is not None:
            attributes["placeholder"] = f"{self.stored.get(layers.SHOWN, 'Saved')}. Type to replace it"
        widget = inputs.SecretArea if self.spec.is_multiline else forms.PasswordInput
        field = inputs.Text(required=False, label=self.spec.label, help_text=self.spec.help, widget=widget(attributes))
        self.field = self.form.add(self.name, field)

    def offer_removal(self) -> None:
        if self.stored is not None or self.typed:
            self.remove = self.form.add(f"{self.name}:remove", forms.BooleanField(required=False))

    def read(self, path: intake.Path) -> Any:
        while self.errors:
            self.complain(self.errors.pop())
        return self.typed or self.stored

    @property
    def is_filled(self) -> bool:
        return bool(self.typed) or self.has_errors or self.stored is not None


class SwitchOrText(Part):
    """`true`, or a text that also says why."""

    template = "setup/parts/inline.html"

    def build(self) -> None:
        text = self.stored if isinstance(self.stored, str) else None
        switch = replace(self.spec, kind=bool, default=False)
        reason = Spec(str, label="Reason")
        self.children = [
            Value(self.form, self.name, switch, bool(self.stored) or None),
            Value(self.form, f"{self.name}:text", reason, text),
        ]

    def read(self, path: intake.Path) -> Any:
        is_on, text = (child.read(path) for child in self.children)
        if text and not is_on:
            self.children[1].complain(f"Tick “{self.spec.label}” too, or empty this.")
        return is_on and (text or True)


class Table(Part):
    template = "setup/parts/table.html"

    def build(self) -> None:
        self.add_keys(specs_of(self.spec.kind))

    def add_keys(self, specs: Mapping[str, Spec]) -> None:
        self.by_key: dict[str, Part] = {}
        for key, spec in specs.items():
            part = _part_for(self.form, f"{self.name}.{key}", spec, (self.stored or {}).get(key))
            if part is None:
                continue
            if isinstance(part, Secret | Table) and not spec.required:
                part.offer_removal()
            self.by_key[key] = part
        self.children = list(self.by_key.values())

    def read(self, path: intake.Path) -> Any:
        values = {key: part.value((*path, key)) for key, part in self.by_key.items()}
        return {key: value for key, value in values.items() if value is not None} or None


class Entry(Part):
    """One name and its value, in a mapping."""

    template = "setup/parts/inline.html"

    def build(self) -> None:
        key, value = self.stored or (None, None)
        self.key = Value(self.form, f"{self.name}:key", Spec(str, label="Name"), key)
        item = _part_for(self.form, self.name, replace(self.spec, label="Value"), value)
        assert item
        self.item = item
        self.children = [self.key, self.item]

    def read(self, path: intake.Path) -> Any:
        key = self.key.read(path)
        value = self.item.value((*path[:-1], key or ""))
        if key and value is None:
            self.item.complain("Give a value, or empty the name.")
        elif value is not None and not key:
            self.key.complain("Give a name.")
        elif key:
            return key, value
        return None


class Rows(Part):
    """A list of tables or of secrets, or a mapping. The last row is always empty, to be filled."""

    template = "setup/parts/rows.html"

    def build(self) -> None:
        stored = inputs.as_list(self.stored)
        if self.spec.is_mapping:
            stored = list((self.stored or {}).items())
        pattern = re.compile(rf"{re.escape(self.name)}\.([0-9]{{1,3}})\b")
        typed = [int(found[1]) + 1 for name, text in self.form.data.items() if text and (found := pattern.match(name))]
        rows = max(len(stored), min(max(typed, default=0), MAX_ROWS - 1)) + 1
        for number, value in enumerate([*stored, *[None] * (rows - len(stored))]):
            name = f"{self.name}.{number}"
            item = replace(self.spec.item, label=self.spec.label)
            row = (
                Entry(self.form, name, item, value) if self.spec.is_mapping else _part_for(self.form, name, item, value)
            )
            assert row
            row.offer_removal()
            self.children.append(row)

    def read(self, path: intake.Path) -> Any:
        values: list[Any] = []
        for row in self.children:
            value = row.value((*path, len(values)))
            if value is not None:
                values.append(value)
        if not self.spec.is_mapping:
            return values or None
        if len(dict(values)) < len(values):
            self.complain("A name is given twice.")
        return dict(values) or None


def _has_rows(spec: Spec) -> bool:
    if spec.is_mapping:
        item = spec.item
        return item.is_table or item.is_secret or not isinstance(_input_for(item), inputs.Json)
    return spec.is_list and (spec.item.is_table or spec.item.is_secret)


def _part_for(form: "TableForm", name: str, spec: Spec, stored: Any) -> Part | None:
    """None for a shape that could be shown only as JSON, and holds a secret."""
    depth = name.count(".")
    if spec.is_secret or layers.is_secret_reference(stored):
        return Secret(form, name, spec, stored)
    if spec.is_table and depth <= MAX_DEPTH:
        return Table(form, name, spec, stored)
    if _has_rows(spec) and depth < MAX_DEPTH:
        return Rows(form, name, spec, stored)
    if [member.kind for member in spec.members] == [bool, str]:
        return SwitchOrText(form, name, spec, stored)
    if spec.holds_a_secret():
        return None
    return Value(form, name, spec, stored)


def _input_for(spec: Spec) -> inputs.Input:
    if spec.is_list:
        if spec.item.values is not None:
            return inputs.Choices(spec.item.values)
        item = _input_for(spec.item)
        if isinstance(item, inputs.Text) and not isinstance(item, inputs.Json | inputs.Lines):
            return inputs.Lines(item)
    elif spec.kind is bool and spec.default is False:
        return inputs.Switch()
    elif spec.values is not None:
        blank = "" if spec.default is None else f"{inputs.choice_text(spec.default)} (default)"
        return inputs.Choice(spec.values, blank or "—")
    elif spec.is_duration:
        return inputs.Duration()
    elif spec.is_number:
        return inputs.Number()
    elif spec.is_text:
        return inputs.Text()
    elif spec.members and all(each.is_text or each.is_number or each.kind is bool for each in spec.members):
        return inputs.Scalar()
    return inputs.Json()


class _Root(Table):
    def build(self) -> None:
        self.add_keys(self.form.specs)


class TableForm(forms.Form):
    """Once it is valid, `table` holds what was entered; a secret that was left alone stays its marker."""

    def __init__(
        self, specs: Mapping[str, Spec], stored: Mapping[str, Any], data: QueryDict | None, *, owner: str
    ) -> None:
        """Only a form with the same `owner` can read the secrets that this one carries."""
        super().__init__(data)
        self.specs = specs
        self.owner = owner
        self.table: dict[str, Any] = {}
        self.parts_by_path: dict[str, Part] = {}
        self.root = _Root(self, "f", Spec(dict), stored)

    def add(self, name: str, field: forms.Field) -> forms.BoundField:
        self.fields[name] = field
        return self[name]

    def clean(self) -> None:
        self.table = self.root.value(()) or {}

    def is_valid(self) -> bool:
        return super().is_valid() and not any(part.errors for part in self.parts_by_path.values())

    def add_faults(self, faults: Iterable[intake.Fault]) -> None:
        """Each goes to the part that is nearest to its path, which starts at this table."""
        for fault in faults:
            path = fault.path
            while path and path not in self.parts_by_path:
                path = re.sub(r"(^|[.\[])[^.\[]*$", "", path)
            if path:
                self.parts_by_path[path].complain(_sentence(self.parts_by_path[path].spec.label, fault.message))
            else:
                self.add_error(None, str(fault))

    def take(self, paths: Iterable[str]) -> list[Part]:
        """Those of these parts that have no place on the page yet. A dot reaches into a table."""
        taken = []
        for path in paths:
            part: Part | None = self.root
            for key in path.split("."):
                part = part.by_key.get(key) if isinstance(part, Table) else None
            if part and not part.is_placed:
                part.is_placed = True
                taken.append(part)
        return taken


def _sentence(label: str, message: str) -> str:
    if re.match(r"(is|must|should|does|needs|cannot|can|or) ", message):
        message = f"{label} {message}"
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."
