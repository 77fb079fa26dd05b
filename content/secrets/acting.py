"""What a shell, a database or a browser would act on. No mask may cover it.

An agent chooses the text around a value, its quotes included, so a value is judged by its own characters.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

Span = tuple[int, int]

# Characters that end a word and start something else. `$$` and `$1`, which passwords often hold, name nothing.
_OPERATOR = re.compile(
    r"""[;|&<>`(){}\[\]\r\n\v]|(?<!\\)["']|(?<!\$)\$(?=[A-Za-z_({\['"])|\\(?!["/\\])|/\*|%(?=[A-Z_]{4,}%)"""
)
# After a number or a name, these start a comment or a wildcard. Elsewhere they are part of many a password.
_BEFORE_COMMENT = re.compile(r"(?:[\d.]+|[a-z_./]+)(?=--|#|\*)|(?=#)")
_CODE = re.compile(
    r"[$<>]\([^)]{0,200}[)\s]|[$#]\{[^}]{0,200}\}|`[^`]{1,200}`|\{\{|\{%|<%|<\?|</?[A-Za-z]\w{0,20}[\s/>]"
    r"|[;|&<>]\s|\s[;|&<>]|&&|\|\||[\r\n]\s*+\S|%[A-Z_]{4,}%|\.\.[/\\]|://"
    r"""|["')]\s{0,9}(?:--|/\*|(?:or|and|union)\b)"""
    r"|\b(?:drop|truncate|alter|create)\s+(?:table|database|schema|user)\b"
    r"|\b(?:delete\s+from|insert\s+into|grant\s+all|select\s.{0,100}\bfrom|update\s+\S{1,64}\s+set)\b"
    r"|\s(?:--?[a-z]|[/~])",
    re.IGNORECASE,
)
# Weaker signs, which a generated password can have by chance.
_COMMAND_OR_VARIABLE = re.compile(
    r"[;|&<>](?:[a-z]{2,}+\d{0,3}(?!\w)|[./~])|\$[A-Z_]{3,}+(?![a-z])|^\$[a-z_]+$|^[a-z_.]{3,}+[(\[]"
)
_OPTION_PATH_OR_HOST = re.compile(
    r"--?[a-z][a-z-]*+(?:=|$)|(?:~|\.{1,2})?/[a-z_.*/-]*+\d{0,2}(?:/|$)|~[a-z]*+(?:/|$)|[A-Za-z]:[/\\]"
    r"|@(?:[/~]|[a-z_-]*+\.[a-z])|\$[\d@*]?$|process\.env\.|(?:\d{1,3}\.){3}\d{1,3}(?:[/:]|$)"
    r"|(?:[a-z0-9-]{1,63}\.){1,8}(?:(?:com|net|org|io|test|example)$|[a-z]{2,24}[/:])"
)
_CALLED = re.compile(r"[A-Za-z_][\w.:-]*+\s?[(\[{]")
_WORD = re.compile(r"[a-z]{4}|[A-Z]{4}")
_DIGIT_THEN_LETTER = re.compile(r"\d[A-Za-z]")
_HOST = re.compile(r"""(?::|=["']?)(?:\\{0,3}/){2}(?:[^\s/?#\\"'<>@]{0,1024}+@){0,8}+([^\s/?#\\"'<>&;|,]++)""")


def is_noise(text: str) -> bool:
    """Too jumbled to be the name of a command, a variable or a file."""
    if re.search(r"[\s/.$]", text):
        return False
    if len(_DIGIT_THEN_LETTER.findall(text)) >= 2:
        return True
    has_both_cases = text not in (text.lower(), text.upper())
    return has_both_cases and any(character.isdigit() for character in text) and not _WORD.search(text)


def is_place(text: str) -> bool:
    """An option, an argument, a file or a host: it says what a command does, or where."""
    return bool(_OPTION_PATH_OR_HOST.match(text))


def hosts(text: str) -> list[Span]:
    return [found.span(1) for found in _HOST.finditer(text)]


def inert_parts(value: str, *, stands_alone: bool = False) -> Iterator[Span]:
    """The parts of a supposed secret that a mask may cover.

    A value that `stands_alone` fills a field, so no command goes on around it, and only outright code stays in view.
    """
    if is_place(value):
        return
    is_code = _CODE.search(unquote(value))
    if stands_alone and not is_code and not _COMMAND_OR_VARIABLE.search(value):
        yield 0, len(value)
        return

    first, *others = _between_operators(value)
    head = value[: first[1]]
    is_called = _CALLED.match(value) and not is_noise(head)
    if head and not is_called and not _CODE.search(unquote(head)) and not (is_code and " " in head):
        yield first
    if not is_code:
        yield from ((start, end) for start, end in others if is_noise(value[start:end]))


def _between_operators(value: str) -> Iterator[Span]:
    start = 0
    plain = _BEFORE_COMMENT.match(value)
    if plain:
        yield plain.span()
        start = plain.end() + 1
        if value.startswith("--", plain.end()):
            start += 1
    for operator in _OPERATOR.finditer(value, start):
        yield start, operator.start()
        start = operator.end()
    yield start, len(value)
