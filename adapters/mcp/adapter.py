"""Makes an approved call of a tool on another MCP server."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, SecretStr, StringConstraints, model_validator

from adapters import exact
from adapters.amounts import Amounts
from adapters.base import Adapter, Parcel, Site
from adapters.fields import Credential, HeaderName, count, present, refuse
from adapters.http_client import BaseUrl, NoReply
from adapters.labels import labels_of
from adapters.mcp import wire
from adapters.mcp.stdio import StdioTransport
from adapters.mcp.streamable import HttpTransport
from adapters.mcp.tools import Faults, Tool
from adapters.mcp.upstream import Catalog, Upstream
from adapters.oauth import OAuthSettings
from adapters.outcome import Outcome, Verdict
from adapters.preview import Preview
from adapters.tool_call import ToolCall
from content import intake
from content.masking import excerpt, mask, one_line

Word = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
Command = Annotated[list[Word], BeforeValidator(lambda words: shlex.split(words) if isinstance(words, str) else words)]


class McpSettings(Amounts, OAuthSettings):
    command: Command = Field([], description="The program that is the server, with its arguments.")
    env: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], SecretStr] = Field(
        {}, description="The program's environment."
    )
    cwd: str = Field("", description="The folder that the program runs in.")
    url: BaseUrl | None = Field(None, description="The server's address, such as https://tools.example.com/mcp.")
    headers: dict[HeaderName, Credential] = Field({}, description="Sent with each request, and kept secret.")
    tools: list[str] | None = Field(None, description="The only ones on offer. By default, all.")
    reads: list[str] = Field([], description="Tools that pass through without approval.")
    not_applied: list[str] = Field([], description="Tools whose errors promise no effect.")

    @model_validator(mode="after")
    def _one_server(self) -> Self:
        if bool(self.command) == bool(self.url):
            refuse([(("command",), "give either command, to start a server, or url, to reach one")])
        kind = "url" if self.url else "command"
        foreign = {"url": ("env", "cwd"), "command": ("headers", "ca_file", "proxy", "oauth")}[kind]
        self.refuse_authorization_in(self.headers)
        refuse(((key,), f"does not go with {kind}") for key in foreign if getattr(self, key))
        refuse((("reads",), f"{name!r} is not among tools") for name in self.reads if not self.offers(name))
        return self

    def offers(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools


class McpAdapter(Adapter[McpSettings, ToolCall]):
    settings_model = McpSettings
    payload_model = ToolCall
    effect = "action"

    def __init__(self, settings: McpSettings, site: Site) -> None:
        super().__init__(settings, site)
        self._remote = settings.remote(settings.url, site, settings.tokens(site)) if settings.url else None
        self._upstream = Upstream(self._connect)
        self.catalog = Catalog(site.channel, self._upstream)

    def _connect(self) -> StdioTransport | HttpTransport:
        if self._remote:
            return HttpTransport(self._remote, _revealed(self.settings.headers))
        return StdioTransport(self.settings.command, _revealed(self.settings.env), self.site.home / self.settings.cwd)

    def destination(self) -> dict[str, str]:
        settings = self.settings
        command = mask(shlex.join(settings.command))
        return present(
            command=command, cwd=settings.cwd, url=settings.url, account=settings.account, subject=settings.subject
        )

    def headline(self, payload: ToolCall) -> str:
        return payload.tool

    def precondition(self, payload: ToolCall) -> dict[str, Any]:
        tool = (self.catalog.known or {}).get(payload.tool)
        if tool is None:
            return {}
        description = excerpt(" ".join(tool.description.split()), 500)
        found = {"description": description, "labels": labels_of(tool.schema, payload.arguments)}
        return {name: value for name, value in found.items() if value}

    def is_news(self, precondition: Mapping[str, Any], seen: Mapping[str, Any]) -> bool:
        """Labels come and go with the arguments that the editor typed."""
        return precondition.get("description") != seen.get("description")

    def preview(self, payload: ToolCall, precondition: Mapping[str, Any]) -> Preview:
        facts = {"Server": self.site.channel, "The server describes it as": precondition.get("description")}
        layout = payload.layout(self.settings, precondition)
        return payload.preview(f"Run {payload.tool} on {self.site.channel}", present(**facts).items(), layout)

    def where_to_check(self, request_id: str) -> str:
        return f"Look for the tool's effect, or search the MCP server's logs for {request_id}."

    def current_problem(self) -> str:
        self.catalog.refresh()
        return self.catalog.trouble

    def offered(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        return {name: tool for name, tool in tools.items() if self.settings.offers(name)}

    def objections(self, payload: ToolCall) -> Iterable[tuple[intake.Path, str]]:
        if not self.settings.offers(payload.tool):
            yield ("tool",), _no_such_tool(payload.tool, self.settings.tools or [])

    def accept(self, value: Any, at: intake.Path = ("payload",)) -> ToolCall:
        """May ask the server for its tools, so it belongs in no transaction. Also raises `Unavailable`."""
        call = super().accept(value, at)
        arguments, faults = self._check(call, self.catalog.tools())
        if faults:  # the server may have changed since it was last asked
            arguments, faults = self._check(call, self.catalog.tools(fresh=True))
        intake.raise_faults(faults, at)
        if arguments is call.arguments:
            return call
        return super().accept({"tool": call.tool, "arguments": arguments}, at)

    def _check(self, call: ToolCall, tools: Mapping[str, Tool]) -> tuple[dict[str, Any], Faults]:
        if call.tool not in tools:
            return call.arguments, [(("tool",), _no_such_tool(call.tool, list(self.offered(tools))))]
        return tools[call.tool].accept(call.arguments)

    def schema(self) -> dict[str, Any]:
        schema = super().schema()
        names = list(self.offered(self.catalog.known or {})) or self.settings.tools
        if names:
            schema["properties"]["tool"]["enum"] = names
        return schema

    def send(self, parcel: Parcel[ToolCall]) -> Outcome:
        """Listing the tools first shows that the server is alive, so one that is gone or stuck leaves no doubt."""
        call = parcel.payload
        try:
            session, tools = self._upstream.list_tools(parcel.deadline)
        except NoReply as failure:
            return replace(failure.for_a_read, stage="connecting")
        if call.tool not in tools:
            return Outcome(Verdict.INVALID, f"The server no longer has the tool {call.tool}.", "preparing")
        try:
            intake.raise_faults(tools[call.tool].faults(call.arguments))
        except intake.Invalid as error:
            return Outcome(Verdict.INVALID, f"The tool no longer takes these arguments: {error}", "preparing")
        try:
            answer = session.call(tools[call.tool], call.arguments, parcel.deadline, parcel.request_id)
        except NoReply as failure:
            return failure.outcome
        clean = call.tool in (*self.settings.not_applied, *self.settings.reads)
        return _outcome(call.tool, answer, errors_are_clean=clean)

    def read(self, call: ToolCall, deadline: float) -> Outcome:
        """Call a listed read that `accept` has taken. Never `UNKNOWN`; a tool's own error is `INVALID`."""
        tool = (self.catalog.known or {}).get(call.tool)
        if tool is None or call.tool not in self.settings.reads:
            return Outcome(Verdict.BLOCKED, f"{call.tool} is not a read of this channel.")
        try:
            answer = self._upstream.session(deadline).call(tool, call.arguments, deadline)
        except NoReply as failure:
            return failure.for_a_read
        return _outcome(call.tool, answer, errors_are_clean=True)

    def probe(self, deadline: float) -> Outcome:
        try:
            _, tools = self._upstream.list_tools(deadline)
        except NoReply as failure:
            lost = failure.for_a_read
            if self._remote:
                return lost  # its detail already quotes the server
            return replace(lost, detail=f"{lost.detail} {excerpt(lost.reply, 500)}".strip())
        named = {*(self.settings.tools or ()), *self.settings.reads, *self.settings.not_applied}
        missing = sorted(named - tools.keys())
        if missing:
            return Outcome(Verdict.DENIED, f"The settings name tools that the server lacks: {', '.join(missing)}.")
        offered, reads = len(self.offered(tools)), len(set(self.settings.reads))
        summary = f"It offers {count(offered, 'tool')}, {reads} of them without approval."
        return Outcome(Verdict.DONE, summary + self._suggest_reads(tools))

    def _suggest_reads(self, tools: Mapping[str, Tool]) -> str:
        """Only a suggestion: a server can claim anything, so its hints let nothing pass."""
        reads = self.settings.reads
        hinted = sorted(name for name, tool in self.offered(tools).items() if tool.claims_to_read and name not in reads)
        if not hinted:
            return ""
        return (
            f" The server marks {count(len(hinted), 'other tool')} as read-only. Check what each does; "
            f"to let them pass without approval, set: reads = {json.dumps([*reads, *hinted])}"
        )

    def close(self) -> None:
        self._upstream.close()
        if self._remote:
            self._remote.close()


