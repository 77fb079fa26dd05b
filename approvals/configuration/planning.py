"""Works out a change to the browser's layer without making it: its faults, its differences, and whom it needs."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import SecretStr

from approvals.config import ApprovalsConfig
from approvals.configuration import building, differences, fields, layers, loosening, revisions, vault
from approvals.configuration.differences import Difference
from approvals.configuration.fields import Table
from approvals.configuration.layers import POLICIES, TYPED, Layers, Parts
from approvals.configuration.models import Revision
from content import intake, masking

MAX_BYTES = 2**20  # of the browser's layer
NOT_TYPED = {TYPED: ""}


@dataclass(frozen=True)
class Edits:
    """New values for some parts of the browser's layer."""

    base: int  # the revision that their author saw
    parts: Parts  # None removes one. Secrets are references
    typed: dict[str, str] = field(default_factory=dict, repr=False)  # the new secrets, by id
    note: str = ""


@dataclass
class Plan:
    edits: Edits
    current: Revision
    layers: Layers
    faults: list[intake.Fault] = field(default_factory=list)
    config: ApprovalsConfig | None = None  # None if there are faults
    differences: list[Difference] = field(default_factory=list)
    loosens: list[str] = field(default_factory=list)
    needs_approval: bool = False

    @property
    def missing_secrets(self) -> list[str]:
        edited = layers.document_of(self.edits.parts)
        return [intake.fault(path, "").path for path, leaf in layers.leaves(edited) if leaf == NOT_TYPED]


