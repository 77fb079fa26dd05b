"""Keeps a substituted value data, whatever surrounds it.

A syntax takes a text's skeleton and returns one writer for each hole in it. It raises `BadValue` for a hole where no
escaping would be safe, which validation reports before anything runs.
"""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from adapters import exact
from adapters.fields import as_text
from workflows.language.references import HOLE, Absent, BadValue, as_json, described, spelled

Writer = Callable[[Any], str]
Syntax = Callable[[str], list[Writer]]


class Sample(str):
    """Stands for any value during validation."""


def scalar(value: Any) -> str:
    if isinstance(value, Absent):
        raise BadValue("comes from a source that was unavailable")
    text = as_text(value)
    if text is None:
        raise BadValue(f"must be a text or a number here, but is {described(value)}")
    return text


def _words(value: Any) -> str:
    if isinstance(value, Absent):
        return "(unavailable)"
    if value is None:
        raise BadValue("is null, which cannot stand in a text")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(f"- {item}" for item in value)
    return spelled(value)


def _in_url(value: Any) -> str:
    return quote(scalar(value), safe="")


def _url_step(value: Any) -> str:
    if not scalar(value).strip(" ."):
        raise BadValue("is empty or only dots, which would change the path")
    return _in_url(value)


def _file_step(value: Any) -> str:
    text = scalar(value)
    if re.search(r"[/\\]", text) or not text.strip(" ."):
        raise BadValue("is empty, only dots or holds a slash, so it cannot be part of a file's name")
    return text


def _holes(
    skeleton: str, regions: re.Pattern[str], inside: Callable[[str], list[Writer]], rest: Writer
) -> list[Writer]:
    writers, done = [], 0
    for found in regions.finditer(skeleton):
        if HOLE in found[0]:
            writers += [rest] * skeleton.count(HOLE, done, found.start()) + inside(found[0])
            done = found.end()
    return writers + [rest] * skeleton.count(HOLE, done)


def everywhere(writer: Writer) -> Syntax:
    return lambda skeleton: [writer] * skeleton.count(HOLE)


def url(skeleton: str) -> list[Writer]:
    path, _, query = skeleton.partition("?")
    return everywhere(_url_step)(path) + form(query)


form, field, file_name = everywhere(_in_url), everywhere(scalar), everywhere(_file_step)

_LINK = re.compile(r"""https?://[^\s<>|"')\]]*""", re.IGNORECASE)


def prose(skeleton: str) -> list[Writer]:
    return _holes(skeleton, _LINK, url, _words)


def markdown(skeleton: str) -> list[Writer]:
    """A value that is the whole body, such as a model's answer, is Markdown itself."""
    if skeleton.strip() == HOLE:
        return prose(skeleton)
    return _holes(skeleton, _LINK, url, lambda value: re.sub(r"[\\`*_\[\]<>&~|#]", r"\\\g<0>", _words(value)))


def line(skeleton: str) -> list[Writer]:
    return _holes(skeleton, _LINK, url, lambda value: " ".join(_words(value).split()))


_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


def json(skeleton: str) -> list[Writer]:
    def escaped(write: Writer) -> Writer:
        return lambda value: exact.dumps(write(value)).decode()[1:-1]

    return _holes(
        skeleton, _JSON_STRING, lambda text: list(map(escaped, prose(text))), lambda v: exact.pretty(as_json(v))
    )


_CELL = re.compile(r'"(?:[^"]|"")*+"?|[^,;\t\r\n"]+')


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    text = _words(value).replace('"', '""')
    if text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]?[\d.,]+", text):
        return f"'{text}"  # or a spreadsheet would take it for a formula
    return text


def _whole_cell(value: Any) -> str:
    text = _cell_text(value)
    return f'"{text}"' if re.search(r'[,;\t\r\n"]', text) else text


def _cell(text: str) -> list[Writer]:
    if text.startswith('"'):
        return everywhere(_cell_text)(text)
    if text != HOLE:
        raise BadValue("shares a CSV cell with other text; put the whole cell in quotes")
    return [_whole_cell]


def csv(skeleton: str) -> list[Writer]:
    return [scalar] if skeleton.strip() == HOLE else _holes(skeleton, _CELL, _cell, _words)


_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<(script|style)\b.*?(?:</\1|\Z)"""
    r"""|<[a-z/?!\0](?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>])*+""",
    re.DOTALL | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""(?<![\w:\0-])([\w:-]++)\s*+=\s*+("[^"]*+"|'[^']*+')""")
_LINKING = re.compile(r"(?:.*:)?(?:href|src|srcset|action|formaction|background|poster|cite|data|ping)")


def _whole_link(value: Any) -> str:
    if not isinstance(value, Sample) and not re.match(r"https?://|mailto:", scalar(value), re.IGNORECASE):
        raise BadValue("must be a link that starts with https://, http:// or mailto:")
    return html.escape(value)


def _attributes(tag: str) -> Iterator[Writer]:
    if re.match(r"<(?:!|script\b|style\b)", tag, re.IGNORECASE):
        return
    for name, text in _ATTRIBUTE.findall(tag):
        if HOLE not in text:
            continue
        if re.fullmatch(r"on.*|style|srcdoc", name.lower()) or re.match(r".\s*(?:javascript|data):", text, re.I):
            raise BadValue(f"stands in the attribute {name}, where it could act as code")
        if not _LINKING.fullmatch(name.lower()):
            yield from everywhere(lambda value: html.escape(_words(value)))(text)
        elif text[1] == HOLE:
            yield from [_whole_link, *url(text[2:])]
        else:
            yield from url(text)


def _tag(tag: str) -> list[Writer]:
    writers = list(_attributes(tag))
    if len(writers) != tag.count(HOLE):
        raise BadValue("stands in a tag, a comment or a script; put it between tags, or in a quoted attribute")
    return writers


def markup(skeleton: str) -> list[Writer]:
    return _holes(skeleton, _MARKUP, _tag, lambda value: re.sub(r"\r?\n", "<br>", html.escape(_words(value))))


def xml(skeleton: str) -> list[Writer]:
    return _holes(skeleton, _MARKUP, _tag, lambda value: html.escape(_words(value)))


_BY_NAME: dict[str, Syntax] = {
    **dict.fromkeys(("html", "htm"), markup),
    **dict.fromkeys(("xml", "svg", "xhtml"), xml),
    **dict.fromkeys(("json", "geojson"), json),
    **dict.fromkeys(("csv", "tsv", "tab-separated-values"), csv),
    "x-www-form-urlencoded": form,
}


def of_media_type(media_type: str) -> Syntax:
    return _BY_NAME.get(re.split("[/+]", media_type.partition(";")[0].strip().lower())[-1], prose)


def of_file(name: str) -> Syntax:
    return _BY_NAME.get(PurePosixPath(name).suffix[1:].lower(), prose)
