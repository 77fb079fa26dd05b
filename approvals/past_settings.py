"""A channel's adapter as it was set up when a version was made, so that the past is not drawn from today's settings.

A version stores its destination. Its terms store the channel's other plain settings, such as a summary's template.
"""

from functools import lru_cache
from typing import Any

from adapters import exact, masking
from adapters.base import Adapter
from ledger.config import config

AnyAdapter = Adapter[Any, Any]


@lru_cache(maxsize=256)
def plain_settings(adapter: AnyAdapter) -> dict[str, Any]:
    """What to store beside the destination. Credentials are `SecretStr`, so they are never plain."""
    place, fields = adapter.destination(), type(adapter.settings).model_fields
    stored = {}
    for name, value in adapter.settings:
        usual = value == fields[name].get_default(call_default_factory=True)
        if _is_plain(name, value) and not usual and value != place.get(name):
            stored[name] = value
    return stored


def _is_plain(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        simple = all(isinstance(item, str) for item in (*value, *value.values()))
    elif isinstance(value, list):
        simple = all(isinstance(item, str) for item in value)
    else:
        simple = isinstance(value, str | int | float)
    return simple and masking.mask_value({name: value}) == {name: value}


def adapter_as_of(channel: str, place: dict[str, Any], settings: dict[str, Any] | None) -> AnyAdapter | None:
    """Only to describe a send, never to make one. None if the channel is gone, or cannot be set up as it was.

    `settings` is None where only the destination is on record: for a fallback, and for versions of release 0.1.0.
    """
    today = config().routes.get(channel)
    if today is None or today.config.adapter != place.get("adapter"):
        return None
    return _rebuilt(today.adapter, exact.canonical([place, settings]))


@lru_cache(maxsize=256)
def _rebuilt(today: AnyAdapter, record: str) -> AnyAdapter | None:
    place, settings = exact.loads(record)
    now, fields = today.destination(), type(today.settings).model_fields
    changes: dict[str, Any] = {}
    if settings is not None:
        for name in plain_settings(today):
            if not fields[name].is_required():
                changes[name] = fields[name].get_default(call_default_factory=True)
    for name, value in today.settings:
        if isinstance(value, str) and place.get(name) != now.get(name):
            changes[name] = place.get(name, "")
    changes |= {name: value for name, value in (settings or {}).items() if name in fields}
    past_settings = today.settings.model_copy(update=changes)
    past = today
    if past_settings != today.settings:
        try:
            past = type(today)(past_settings, today.site)
        except Exception:  # a plug-in may object in any way, and the page must still open
            return None
    # A part of the destination that no setting brought back would be drawn as it is today.
    if any(value == now.get(name) and value != place.get(name) for name, value in past.destination().items()):
        return None
    return past
