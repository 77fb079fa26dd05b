"""Reads the body of an HTTP reply, and tells a 2xx that reports failure from one that merely holds such words.

Only the reply's own top-level fields count. What is nested, what repeats the request, and the status of a record
that the reply describes are data.
"""

import html
import json
import re
from contextlib import suppress
from itertools import zip_longest
from typing import Any
from urllib.parse import parse_qsl

import nh3

from adapters import exact
from adapters.fields import as_text

_MESSAGE_KEYS = ("message", "detail", "error_description", "error", "errors", "description", "title")
_MEMBER = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*')
_decoder = json.JSONDecoder(parse_float=exact.Number, strict=False)
# Names of fields, as `by_name` spells them.
_FLAGS = {"ok", "success", "succeeded", "successful", "issuccess", "issuccessful"}
_ERROR_CODES = {"errorcode", "errcode", "errno"}
_ERRORS = _ERROR_CODES | {
    *("error", "errors", "err", "errormessage", "errormessages", "errormsg", "errmsg", "errordescription"),
    *("errorresponse", "iserror", "haserror", "haserrors", "fault", "exception"),
}
_HTTP_STATUSES = {"status", "statuscode", "code"}
_STATUSES = _HTTP_STATUSES | {"stat", "state", "result", "outcome", "type", "object", "ack"}
_TELLING = _FLAGS | _ERRORS | _STATUSES
_MESSAGES = {"message", "messages", "msg", "reason", "detail", "details"}
_TRACES = {"requestid", "reqid", "traceid", "correlationid", "errorid", "logid"}
_ENVELOPE = {
    *(*_TELLING, *_MESSAGES, *_TRACES),
    *("data", "extensions", "jsonrpc", "meta", "timestamp", "time", "path", "version"),
}
_IDENTITY = re.compile(r"(?i:_?id|uuid|guid|sid|key|number|.+[_-](?:id|number))|.+[a-z](?:Id|ID|Number)")

