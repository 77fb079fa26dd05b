"""Makes this home's sendoff.toml the file layer of the current configuration."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from approvals.config import ApprovalsConfig
from approvals.configuration import differences, layers, planning, revisions, vault
from approvals.configuration.building import fingerprint, variable
from approvals.configuration.differences import Difference
from approvals.configuration.fields import Table
from approvals.configuration.layers import CHECK, ENV, IN_FILE, NAMED_TABLES, POLICIES, Document, Layers
from approvals.configuration.models import Revision
from approvals.configuration.vault import Applied
from content import intake, masking
from ledger import processes
from ledger.config import adopt
from ledger.models import Control
from ledger.transitions import transact
from ledger.transitions.change import SYSTEM
from sendoff import home
from sendoff.config import config, faults_in_file, read

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FilePlan:
    current: Revision
    layers: Layers
    config: ApprovalsConfig
    differences: list[Difference]


def plan(written: Document, *, tolerant: bool = False) -> FilePlan:
    """Raises `intake.Invalid`. A part that stays as it is may lack its secrets, which the server may well have."""
    intake.raise_faults(_misshapen(written))
    now = revisions.current()
    before = layers.parts_of(now.layers.file)
    parts = {part: _hidden(Table(part, value), before.get(part)) for part, value in layers.parts_of(written).items()}
    kept = {p: value for p, value in layers.parts_of(now.layers.browser).items() if p == POLICIES or p not in parts}
    new = Layers(layers.document_of(parts), layers.document_of(kept))

    def may_lack(part: str) -> bool:
        return tolerant or layers.spelled(parts.get(part)) == layers.spelled(before.get(part))

    try:
        built = revisions.checked(new, may_lack)
    except intake.Invalid as error:
        raise intake.Invalid(_naming_the_layer(fault, new.file_rules) for fault in error.faults) from None
    return FilePlan(now, new, built, differences.between(now.layers, new))


def _misshapen(written: Document) -> Iterator[tuple[intake.Path, str]]:
    """What the browser's layer could not be joined to."""
    for key in NAMED_TABLES:
        if not isinstance(written.get(key, {}), dict):
            yield (key,), f"must be tables, each headed [{key}.NAME]"
    if not isinstance(written.get(POLICIES, []), list):
        yield (POLICIES,), "must be a list of rules, each headed [[policies]]"


def _naming_the_layer(fault: intake.Fault, file_rules: int) -> intake.Fault:
    rule = planning.rule_at_fault(fault)
    if rule is None or rule.number < file_rules:
        return fault
    return intake.Fault("", f"Rule {rule.number - file_rules + 1} in the browser would break: {rule.message}")


def _hidden(table: Table, before: Any) -> Any:
    """With a reference in the place of each secret. `before` is the part as it was applied."""
    credentials = (variable(leaf[ENV]) if layers.is_variable(leaf) else leaf for leaf in table.credentials())
    masking.remember(text for text in credentials if text and isinstance(text, str))  # one may be the user name too
    earlier = dict(layers.leaves(before))

    def hide(path: intake.Path, leaf: Any) -> Any:
        was: Any = earlier.get(path)
        if layers.is_variable(leaf):
            return _checked_variable(leaf[ENV], was) if _must_agree(table, path) else {ENV: leaf[ENV]}
        if not leaf or not isinstance(leaf, str):
            return leaf
        visible = table.hiding(path, leaf)
        was_hidden = layers.is_secret_reference(was) and was.get(IN_FILE) == fingerprint(leaf)
        if visible is None and not was_hidden:
            return leaf
        vault.remember({fingerprint(leaf): leaf})
        return was if was_hidden else {IN_FILE: fingerprint(leaf), **(visible or {})}

    return layers.replace_leaves(table.value, hide)


def _must_agree(table: Table, path: intake.Path) -> bool:
    """The variables of two processes may differ in a credential, as during a rolling restart, but in nothing else."""
    return table.is_place(path) or not table.is_credential(path)


