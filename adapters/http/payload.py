"""An HTTP request as an agent describes it."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, urlencode

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from adapters import exact
from adapters.base import Payload
from adapters.fields import HEADER_NAME, as_text, climbs, decoded, normalise, optional, refuse
from adapters.http_client import escaped
from content import intake

MAX_TARGET = 16_000
MAX_HEADERS = 100
MAX_HEADER = 16_000
FORM = "application/x-www-form-urlencoded"

Fields = dict[str, str | list[str]]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda method: method.strip().upper() if isinstance(method, str) else method),
]

_FRAMING = {
    *("host", "content-length", "transfer-encoding", "connection", "keep-alive", "upgrade", "te", "trailer"),
    *("expect", "accept-encoding", "content-encoding", "x-request-id"),
}
# Proxies and frameworks let these replace the method, path or host that the reviewer saw.
_REROUTING = re.compile(
    r"(?:proxy|x-forwarded|x-original|x-rewrite|x-envoy)-.*|forwarded|x-host|x-http-method|.*-(?:method|host)-override"
)
_ELSEWHERE = re.compile(r"/?//|[A-Za-z][A-Za-z0-9+.-]*:|[^/?]*[.@]|/+https?:/", re.IGNORECASE)


def header_key(name: str) -> str:
    return name.lower().replace("_", "-")  # CGI and WSGI servers read both alike


def is_framing(name: str) -> bool:
    return header_key(name) in _FRAMING


def _path(text: str) -> str:
    text = text.strip(" ")
    if len(text) > MAX_TARGET:
        raise ValueError(f"is longer than {MAX_TARGET:,} characters")
    path, mark, query = text.partition("?")
    path = path.rstrip(" ")
    rooted = path if not path or path.startswith("/") else f"/{path}"
    plain = decoded(path)
    if climbs(path) or "/./" in f"/{plain}/":
        raise ValueError("must not contain a . or .. step, encoded or not")
    if _ELSEWHERE.match(plain) or _ELSEWHERE.match(decoded(rooted)):
        raise ValueError("must be a path such as /contacts, with no scheme or host; the channel sets those")
    if intake.CONTROL.search(text + plain) or "\t" in text or "\\" in path or "#" in text:
        raise ValueError("must not contain a backslash, a # or a control character")
    return rooted + mark + query


RequestPath = Annotated[str, AfterValidator(_path)]


@cache
def _pattern(glob: str) -> re.Pattern[str]:
    wildcards = {"**": ".*", "*": "[^/;]+"}
    return re.compile("".join(wildcards.get(part) or re.escape(part) for part in re.split(r"(\*\*?)", decoded(glob))))


def path_allowed(path: str, globs: list[str]) -> bool:
    """`*` stands for one step and `**` for any number. An encoded slash counts as a slash."""
    return any(_pattern(glob).fullmatch(decoded(path) or "/") for glob in globs)


def _flattened(name: str, value: Any, nested: bool = False) -> Iterator[tuple[str, str]]:
    """A plain list repeats its name. Deeper values get brackets, as Stripe, Rails and PHP read them."""
    if len(name) > 500:
        raise ValueError("has a field name longer than 500 characters")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}[{key}]", item, nested=True)
    elif isinstance(value, list):
        indexed = nested or any(isinstance(item, dict | list) for item in value)
        for n, item in enumerate(value):
            yield from _flattened(f"{name}[{n}]" if indexed else name, item, nested=True)
    elif (text := as_text(value)) is not None:
        yield name, text


def _grouped(pairs: list[tuple[str, str]]) -> Fields:
    groups: dict[str, list[str]] = {}
    for name, text in pairs:
        groups.setdefault(name, []).append(text)
    return {name: texts if len(texts) > 1 else texts[0] for name, texts in groups.items()}


def _parsed_query(text: str) -> Fields:
    try:
        pairs = parse_qsl(text, keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise ValueError("has an escape in its query that is not UTF-8") from None
    fields = _grouped(pairs)
    # A repeated name leaves in one run, which would pair up the wrong values in rows written as a[][x]=1&a[][y]=2.
    runs = [name for name, _ in groupby(name for name, _ in pairs if "[][" in name)]
    if len(runs) > len(set(runs)):
        raise ValueError("has rows that only their order tells apart; number them, as in a[0][x] and a[1][x]")
    if not intake.is_storable(fields):
        raise ValueError("has a NUL character in its query")
    return fields


def _fields(value: Any) -> Fields:
    if isinstance(value, str) and re.fullmatch(r"\??[^\s=&]+=\S*", value):
        return _parsed_query(value.removeprefix("?"))
    if not isinstance(value, dict):
        raise ValueError("must be an object of names and values")
    return _grouped([pair for name, item in value.items() for pair in _flattened(name, item)])


def _header_faults(headers: dict[str, Any]) -> Iterator[tuple[intake.Path, str]]:
    seen = set()
    for name, value in headers.items():
        key, text = header_key(name), as_text(value)
        if not HEADER_NAME.fullmatch(name):
            yield (name,), "is not a valid header name"
        elif key in _FRAMING or _REROUTING.fullmatch(key):
            yield (name,), "cannot be set by a payload; leave it out"
        elif key in seen:
            yield (name,), "appears twice; give it once"
        elif text is None or len(text) > MAX_HEADER or not (text.isascii() and text.isprintable()):
            yield (name,), f"must be one line of ASCII text, of at most {MAX_HEADER:,} characters"
        seen.add(key)


def _headers(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or len(value) > MAX_HEADERS:
        raise ValueError(f"must be an object of at most {MAX_HEADERS} names and values")
    given = {name: text for name, text in value.items() if text is not None}
    refuse(_header_faults(given))
    return {name: (as_text(text) or "").strip() for name, text in given.items()}


def _json(value: Any) -> Any:
    if not isinstance(value, dict | list):
        raise ValueError("must be an object or a list; to send other text, use body")
    return value


_OBJECT = WithJsonSchema({"type": "object"})
# Each is validated by one function, so that a fault has a plain path and one message.
Parameters = Annotated[dict[str, Any], BeforeValidator(_fields), _OBJECT]
Headers = Annotated[dict[str, Any], BeforeValidator(_headers), _OBJECT]
Json = Annotated[dict[str, Any] | list[Any] | None, PlainValidator(_json), _OBJECT]


class HttpRequest(Payload):
    """One HTTP request. Give at most one of json, form and body."""

    method: Method = Field("POST", description="The HTTP method.")
    path: RequestPath = Field("", description="Appended to the channel's base URL, such as /contacts/42. No host.")
    query: Parameters = Field(default_factory=dict, description="Query parameters. A list repeats its name.")
    headers: Headers = Field(default_factory=dict, description="Extra headers. The channel adds its own credentials.")
    json_body: Json = optional("A JSON body: an object, or a list.", alias="json")
    form: Parameters = Field(default_factory=dict, description="A URL-encoded form body. Nested names become a[b].")
    body: str = Field("", description="A body of plain text; name its Content-Type in headers.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        path, mark, text = self.path.partition("?")
        try:
            inline = _parsed_query(text) if mark else {}
        except ValueError as error:
            refuse([(("path",), str(error))])
        twice = [name for name in inline if self.query.get(name, inline[name]) != inline[name]]
        normalise(self, path=path, query=inline | self.query)
        refuse([*((("query", name), "is also in path; give it once") for name in twice), *self._conflicts()])
        return self

    def _conflicts(self) -> Iterator[tuple[intake.Path, str]]:
        given = self.bodies_given
        for name in given[1:]:
            yield (name,), f"cannot be given together with {given[0]}"
        if given and given[0] != "body":
            expected = {"json": "json", "form": FORM}[given[0]]
            for name, value in self.headers.items():
                media_type = value.partition(";")[0].strip().lower()
                if header_key(name) == "content-type" and not re.search(rf"\b{expected}\b", media_type):
                    yield ("headers", name), f"does not describe a {given[0]} body; leave it out, or use body"
        if len(self.target) > MAX_TARGET:
            yield ("query" if self.query else "path",), f"makes the URL longer than {MAX_TARGET:,} characters"

    @property
    def bodies_given(self) -> list[str]:
        bodies = {"json": self.json_body is not None, "form": self.form, "body": self.body}
        return [name for name, body in bodies.items() if body]

    @property
    def target(self) -> str:
        if not self.query:
            return escaped(self.path)
        return f"{escaped(self.path)}?{urlencode(self.query, doseq=True, quote_via=quote)}"

    @property
    def fields(self) -> Any:
        """The structured body, whichever way it is encoded."""
        return self.form if self.json_body is None else self.json_body

    def content(self) -> tuple[Mapping[str, str], bytes]:
        """The default Content-Type, as a header, and the bytes of the body."""
        if self.json_body is not None:
            return {"Content-Type": "application/json"}, exact.dumps(self.json_body)
        if self.form:
            return {"Content-Type": FORM}, urlencode(self.form, doseq=True).encode()
        if self.body:
            return {"Content-Type": "text/plain; charset=utf-8"}, self.body.encode()
        return {}, b""
