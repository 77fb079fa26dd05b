"""Makes an approved request to one API."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from adapters import exact
from adapters.amounts import Amounts
from adapters.base import Adapter, Dedupe, FormLayout, Lookup, Parcel, Seconds, Section, Site
from adapters.fields import Credential, FilledLine, HeaderName, matching, present, refuse
from adapters.http.payload import HttpRequest, Method, RequestPath, header_key, is_framing, path_allowed
from adapters.http.reply_patterns import NoEffect, Pattern, matches
from adapters.http_client import MAX_READ, BaseUrl, NoReply, Reply
from adapters.json_schema import FieldSchema, usable_schema
from adapters.labels import Layout
from adapters.network import signing
from adapters.network.replies import is_error_instead_of_data, reports_failure
from adapters.oauth import OAuthSettings
from adapters.outcome import Finding, Outcome, Presence, Verdict
from adapters.preview import Body, Preview
from adapters.summary import summarise, usable_template
from content import intake
from content.masking import excerpt, mask, mask_url

Faults = Iterator[tuple[intake.Path, str]]

_QUOTA = re.compile(r"\b(?:daily|monthly)\b.{0,30}\b(?:limit|quota)|\bper (?:day|month)\b", re.IGNORECASE)
_RATE_LIMIT = re.compile(r"\brate.?limit", re.IGNORECASE)

LookupPath = Annotated[RequestPath, matching(r".*\{id\}.*", "must contain {id}, which stands for the request id")]
JsonSchema = Annotated[dict[str, Any], BeforeValidator(intake.embedded), AfterValidator(usable_schema)]
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Idempotency(Section):
    header: HeaderName = Field("Idempotency-Key", description="The header that carries the key.")
    retention: Seconds = Field(description="How long the remote remembers a key.")
    quoted: bool = Field(False, description="The IETF draft wants the key in quotes; Stripe and most others do not.")


class HttpLookup(Lookup):
    path: LookupPath = Field(description="Such as /requests/{id}.")
    success: Pattern | None = Field(None, description="The reply that means found. By default, the channel's success.")


class HttpSettings(Amounts, OAuthSettings):
    base_url: BaseUrl = Field(description="Such as https://crm.example.com/v1. Agents add only a path.")
    headers: dict[HeaderName, Credential] = Field({}, description="Sent with each request, and kept secret.")
    not_applied: list[Annotated[int, Field(ge=400, le=599)]] = Field(
        [429], description="Statuses that promise no effect, and so are retried."
    )
    success: Pattern | None = Field(
        None,
        description='Fields of a successful reply, such as {"ok": true}. By default, any 2xx that reports no failure.',
    )
    no_effect: Annotated[list[NoEffect], OneOrMany] = Field([], description="Failures that promise no effect.")
    idempotency: Idempotency | None = Field(None, description="Only if the remote drops a repeat of a key.")
    lookup: HttpLookup | None = Field(None, description="How to ask the remote whether a request arrived.")
    signing_secret: Annotated[list[signing.SigningSecret], OneOrMany] = Field(
        [], description="A whsec_… secret adds Standard Webhooks headers."
    )
    methods: Annotated[list[Method], Field(min_length=1)] | None = Field(
        None, description="The only ones allowed. By default, all."
    )
    paths: Annotated[list[Annotated[str, Field(pattern="^/")]], Field(min_length=1)] | None = Field(
        None, description="The only ones allowed, such as /contacts/*. By default, all."
    )
    body_format: Literal["json", "form"] | None = Field(None, description="The only one allowed.")
    body_schema: JsonSchema | None = Field(None, alias="schema", description="A JSON Schema that the body must fit.")
    query_schema: JsonSchema | None = Field(None, description="A JSON Schema that the query must fit.")
    summary: Annotated[FilledLine, AfterValidator(usable_template)] | None = Field(
        None, description="A line for the reviewer, filled from the body: Refund {amount:cents}."
    )

    @property
    def made_per_send(self) -> set[str]:
        names = set(signing.HEADERS) if self.signing_secret else set()
        if self.idempotency:
            names.add(header_key(self.idempotency.header))
        return names

    @model_validator(mode="after")
    def _no_clash(self) -> Self:
        self.refuse_authorization_in(self.headers)
        clashing = [n for n in self.headers if is_framing(n) or header_key(n) in self.made_per_send]
        refuse((("headers", name), "is set by Sendoff on each request") for name in clashing)
        if any(is_framing(name) for name in self.made_per_send - {"x-request-id"}):
            refuse([(("idempotency", "header"), "cannot carry a key")])
        return self


class HttpAdapter(Adapter[HttpSettings, HttpRequest]):
    settings_model = HttpSettings
    payload_model = HttpRequest
    form_layout = FormLayout(first=("method", "path"), labels={"json": "JSON"})

    def __init__(self, settings: HttpSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._tokens = settings.tokens(site)
        self._remote = settings.remote(settings.base_url, site, self._tokens)
        self._headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        self._by_key = {header_key(name): value for name, value in self._headers.items()}
        self._reserved = {*self._by_key, *settings.made_per_send}
        if settings.oauth:
            self._reserved.add("authorization")
        self._body_schema = FieldSchema(settings.body_schema or {})
        self._query_schema = FieldSchema(settings.query_schema or {})

    def destination(self) -> dict[str, str]:
        settings = self.settings
        return present(base_url=settings.base_url, account=settings.account, subject=settings.subject)

    def headline(self, payload: HttpRequest) -> str:
        summary = self._summary(payload, self.settings.currency_in(payload.fields))
        return summary or f"{payload.method} {payload.path or self._remote.host}"

    def preview(self, payload: HttpRequest, precondition: Mapping[str, Any]) -> Preview:
        currency = self.settings.currency_in(payload.fields, precondition.get("currency", ""))
        summary = self._summary(payload, currency)
        facts = present(Summary=summary, Method=payload.method, URL=self._url(payload.path))
        schema, money = self.settings.body_schema or {}, partial(self.settings.money, currency=currency)
        bodies = []
        if payload.query:
            layout = Layout("query", self.settings.query_schema or {}, encoding="query")
            bodies.append(Body("Query", exact.pretty(payload.query), "json", layout=layout))
        if payload.headers:
            layout = Layout("headers", encoding="headers")
            bodies.append(Body("Headers", exact.pretty(payload.headers), "json", is_metadata=True, layout=layout))
        if payload.form:
            bodies.append(
                Body("Form", exact.pretty(payload.form), "json", layout=Layout("form", schema, money, "form"))
            )
        if payload.json_body is not None:
            bodies.append(Body("JSON", exact.pretty(payload.json_body), "json", layout=Layout("json", schema, money)))
        if payload.body:
            bodies.append(Body("Body", payload.body))
        consequence = summary or f"Send {payload.method} to {self._remote.host}"
        return Preview("request", consequence, facts=list(facts.items()), bodies=bodies)

    def objections(self, payload: HttpRequest) -> Faults:
        methods = self.settings.methods
        if methods and payload.method not in methods:
            yield ("method",), f"is not allowed on this channel; use {' or '.join(methods)}"
        for name, part in (("query", payload.query), ("form", payload.form), ("json", payload.json_body)):
            if methods and isinstance(part, dict) and "_method" in part:
                yield (name, "_method"), "would override the method, which this channel limits"
        for name, value in payload.headers.items():
            key = header_key(name)
            repeats = key in ("content-type", "accept") and self._by_key.get(key) == value
            if key in self._reserved and not repeats:
                yield ("headers", name), "is set by the channel; leave it out"
        yield from self._path_faults(payload)
        yield from self._field_faults(payload)

    def schema(self) -> dict[str, Any]:
        schema, settings = super().schema(), self.settings
        fields = schema["properties"]
        if settings.methods:
            fields["method"] = {"type": "string", "enum": settings.methods}
            schema["required"] = [] if "POST" in settings.methods else ["method"]
        if settings.paths:
            fields["path"]["description"] = f"One of: {', '.join(settings.paths)}. * is one step, ** any number."
        for name in ("json", "form", "body"):
            if name not in self._body_fields():
                del fields[name]
            elif settings.body_schema:
                if "$ref" in str(settings.body_schema):
                    fields[name]["$id"] = f"urn:sendoff:{name}"
                fields[name] |= settings.body_schema
        if settings.query_schema:
            fields["query"] |= settings.query_schema
        elif settings.body_schema:
            del fields["query"]
        return schema

    def send(self, parcel: Parcel[HttpRequest]) -> Outcome:
        payload, settings = parcel.payload, self.settings
        content_type, body = payload.content()
        headers = {**content_type, **payload.headers, **self._headers, "X-Request-Id": parcel.request_id}
        key = settings.idempotency
        if key:
            headers[key.header] = f'"{parcel.request_id}"' if key.quoted else parcel.request_id
        if settings.signing_secret:
            secrets = [secret.get_secret_value() for secret in settings.signing_secret]
            headers |= signing.signature_headers(secrets, parcel.request_id, body)
        return self._remote.write(
            payload.method,
            payload.target,
            headers,
            body,
            parcel.deadline,
            settings.not_applied,
            refusal=self._refusal,
            succeeded=lambda reply: self._succeeded(reply, settings.success, body),
        )

    def accept_read(self, path: Any, query: Any = None, at: intake.Path = ()) -> HttpRequest:
        """A read as this channel's path rules allow it. Raises `intake.Invalid`."""
        request = intake.parse(HttpRequest, {"method": "GET", "path": path, "query": query}, at)
        faults = list(self._path_faults(request))
        if "_method" in request.query:
            faults.append((("query", "_method"), "would turn a read into a write"))
        intake.raise_faults(faults, at)
        return request

    def read(self, path: str, query: Mapping[str, Any] | None, deadline: float) -> Outcome:
        """A GET under the base URL. `value` is the decoded JSON, or the text, of a reply of at most 5 MB."""
        try:
            request = self.accept_read(path, dict(query or {}))
        except intake.Invalid as error:
            return Outcome(Verdict.INVALID, str(error), "checking the request")
        return self.get(request, deadline)

    def get(self, request: HttpRequest, deadline: float) -> Outcome:
        """Like `read`, for a path that the admin wrote. `paths` limits only what agents and workflows ask for."""
        outcome = self._remote.read(request.target, self._headers, deadline)
        if outcome.verdict is Verdict.DONE and is_error_instead_of_data(outcome.value):
            text = exact.dumps(outcome.value).decode()
            detail = f"{self._remote.host} answered with an error in place of the data: {excerpt(text, 300)}"
            verdict = self._stated_failure(text) or Verdict.UNREACHABLE
            return replace(outcome, verdict=verdict, detail=detail, value=None)
        return outcome

    def dedupe(self) -> Dedupe | None:
        key = self.settings.idempotency
        if not key:
            return None
        scope = [self.settings.base_url, key.header.lower(), key.quoted, self._headers]
        if self._tokens:
            scope.append(self._tokens.identity())
        return Dedupe(key.retention, exact.canonical(scope))

    def look_up(self, parcel: Parcel[HttpRequest]) -> Finding:
        request = HttpRequest(path=self._lookup_path(parcel.request_id))
        try:
            reply = self._remote.exchange("GET", request.target, self._headers, b"", parcel.deadline, MAX_READ)
        except NoReply as failure:
            return Finding(Presence.UNSURE, failure.outcome.detail, failure.outcome.reply)
        presence, answer = self._presence(reply, parcel, searched=quote(parcel.request_id) not in request.path)
        detail = f"The look-up was answered {answer}."
        said = reply.outcome(Verdict.DONE if presence is Presence.FOUND else Verdict.UNKNOWN, detail)
        return Finding(presence, detail, said.reply, said.remote_id, said.retry_after)

    def where_to_check(self, request_id: str) -> str:
        key = self.settings.idempotency
        headers = f"X-Request-Id or {key.header}" if key else "X-Request-Id"
        advice = f"Search the logs of {self._remote.host} for a request whose {headers} is {request_id}"
        if self.settings.lookup:
            return mask(f"{advice}, or GET {self._url(self._lookup_path(request_id))} with the channel's credentials.")
        return f"{advice}."

    def probe(self, deadline: float) -> Outcome:
        return self._remote.probe(deadline)

    def close(self) -> None:
        self._remote.close()

    def _refusal(self, reply: Reply) -> Verdict | None:
        stated = self._stated_failure(reply.text)
        # A general { ok = false } must not turn a 429 or a 401 into a fault of the payload.
        if stated and (reply.status < 300 or stated is not Verdict.INVALID):
            return stated
        if reply.status == 429 and _QUOTA.search(reply.complaint):
            return Verdict.OVER_QUOTA
        if reply.status == 403 and _RATE_LIMIT.search(reply.complaint):  # as GitHub and Google throttle
            return Verdict.RATE_LIMITED
        return None

    def _stated_failure(self, text: str) -> Verdict | None:
        for failure in self.settings.no_effect:
            if matches(failure.when, text):
                return Verdict(failure.means)
        return None

    def _presence(self, reply: Reply, parcel: Parcel[HttpRequest], *, searched: bool) -> tuple[Presence, str]:
        """What a look-up's reply shows, and how to word it. Its failure may be the look-up's own, so proves nothing."""
        if reply.status == 404:
            return Presence.ABSENT, reply.status_and_complaint
        if reply.status != 200:
            return Presence.UNSURE, reply.status_and_complaint
        assert self.settings.lookup
        success = self.settings.lookup.success
        if success is None:
            success = self.settings.success
        if not self._succeeded(reply, success, parcel.payload.content()[1]):
            return Presence.UNSURE, f"{reply.status_and_complaint} without reporting success"
        is_empty = b"".join(reply.body.split()) in (b"[]", b"null")
        if is_empty or (searched and not _holds_record(reply, parcel.request_id)):
            return Presence.UNSURE, "200, but with no record of this request"
        return Presence.FOUND, reply.status_line

    def _succeeded(self, reply: Reply, success: Pattern | None, request: bytes) -> bool:
        if success is not None:
            return matches(success, reply.text)
        if self._stated_failure(reply.text):
            return False
        return not reports_failure(reply.text, request, created=reply.status == 201)

    def _url(self, path: str) -> str:
        """For showing: an incoming webhook's path is its credential."""
        base_url = mask_url(self.settings.base_url)
        if not path:
            return base_url
        return base_url.rstrip("/") + path

    def _lookup_path(self, request_id: str) -> str:
        assert self.settings.lookup
        return self.settings.lookup.path.replace("{id}", quote(request_id, safe=""))

    def _summary(self, payload: HttpRequest, currency: str) -> str | None:
        return self.settings.summary and summarise(self.settings.summary, payload.fields, self.settings, currency)

    def _body_fields(self) -> tuple[str, ...]:
        if self.settings.body_format:
            return (self.settings.body_format,)
        return ("json", "form") if self.settings.body_schema else ("json", "form", "body")

    def _path_faults(self, payload: HttpRequest) -> Faults:
        if self.settings.paths and not path_allowed(payload.path, self.settings.paths):
            yield ("path",), f"is not allowed on this channel; the paths are: {', '.join(self.settings.paths)}"

    def _field_faults(self, payload: HttpRequest) -> Faults:
        allowed = self._body_fields()
        used = next(iter(payload.bodies_given), None)
        has_schema = bool(self.settings.body_schema)
        if used and used not in allowed:
            yield (used,), f"is not accepted on this channel; use {' or '.join(allowed)}"
        elif has_schema and used == "json":
            yield from self._body_schema.faults(payload.json_body, ("json",))
        elif has_schema:
            yield from self._body_schema.text_faults(payload.form, (used or allowed[0],))
        if self.settings.query_schema:
            yield from self._query_schema.text_faults(payload.query, ("query",))
        elif has_schema and payload.query:
            # Many APIs merge the query into the body, which would bypass the schema.
            yield ("query",), f"is not accepted on this channel; put the fields in {' or '.join(allowed)}"


def _holds_record(reply: Reply, request_id: str) -> bool:
    """A search answers 200 when it finds nothing, perhaps with its query echoed, and when it ignores the filter."""
    try:
        values = list(_values(reply.json))
    except RecursionError:
        return False
    has_empty_list = any(value == [] for value, _ in values)
    return any(value == request_id and (listed or not has_empty_list) for value, listed in values)


def _values(node: Any, listed: bool = False) -> Iterator[tuple[Any, bool]]:
    """The value of every field at any depth, and whether its object is in a list."""
    if isinstance(node, list):
        for item in node:
            yield from _values(item, listed=True)
    elif isinstance(node, dict):
        for value in node.values():
            yield value, listed
            yield from _values(value, listed)
