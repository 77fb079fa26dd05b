"""Writes the next revision, and has this process take up the current one."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from django.conf import settings

from approvals.config import ApprovalsConfig
from approvals.configuration import building, differences, vault
from approvals.configuration.layers import CONFIG_FILE, Layers
from approvals.configuration.models import Revision
from content import intake, masking
from ledger.calls import health
from ledger.config import adopt, config
from ledger.models import Control
from ledger.transitions import Change

logger = logging.getLogger(__name__)

T = TypeVar("T")

_taking_up = threading.Lock()


class Overtaken(Exception):
    """Another revision was written since the one that a change was worked out from."""


def current(number: int | None = None) -> Revision:
    """The one in force, or that was at `number`. Before the first it is an empty one, with the number 0."""
    if number is None:
        number = Control.objects.get().revision
    found = Revision.objects.filter(number=number).first()
    if found and found.seal == found.expected_seal:
        return found
    if number > 0:
        logger.error("Revision %s of the configuration was altered or removed, so the one before it counts", number)
    for earlier in Revision.objects.filter(number__lt=number).order_by("-number").iterator(10):
        if earlier.seal == earlier.expected_seal:
            return Revision(number, earlier.content)
    return Revision(number)


def build(
    stored: Layers, may_lack: Callable[[str], bool], secrets: Mapping[str, str] = {}, control: Control | None = None
) -> ApprovalsConfig:
    """A configuration that is not in use yet. `secrets` are those that have not been stored. Raises `Invalid`."""
    control = control or Control.objects.get()
    home = config().home
    sources = building.Sources(home, vault.secrets_for(stored, home) | dict(secrets), control.port)
    built: ApprovalsConfig = building.build(type(settings.SENDOFF), stored, sources, may_lack)
    built._revision = control.revision
    built._built_from = _inputs(control, built)
    return built


def checked(stored: Layers, may_lack: Callable[[str], bool], secrets: Mapping[str, str] = {}) -> ApprovalsConfig:
    """Like `build`, and it sets up the adapters too, so that no revision is written that they would refuse."""
    built = build(stored, may_lack, secrets)
    try:
        built.routes  # noqa: B018
    except Exception as error:  # a plug-in may object in any way
        raise intake.Invalid([intake.Fault("channels", masking.mask(f"an adapter refuses them: {error}"))]) from None
    return built


def _inputs(control: Control, built: ApprovalsConfig) -> tuple[Any, ...]:
    """While these stay the same, building it again would give the same. A missing secret may arrive in a file."""
    changed_at = []
    for name in (CONFIG_FILE, vault.APPLIED_FILE) if built.unusable else ():
        with suppress(OSError):
            changed_at.append((built.home / name).stat().st_mtime_ns)
    return control.revision, control.port, *changed_at


def take_up(*, quietly: bool = False) -> None:
    """Use the current revision from now on. Costs one query if that is in use already."""
    with _taking_up:
        [control] = Control.objects.load(id=[1])
        built = settings.SENDOFF
        if built._built_from != _inputs(control, built):
            built = build(current(control.revision).layers, lambda _: True, control=control)
            if not quietly and built.unusable != settings.SENDOFF.unusable:
                log_unusable(built)
        adopt(built)


def log_unusable(built: ApprovalsConfig) -> None:
    for part, why in built.unusable.items():
        logger.error("This process cannot use %s, because of %s", part, why)


def until_written(attempt: Callable[[], T]) -> T:
    """Work a change out afresh whenever another got in first."""
    while True:
        with suppress(Overtaken):
            return attempt()


def write(change: Change, base: Revision, new: Layers, actor: str, **fields: str) -> Revision:
    """Make `new` the current configuration. `fields` may give `note` and `approved_by`. Raises `Overtaken`."""
    rotated = differences.rotated(base.layers, new)
    channels = {part: part.removeprefix("channels.") for part in new.merged() if part.startswith("channels.")}
    upstreams = change.upstreams(channels.values())
    for part in channels.keys() & rotated:  # what it has learnt is about the old secret
        health.close(change, upstreams[channels[part]], actor)
    control = change.lock_control()
    if control.revision != base.number:
        raise Overtaken
    control.revision += 1
    changes = [str(difference) for difference in differences.between(base.layers, new)]
    revision = Revision(control.revision, new.text(), actor, changes=changes, rotated=rotated, **fields)
    revision.seal = revision.expected_seal
    revision.save(force_insert=True)
    vault.forget_unused(new)
    given = {name: value for name, value in fields.items() if value}
    change.note_system("config.changed", actor, revision=revision.number, changes=changes, seal=revision.seal, **given)
    change.moved = True
    return revision