def _checked_variable(name: str, was: Any) -> Any:
    if not variable(name) and layers.is_variable(was) and was[ENV] == name:
        return was
    return {ENV: name, CHECK: fingerprint(variable(name))}


def write(written: Document, actor: str) -> tuple[Revision, FilePlan]:
    """Returns the revision that is in force afterwards. Raises `intake.Invalid`."""

    def attempt() -> tuple[Revision, FilePlan]:
        planned = plan(written)
        if planned.current.number and not planned.differences:
            return planned.current, planned
        return transact(lambda change: revisions.write(change, planned.current, planned.layers, actor)), planned

    return revisions.until_written(attempt)


def apply(actor: str) -> tuple[Revision, FilePlan]:
    """Raises `ImproperlyConfigured` with the file's faults, and has then changed nothing."""
    folder = config().home
    with home.lock(folder), faults_in_file(folder):
        written = read(folder)
        revision, planned = write(written, actor)
        secrets = vault.secrets_for(Layers(planned.layers.file, {}), folder)
        home.write_private(folder / vault.APPLIED_FILE, Applied(_digest(written), revision.seal, secrets).encrypted())
    revisions.take_up(quietly=True)
    return revision, planned


def _digest(written: Document) -> str:
    """Comments do not count, nor do credentials in the environment."""
    values = []
    for part, value in layers.parts_of(written).items():
        table = Table(part, value)
        for path, leaf in layers.leaves(value):
            if layers.is_variable(leaf) and _must_agree(table, path):
                values.append(variable(leaf[ENV]))
    return fingerprint(json.dumps([written, values], default=str))


def is_new(written: Document) -> bool:
    """Whether the file has changed since this home last applied it to this database."""
    applied = Applied.read(config().home)
    if applied.seal and Revision.objects.filter(seal=applied.seal).exists():
        return applied.digest != _digest(written)
    # A new home's file sets nothing. It must not wipe the configuration of the database that it joins.
    return bool(written) or not Revision.objects.exists()


def start(port: int | None = None) -> None:
    """What a server does first. With a broken file it runs on the current revision, if there is one."""
    if port:
        Control.objects.update(port=port)
    try:
        if is_new(read(config().home)):
            apply(SYSTEM)
    except ImproperlyConfigured as error:
        number = Control.objects.get().revision
        if not number:
            raise
        logger.error("%s\nIt was not applied. Revision %s of the configuration stays in force.", error, number)
    revisions.take_up(quietly=True)
    revisions.log_unusable(config())


def look_ahead(*, even_if_running: bool = False) -> None:
    """Have a command use the file that the next start will apply, without applying it."""
    if not even_if_running and processes.living().exists():
        return
    with suppress(ImproperlyConfigured, intake.Invalid):
        written = read(config().home)
        if is_new(written):
            adopt(plan(written, tolerant=not config().revision).config)


def revert(number: int, actor: str) -> tuple[Revision, FilePlan]:
    """Bring back both layers of a revision. The file is not applied again until it changes. Raises `intake.Invalid`."""

    def attempt() -> tuple[Revision, FilePlan]:
        past, now = revisions.current(number).layers, revisions.current()
        file = _with_present_secrets(past.file, now.layers.file, IN_FILE)
        new = Layers(file, _with_present_secrets(past.browser, now.layers.browser, layers.TYPED))
        planned = FilePlan(now, new, revisions.checked(new, lambda _: True), differences.between(now.layers, new))
        if not planned.differences:
            return now, planned
        note = f"Back to revision {number}."
        return transact(lambda change: revisions.write(change, now, new, actor, note=note)), planned

    return revisions.until_written(attempt)


def _with_present_secrets(past: Document, present: Document, kind: str) -> Document:
    """A secret of the file that cannot be today's is the one of its time, which a home may still have."""
    today = layers.parts_of(present)
    missing = planning.NOT_TYPED if kind == layers.TYPED else None
    parts = layers.parts_of(past).items()
    return layers.document_of({p: planning.with_present_secrets(p, value, today.get(p), missing) for p, value in parts})