def edits_from(given: Mapping[str, Any], base: int) -> Edits:
    """Put references in the place of the secrets that were typed. Raises `intake.Invalid`."""
    try:
        plain = json.loads(json.dumps(given, default=_plain, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise intake.Invalid([intake.Fault("", f"These settings cannot be stored: {error}")]) from None
    intake.check_storable(plain, ())
    edits = Edits(base, {})
    for part, value in plain.items():
        edits.parts[part] = None if value in (None, []) else _hidden(Table(part, value), edits.typed)
    return edits


def _plain(value: Any) -> Any:
    """As TOML would have it."""
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    raise TypeError(f"{type(value).__name__} is not a kind of setting")


def _hidden(table: Table, typed: dict[str, str]) -> Any:
    masking.remember(text for text in table.credentials() if isinstance(text, str))  # one may be the user name too

    def hide(path: intake.Path, leaf: Any) -> Any:
        visible = table.hiding(path, leaf) if leaf and isinstance(leaf, str) else None
        if visible is None:
            return leaf
        id = secrets.token_hex(16)
        typed[id] = leaf
        return {TYPED: id} | visible

    return layers.replace_leaves(table.value, hide)


def overtaken(edits: Edits, now: Revision) -> list[str]:
    """The edited parts that someone has changed since, to something else."""
    if edits.base == now.number:
        return []
    then = revisions.current(edits.base).layers
    return [
        part
        for part, value in edits.parts.items()
        if layers.spelled(now.layers.get(part)) not in (layers.spelled(then.get(part)), layers.spelled(value))
    ]


def plan(edits: Edits, now: Revision) -> Plan:
    old = layers.parts_of(now.layers.browser)
    planned = Plan(edits, now, Layers(now.layers.file, {}))
    for part, value in edits.parts.items():
        planned.faults += _forbidden(Table(part, value), now.layers, edits.typed)
    if planned.faults:
        return planned
    planned.layers = new = Layers(now.layers.file, layers.document_of(old | edits.parts))
    if len(json.dumps(new.browser)) > MAX_BYTES:
        planned.faults.append(intake.Fault("", "What is set in the browser may take at most 1 MB."))
        return planned

    def may_lack(part: str) -> bool:
        if part not in edits.parts:
            return True
        return layers.path_of(part)[0] in building.DISPENSABLE and "" in vault.references(edits.parts[part], TYPED)

    try:
        planned.config = revisions.checked(new, may_lack, edits.typed)
    except intake.Invalid as error:
        planned.faults = [_in_browser_rules(fault, new.file_rules) for fault in error.faults]
        return planned
    planned.differences = differences.between(now.layers, new)
    planned.loosens = loosening.reasons(now.layers, new, revisions.build(now.layers, lambda _: True), planned.config)
    return planned


def _forbidden(table: Table, now: Layers, typed: Mapping[str, str]) -> Iterator[intake.Fault]:
    at = layers.path_of(table.part)
    if at[0] in fields.FILE_ONLY_KEYS:
        yield intake.fault(at, "can be set only in sendoff.toml")
    elif table.part in layers.NAMED_TABLES:
        yield intake.fault(at, "are changed one at a time")
    elif table.part != POLICIES and now.origin(table.part) == "file":
        yield intake.fault(at, "is defined in sendoff.toml, so it can be changed only there")
    elif table.value is None:
        return
    elif not isinstance(table.value, list if table.part == POLICIES else dict):
        yield intake.fault(at, "must be a list of rules" if table.part == POLICIES else "must be a table")
    else:
        found = [*_local(table), *_misplaced_secrets(table, now.get(table.part), typed)]
        yield from (intake.fault((*at, *path), message) for path, message in dict.fromkeys(found))


def _local(table: Table) -> Iterator[tuple[intake.Path, str]]:
    for path, leaf in layers.leaves(table.value):
        local = [name for name, field in table.fields_along(path) if fields.is_file_only(name, field)]
        if layers.is_variable(leaf):
            yield path, "reads an environment variable, which only sendoff.toml may do"
        elif local and leaf not in (None, ""):
            yield path[: path.index(local[0]) + 1], "can be set only in sendoff.toml, since it reaches into the server"


def _misplaced_secrets(table: Table, before: Any, typed: Mapping[str, str]) -> Iterator[tuple[intake.Path, str]]:
    """A stored secret stays at its own key, and only while it goes to the same place."""
    stored = [(_keys(path), leaf) for path, leaf in layers.leaves(before)]
    moved = table.moves_secrets(before)
    for path, leaf in layers.leaves(table.value):
        if not layers.is_secret_reference(leaf) or leaf == NOT_TYPED:
            continue
        if layers.IN_FILE not in leaf and str(leaf[TYPED]) in typed:
            continue
        if (_keys(path), leaf) not in stored:
            yield path, "type it: no such secret is stored for this setting"
        elif moved:
            yield path, f"type it again: a stored secret does not follow a change of {moved}"


def _keys(path: intake.Path) -> list[str]:
    return [step for step in path if isinstance(step, str)]


class RuleFault(NamedTuple):
    number: int  # from 0, counting the file's rules first
    key: str  # with its leading dot
    message: str


def rule_at_fault(fault: intake.Fault) -> RuleFault | None:
    found = re.fullmatch(r"policies\[(\d+)\](\S*): (.*)", str(fault), re.DOTALL)
    return RuleFault(int(found[1]), found[2], found[3]) if found else None


def _in_browser_rules(fault: intake.Fault, file_rules: int) -> intake.Fault:
    rule = rule_at_fault(fault)
    if rule is None:
        # A fault between parts has its path in its message.
        named = re.fullmatch(r"(\S+): (.*)", str(fault), re.DOTALL)
        return intake.Fault(named[1], named[2]) if named else fault
    if rule.number < file_rules:
        return intake.Fault("", f"Rule {rule.number + 1} of sendoff.toml would break: {rule.message}")
    return intake.Fault(f"{POLICIES}[{rule.number - file_rules}]{rule.key}", rule.message)


def with_present_secrets(part: str, past: Any, present: Any, missing: dict[str, str] | None) -> Any:
    """An earlier value of a part. It gets today's secrets where they would go to the same place.

    Any other becomes `missing`, or stays if that is None.
    """
    today = dict(layers.leaves(present))
    stays = not Table(part, past).moves_secrets(present)

    def carry_over(path: intake.Path, leaf: Any) -> Any:
        if not layers.is_secret_reference(leaf):
            return leaf
        if stays and layers.is_secret_reference(today.get(path)):
            return today[path]
        return missing or leaf

    return layers.replace_leaves(past, carry_over)


def edits_back_to(past: Revision, now: Revision) -> Edits:
    """For the browser's layer. What the file has defined since stays."""
    then, today = layers.parts_of(past.layers.browser), layers.parts_of(now.layers.browser)
    parts = {}
    for part in then | today:
        if part == POLICIES or now.layers.origin(part) != "file":
            value = with_present_secrets(part, then.get(part), today.get(part), NOT_TYPED)
            if layers.spelled(value) != layers.spelled(today.get(part)):
                parts[part] = value
    wanted = vault.references(parts, TYPED)
    lost = wanted - vault.typed(wanted).keys()  # as after a restore

    def mark_lost(path: intake.Path, leaf: Any) -> Any:
        return NOT_TYPED if layers.is_secret_reference(leaf) and leaf[TYPED] in lost else leaf

    return Edits(now.number, layers.replace_leaves(parts, mark_lost), note=f"Back to revision {past.number}.")
