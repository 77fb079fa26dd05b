"""What the workflows' pages share in taking a form."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpRequest, QueryDict

from approvals.actions import Refusal
from approvals.pages.access import person_of


def number_in(values: QueryDict, name: str) -> int | None:
    text = values.get(name, "")
    if text.isdecimal() and len(text) < 10:
        return int(text)
    return None


def words_of(refusal: Refusal) -> str:
    if refusal.status == 422 and refusal.faults:
        return " ".join(f"The {fault.path} {fault.message}." for fault in refusal.faults)
    return refusal.message


def act(request: HttpRequest, action: Callable[[str], None], success: str) -> None:
    try:
        action(person_of(request).actor)
        messages.success(request, success)
    except Refusal as refusal:
        messages.error(request, words_of(refusal))