def _revealed(secrets: Mapping[str, SecretStr]) -> dict[str, str]:
    return {name: secret.get_secret_value() for name, secret in secrets.items()}


def _no_such_tool(name: str, known: list[str]) -> str:
    return f"is not a tool of this channel; {intake.hint(name, known, 'tools')}"


def _outcome(tool: str, answer: wire.Message, *, errors_are_clean: bool) -> Outcome:
    """An error does not say how much was done: a tool that raises halfway reports it like one that never began."""
    result, error = _storable(answer.get("result")), wire.error_of(answer)
    said = excerpt(str(error.get("message")) if result is None else _words(result))
    if result is not None and not result.get("isError"):
        return Outcome(Verdict.DONE, f"{tool} ran.", "reply received", said, value=result)
    summary = one_line(said, 500)
    if error.get("code") in wire.BEFORE_DISPATCH:
        return Outcome(Verdict.DENIED, f"The server did not take the call: {summary}.", "reply received", said)
    if errors_are_clean:
        return Outcome(Verdict.INVALID, f"{tool} reported an error: {summary}.", "reply received", said, value=result)
    if result is not None and _is_complete(answer["result"]):
        detail = f"{tool} reported: {summary}."
        return Outcome(Verdict.DONE, detail, "reply received", said, value=result, with_error=True)
    detail = f"The call of {tool} broke off, and the server does not say how much was done by then: {summary}."
    return Outcome(Verdict.UNKNOWN, detail, "reply received", said)


def _is_complete(result: dict[str, Any]) -> bool:
    return result.get("resultType", "complete") == "complete"


def _storable(result: Any) -> dict[str, Any] | None:
    if not isinstance(result, dict):
        return None
    if not _is_complete(result):
        return _saying("It stopped to ask for more input, which Sendoff cannot give", is_error=True)
    try:
        intake.check_storable(result, ("result",))
    except intake.Invalid as error:
        return _saying(f"The tool's result cannot be passed on: {error}", is_error=bool(result.get("isError")))
    return {key: result[key] for key in ("content", "structuredContent", "isError") if result.get(key) is not None}


def _saying(text: str, *, is_error: bool) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _words(result: dict[str, Any]) -> str:
    blocks = result["content"] if isinstance(result.get("content"), list) else []
    texts = [block["text"] for block in blocks if isinstance(block, dict) and isinstance(block.get("text"), str)]
    return "\n".join(texts) or exact.dumps(result.get("structuredContent", "")).decode().strip('"')
