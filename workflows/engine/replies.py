"""Whether a source's successful reply holds data. A sign-in or maintenance page often comes with status 200."""

import re
from contextlib import suppress
from dataclasses import replace

from adapters.outcome import Outcome, Verdict
from content import intake

_PAGE = re.compile(r"<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_FRAGMENT = re.compile(r"<(?:h[1-6]|p|div|span|a|b|br|center|title|meta|script|form|pre)[\s/>]", re.IGNORECASE)


def checked(outcome: Outcome, path: str, expected: str) -> Outcome:
    """`expected` is "json", "text", or "" for data of either kind."""
    if outcome.verdict is not Verdict.DONE or expected == "text":
        return outcome
    if outcome.value is None:
        return _unusable(outcome, "The reply is null.")
    if not isinstance(outcome.value, str):
        return outcome
    text = outcome.value.strip().removeprefix("\ufeff")
    if not text and (expected or not outcome.reply.startswith("HTTP 204")):
        return _unusable(outcome, "The reply is empty.")
    if expected == "json":
        with suppress(intake.Invalid):
            value = intake.read_json(text)  # JSON under another Content-Type
            if isinstance(value, dict | list) and not any(intake.unfit(value)):
                return replace(outcome, value=value)
        if _is_html(text):
            return _unusable(outcome, "The reply is an HTML page, where JSON is expected.")
        return _unusable(outcome, "The reply is text, where JSON is expected.")
    if _is_html(text) and not path.partition("?")[0].lower().endswith((".html", ".htm")):
        return _unusable(
            outcome, 'The reply is an HTML page, not data. To read a page, give the node "expect": "text".'
        )
    return outcome


def _is_html(text: str) -> bool:
    if not text.startswith("<"):
        return False
    start = text[:2000].partition("<![CDATA[")[0]  # a feed may quote a page
    return bool(_PAGE.search(start) or (_FRAGMENT.match(text) and text.endswith(">")))


def _unusable(outcome: Outcome, why: str) -> Outcome:
    return replace(outcome, verdict=Verdict.INVALID, detail=f"{outcome.detail} {why}", value=None)
