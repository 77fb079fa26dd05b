"""Characters that do not show, or that reorder the ones around them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable

_DIRECTIONAL = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
# Controls, and Unicode's default-ignorable code points.
_BLANK = (
    "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200d\u2028\u2029"
    "\u2060-\u2065\u206a-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_EMOJI = "\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u27ff\u2900-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff"
_JOINING = "\u0620-\u06ff\u0900-\u0dff"  # Arabic, Persian and Indic words are spelled with joiners
_ORDINARY = re.compile(
    f"(?<=[{_EMOJI}])[\ufe0e\ufe0f]?(?:\u200d(?=[{_EMOJI}]))?|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?<=[{_JOINING}])[\u200c\u200d](?=[{_JOINING}])"
)
_RUN = re.compile(f"[{_DIRECTIONAL}{_BLANK}]+")
_IS_DIRECTIONAL = re.compile(f"[{_DIRECTIONAL}]")
LISTED_IN_A_RUN = 4


def _is_ordinary(run: re.Match[str]) -> bool:
    found = _ORDINARY.match(run.string, run.start())
    return found is not None and found.end() == run.end()


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def name(character: str) -> str:
    return f"{_code(character)} {unicodedata.name(character, 'control character').lower()}"


def label(run: str) -> str:
    codes = " ".join(map(_code, run[:LISTED_IN_A_RUN]))
    if len(run) > LISTED_IN_A_RUN:
        codes += f" and {len(run) - LISTED_IN_A_RUN:,} more"
    return f"⟦{codes}⟧"


def mark(text: str, show: Callable[[str], str] = label) -> str:
    """`text` with each run of such characters replaced, by default with a label such as ⟦U+202E⟧."""
    return _RUN.sub(lambda run: run[0] if _is_ordinary(run) else show(run[0]), text)


def unseen(text: str) -> Counter[str]:
    """The characters that `mark` would replace."""
    return Counter("".join(run[0] for run in _RUN.finditer(text) if not _is_ordinary(run)))


def is_directional(character: str) -> bool:
    return bool(_IS_DIRECTIONAL.match(character))


def without_unseen(text: str) -> str:
    return _RUN.sub("", text)
