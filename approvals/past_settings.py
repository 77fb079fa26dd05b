"""A channel's adapter as it was set up when a version was made, so that the past is not drawn from today's settings.

A version stores its destination. Its terms store the channel's other plain settings, such as a summary's template.
"""

import json
from functools import lru_cache
from typing import Any

from adapters.base import Adapter
from content import masking
from ledger.config import config, masked_destination

AnyAdapter = Adapter[Any, Any]


@lru_cache(maxsize=256)
def plain_settings(adapter: AnyAdapter) -> dict[str, Any]:
    """What to store beside the destination. Credentials are `SecretStr`, so they are never plain."""
    place, stored = adapter.destination(), {}
    for name in type(adapter.settings).model_fields:
        value = getattr(adapter.settings, name)
        if _is_plain(name, value) and value not in (place.get(name), _default(adapter, name)):
            stored[name] = value
    return stored


def _default(adapter: AnyAdapter, name: str) -> Any:
    field = type(adapter.settings).model_fields[name]
    return field.get_default(call_default_factory=True, validated_data=dict(adapter.settings))


def _is_plain(name: str, value: Any) -> bool:
    """It comes back from JSON as it was, and holds nothing that looks like a secret."""
    items = [value]
    if type(value) is dict:
        items = [*value, *value.values()]
    elif type(value) is list:
        items = value
    if not all(type(item) in (str, int, float, bool) for item in items):
        return False
    return masking.mask_destination({name: value}) == {name: value}


def adapter_as_of(channel: str, place: dict[str, Any], settings: dict[str, Any] | None) -> AnyAdapter | None:
    """Only to describe a send, never to make one. None if the channel is gone, or cannot be set up as it was.

    `settings` is None where only the destination is on record: for a fallback, and for versions of release 0.1.0.
    """
    today = config().routes.get(channel)
    if today is None or today.config.adapter != place.get("adapter") or channel in config().unusable_channels:
        return None
    return _rebuilt(today.adapter, json.dumps([place, settings]))


@lru_cache(maxsize=256)
def _rebuilt(today: AnyAdapter, record: str) -> AnyAdapter | None:
    place, settings = json.loads(record)
    unchanged = [name for name, value in masked_destination(today).items() if value == place.get(name)]
    place |= {name: today.destination()[name] for name in unchanged}  # with the credentials that were not stored
    past_settings = today.settings.model_copy(update=_differences(today, place, settings))
    past = today
    try:
        if past_settings != today.settings:
            past = type(today)(past_settings, today.site)
        now, rebuilt = today.destination(), past.destination()
    except Exception:  # a plug-in may object in any way, and the page must still open
        return None
    # A part of the destination that no setting brought back would be drawn as it is today.
    if any(value == now.get(name) and value != place.get(name) for name, value in rebuilt.items()):
        return None
    return past


def _differences(today: AnyAdapter, place: dict[str, Any], settings: dict[str, Any] | None) -> dict[str, Any]:
    """The values that today's settings had then, as far as the record tells."""
    now, found = today.destination(), {}
    for name, field in type(today.settings).model_fields.items():
        if settings and name in settings:
            found[name] = settings[name]
        elif isinstance(getattr(today.settings, name), str) and place.get(name) != now.get(name):
            found[name] = place.get(name, "")
        elif settings is not None and name in plain_settings(today) and name not in place and not field.is_required():
            found[name] = _default(today, name)  # it was set later
    return found