_NO = {"false", "0", "no"}
_YES = {"true", "1", "yes"}
_NO_ERROR = re.compile(r"|0+|20\d|false|null|none|nil|ok|success|no[ _]?errors?")
_FAILED = re.compile(
    r"errors?|err|fail|failed|failure|fatal|ko|nok|not[ _]ok|false"
    r"|(?:\w{1,30}_)?(?:denied|rejected|refused|declined|error|failed)|unauthori[sz]ed|forbidden|invalid(?:_request)?"
)
_FAILED_TEXT = re.compile(r"(?:error|err|fail|failed|failure)(?:[.!]?$| ?[:=|]| \d)", re.IGNORECASE)
# The root element <Error>, an XML-RPC fault, or a SOAP fault.
_FAILED_XML = re.compile(
    r"(?:<\?xml[^>]*>\s*)?<(?:error|errorresponse|methodResponse>\s*<fault|(?:\w+:)?Envelope\b.*?Body>\s*<(?:\w+:)?Fault)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def decode(text: str) -> Any:
    """The JSON that a text holds, or else the text. Of an object that is cut off or damaged, its first fields."""
    text = text.removeprefix("\ufeff").strip()
    with suppress(ValueError, ArithmeticError, RecursionError):
        return _decoder.decode(text)
    fields, position = {}, 0
    with suppress(ValueError, ArithmeticError, RecursionError):
        while member := _MEMBER.match(text, position):
            fields[_decoder.decode(member[1])], position = _decoder.raw_decode(text, member.end())
    return fields or text


def by_name(fields: dict[str, Any]) -> dict[str, Any]:
    """The same fields, with error_code, errorCode and Error-Code all spelled errorcode."""
    return {name.lower().replace("_", "").replace("-", ""): value for name, value in fields.items()}


def message_in(error: Any) -> str:
    """The message of a JSON error, where most APIs put it."""
    if isinstance(error, list) and error:
        return message_in(error[0])
    if isinstance(error, dict):
        return next(filter(None, (message_in(error.get(key)) for key in _MESSAGE_KEYS)), "")
    return error if isinstance(error, str) else ""


def words_of_page(page: str) -> str:
    """Proxies and firewalls explain themselves in HTML."""
    spaced = page.replace("<", " <")  # or neighbouring paragraphs would run together
    words = html.unescape(nh3.clean(spaced, tags=set(), clean_content_tags={"title", "script", "style"}))
    return " ".join(words.split())


def reports_failure(text: str, request: bytes = b"", *, created: bool = False) -> bool:
    """`request` is the body that was sent, and `created` says that the status was 201."""
    body = decode(text)
    if not _fails(body, None, created) and not _mutation_fails(body):
        return False
    sent = decode(request.decode(errors="replace"))
    if sent == body:
        return False
    if isinstance(sent, str):
        sent = dict(parse_qsl(sent))
    is_graphql = isinstance(sent, dict) and "query" in sent
    return _fails(body, sent, created) or (is_graphql and _mutation_fails(body))


def is_error_instead_of_data(body: Any) -> bool:
    """For a read, whose data may well be about failures: only a reply that is nothing but an error counts."""
    if not isinstance(body, dict) or not _object_fails(body, {}, created=False):
        return False
    fields = by_name(body)
    says_why = any(isinstance(fields.get(name), str | list | dict) and fields[name] for name in _ERRORS | _MESSAGES)
    if _flags(fields) & _NO or "jsonrpc" in fields:
        return says_why or not _content(body)
    return says_why and not _content(body)


def _fails(body: Any, sent: Any, created: bool) -> bool:
    if isinstance(body, dict):
        return _object_fails(body, sent, created)
    if isinstance(body, list):  # the answers to a batch
        pairs = zip_longest(body, sent if isinstance(sent, list) else [])
        return any(isinstance(item, dict) and _object_fails(item, request, created) for item, request in pairs)
    if isinstance(body, str):
        return bool(_FAILED_TEXT.match(body) or _FAILED_XML.match(body[:4000]))
    return body is False


def _object_fails(body: dict[str, Any], sent: Any, created: bool) -> bool:
    names = by_name(body).keys()
    if names.isdisjoint(_TELLING):
        return False
    fields = by_name(_without_echo(body, sent))
    if "jsonrpc" in names:
        return _is_error(fields.get("error"))
    flags = _flags(fields)
    if flags & _NO:
        return True
    if flags & _YES or any(_word(fields.get(name)) == "0" for name in _ERROR_CODES):
        return False
    if any(_is_error(fields.get(name)) for name in _ERRORS):
        return True
    if not _has_failed_status(fields):
        return False
    # A failed status is the call's, unless the reply is a record that has a status of its own.
    content = _content(body)
    identities = _identities(body)
    if any(fields.get(name) for name in _MESSAGES):
        content -= identities  # an id and a message alone are how many APIs word an error
    return not (content and (identities or created))


def _has_failed_status(fields: dict[str, Any]) -> bool:
    if any(re.fullmatch(r"[45]\d\d", _word(fields.get(name))) for name in _HTTP_STATUSES):
        return True
    return any(_FAILED.fullmatch(_word(fields.get(name))) for name in _STATUSES)


def _mutation_fails(body: Any) -> bool:
    """GraphQL schemas report a refused mutation in its own result, under `data`."""
    if not isinstance(body, dict) or not isinstance(body.get("data"), dict):
        return False
    for answer in body["data"].values():
        if isinstance(answer, dict) and not _identities(answer):
            fields = by_name(answer)
            if _flags(fields) & _NO or _is_error(fields.get("usererrors")) or _is_error(fields.get("errors")):
                return True
    return False


def _without_echo(body: dict[str, Any], sent: Any) -> dict[str, Any]:
    """Fields that repeat the request are dropped, if the reply is a record of it or a plain copy."""
    if not isinstance(sent, dict):
        return body
    own = {name: value for name, value in body.items() if name not in sent or not _same(value, sent[name])}
    is_copy = len(body) - len(own) == len(sent) and not _MESSAGES & by_name(own).keys()
    if is_copy or _identities(own):
        return own
    return body


def _same(returned: Any, sent: Any) -> bool:
    return bool(returned == sent or (isinstance(sent, str) and as_text(returned) == sent))  # a form carries only text


def _word(value: Any) -> str:
    return (as_text(value) or "").strip().lower()


def _flags(fields: dict[str, Any]) -> set[str]:
    return {_word(fields.get(name)) for name in _FLAGS}


def _is_error(value: Any, depth: int = 0) -> bool:
    """Many APIs always send their error field, and leave it empty or say "ok" in it."""
    if not isinstance(value, dict | list):
        return not _NO_ERROR.fullmatch(_word(value))
    if depth > 3:
        return bool(value)
    if isinstance(value, dict):
        if _word(value.get("code")) in ("ok", "success"):
            return False
        value = list(value.values())
    return any(_is_error(item, depth + 1) for item in value)


def _content(body: dict[str, Any]) -> set[str]:
    """The names of the filled fields that are no usual part of an error."""
    return {name for name, value in body.items() if value and not by_name({name: value}).keys() & _ENVELOPE}


def _identities(body: dict[str, Any]) -> set[str]:
    return {name for name in _content(body) if _IDENTITY.fullmatch(name[:100])}
