"""Passwords as commands take them: after an option, with no `=` or `:` to tell."""

import re
from collections.abc import Iterator

from content.secrets.acting import Span
from content.secrets.secret_shapes import named_secret

_ARGUMENTS = r"[^\n;&|]{0,300}? "
_VALUE = r"""["']?(?!-)([^\s"'`<>\\;&|]{4,1024})"""
_OPTIONS = (
    rf"mysql(?:dump|admin)?{_ARGUMENTS}-p",
    rf"curl{_ARGUMENTS}(?:-u ?|--user[ =])[\"']?[^\s:]{{0,256}}:",
    rf"(?:login|twine upload){_ARGUMENTS}-p +",
    r"sshpass -p *",
    rf"redis-cli{_ARGUMENTS}-a +",
)
_AFTER_PROGRAM = re.compile(rf"\b(?:{'|'.join(_OPTIONS)}){_VALUE}")
_AFTER_NAME = re.compile(
    rf" --(?:(?:db|admin|api|access|auth)-)?(?:password|passphrase|token|api-key|client-secret) +{_VALUE}"
)
_ONLY_PROMPTS = re.compile(r"\b(?:psql|pg_\w+|mysql\w*) [^\n;&|]*\Z")  # their --password takes no value


def find(text: str) -> Iterator[Span]:
    if " -" not in text:
        return
    for found in _AFTER_PROGRAM.finditer(text):
        yield from _value_of(found)
    for found in _AFTER_NAME.finditer(text):
        is_word = found[1].rstrip(".,:)").isalpha()  # "the --password option"
        if not is_word and not _ONLY_PROMPTS.search(text, max(found.start() - 300, 0), found.start() + 1):
            yield from _value_of(found)


def _value_of(found: re.Match[str]) -> Iterator[Span]:
    start = found.start(1)
    return ((start + first, start + last) for first, last in named_secret("password", found[1]))
