"""A unified diff in bounded time."""

import difflib
import re
from typing import Any

MAX_ALIGNED_LINES = 2000  # aligning lines takes quadratic time; past this, a change shows as one block
CONTEXT = 3


def unified_diff(was: str, now: str) -> str:
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (was, now))
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    skip, keep = max(0, head - CONTEXT), -max(0, tail - CONTEXT) or None
    before, after = before[skip:keep], after[skip:keep]
    if before == after:
        return ""
    lines = []
    for hunk in _hunks(before, after):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(
            f"@@ -{_span(skip + old_start, old_end - old_start)} +{_span(skip + new_start, new_end - new_start)} @@\n"
        )
        for change, i, j, k, m in hunk:
            signed = [(" ", before[i:j])] if change == "equal" else [("-", before[i:j]), ("+", after[k:m])]
            lines += [sign + line for sign, part in signed for line in part]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _shared_start(before: list[str], after: list[str]) -> int:
    differing = (n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(differing, min(len(before), len(after)))


def _hunks(before: list[str], after: list[str]) -> Any:
    if len(before) * len(after) > MAX_ALIGNED_LINES**2:
        return [[("replace", 0, len(before), 0, len(after))]]
    return difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT)


def _span(start: int, length: int) -> str:
    return f"{start + 1 if length else start},{length}"
