"""The start of an output, masked, so that a page of many nodes need not read their whole outputs."""

from typing import Any

from content import masking
from workflows.language.references import spelled

LENGTH = 1200
_MARGIN = 8192  # what is masked beyond the cut, which could otherwise leave half a secret


def excerpt(value: Any) -> str:
    room = LENGTH

    def start_of(item: Any) -> Any:
        nonlocal room
        room -= len(item) if isinstance(item, str) else 4
        if isinstance(item, dict):
            # Masking needs a value's label, wherever in the object that stands.
            return {key: start_of(each) for key, each in item.items() if room > 0 or key in ("name", "key")}
        if isinstance(item, list):
            return [start_of(each) for each in item[:LENGTH] if room > 0]
        return item[: LENGTH + _MARGIN] if isinstance(item, str) else item

    text = spelled(masking.mask_value(start_of(value)))
    return text[:LENGTH] + "…" * (len(text) > LENGTH or room <= 0)
