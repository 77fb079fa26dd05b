"""`sendoff-client`: JSON on standard output, words on standard error, and the outcome in the exit code."""

import argparse
import asyncio
import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from sendoff_client import exact
from sendoff_client.bridge import Bridge
from sendoff_client.clients import Sendoff
from sendoff_client.coding import claude_code, cursor, installing, keeper, patterns
from sendoff_client.coding.approval import Approval
from sendoff_client.coding.running import CallFiles
from sendoff_client.coding.settings import AGENTS
from sendoff_client.errors import Conflict, Invalid, NoEffect, NotDone, SendoffError, ToolError, Unreachable, described
from sendoff_client.models import Operation
from sendoff_client.operations import Options

Arguments = argparse.Namespace


class Exit(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2  # also how a hook blocks a tool in Claude Code
    PENDING = 3
    REJECTED = 4
    CHANGES_REQUESTED = 5
    FAILED = 6
    UNKNOWN = 7
    CANCELLED = 8
    EXPIRED = 9
    INVALID = 10
    CONFLICT = 11
    UNREACHABLE = 12
    DEGRADED = 13
    INTERRUPTED = 130


def _code_of(operation: Operation) -> Exit:
    if operation.underway:
        return Exit.PENDING
    if operation.state == "answered":
        return Exit.DONE
    if operation.state == "sent":
        return Exit.DONE if operation.sent else Exit.FAILED
    return Exit.__members__.get(operation.state.upper(), Exit.UNKNOWN)


def _print(value: object) -> None:
    sys.stdout.buffer.write(exact.encode(exact.dumps(value)) + b"\n")
    sys.stdout.flush()


def _say(words: object) -> None:
    print(words, file=sys.stderr)


def _show(answer: BaseModel, words: str, code: Exit) -> Exit:
    _print(answer)
    _say(words)
    return code


def _text(source: str) -> str:
    """The text itself, `@FILE`, or `-` for standard input."""
    if source != "-" and not source.startswith("@"):
        return source
    try:
        return (sys.stdin.buffer.read() if source == "-" else Path(source[1:]).read_bytes()).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {source}: {error}") from None


def _seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number of seconds, from 0")
    return float(text)


def _pattern(text: str) -> str:
    try:
        patterns.glob_of(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _options(given: Arguments) -> Any:
    return {name: value for name, value in vars(given).items() if name in Options.__annotations__ and value is not None}


def _proposed(sendoff: Sendoff, operation: Operation, given: Arguments) -> Exit:
    if operation.twin:
        _say(f"Nothing new was submitted: operation {operation.id} has the same content.")
    if not given.wait and given.timeout is None:
        return _show(operation, operation.message, Exit.DONE if operation.underway else _code_of(operation))
    if operation.state == "pending":
        _say(f"Waiting for a decision at {operation.url}")
    operation = sendoff.wait(operation, given.timeout)
    return _show(operation, operation.message, _code_of(operation))


def submit(sendoff: Sendoff, given: Arguments) -> Exit:
    """Propose an action."""
    return _proposed(sendoff, sendoff.submit(given.channel, given.payload, **_options(given)), given)


def revise(sendoff: Sendoff, given: Arguments) -> Exit:
    """Replace the payload of the version that you saw."""
    seen = sendoff.get(given.id).model_copy(update={"version": given.version})
    return _proposed(sendoff, sendoff.revise(seen, given.payload, send_at=given.send_at), given)


def get(sendoff: Sendoff, given: Arguments) -> Exit:
    """Show an operation."""
    operation = sendoff.get(given.id)
    return _show(operation, operation.message, _code_of(operation))


def wait(sendoff: Sendoff, given: Arguments) -> Exit:
    """Wait for an operation's outcome."""
    operation = sendoff.wait(sendoff.get(given.id), given.timeout)
    return _show(operation, operation.message, _code_of(operation))


def cancel(sendoff: Sendoff, given: Arguments) -> Exit:
    """Withdraw an operation."""
    operation = sendoff.cancel(given.id)
    return _show(operation, operation.message, Exit.DONE)


def list_operations(sendoff: Sendoff, given: Arguments) -> Exit:
    """List your newest operations, one on each line."""
    for operation in sendoff.list(state=given.state, run=given.run, limit=given.limit):
        _print(operation)
    return Exit.DONE


def channels(sendoff: Sendoff, given: Arguments) -> Exit:
    """List the channels and their payloads' schemas, one on each line."""
    for channel in sendoff.channels():
        _print(channel)
    return Exit.DONE


def ask(sendoff: Sendoff, given: Arguments) -> Exit:
    """Ask a person for a choice or for values, and wait."""
    asked = {"channel": given.channel, "timeout": given.timeout, "repeats": given.repeats, **_options(given)}
    operation = sendoff.ask(given.question, given.choices or (), schema=given.schema, **asked)
    return _show(operation, operation.message, Exit.DONE)


def confirm(sendoff: Sendoff, given: Arguments) -> Exit:
    """Ask a person for a yes or a no, and wait."""
    asked = {"channel": given.channel, "timeout": given.timeout, **_options(given)}
    answer = sendoff.confirm(given.question, given.details, **asked)
    codes = {"approve": Exit.DONE, "revise": Exit.CHANGES_REQUESTED}
    code = codes.get(answer.decision, _code_of(answer.operation))
    return _show(answer, f"{answer.decision}: {answer.notes}".removesuffix(": "), code)


def execute(sendoff: Sendoff, given: Arguments) -> Exit:
    """Run a command once it is approved, as approved, and at most once."""
    if not shutil.which(given.command[0]):
        raise SendoffError(f"There is no command {given.command[0]!r}. Nothing was proposed.")

    @sendoff.gate(given.channel, name="exec", timeout=given.timeout, repeats=given.repeats, **_options(given))
    def run(command: list[str], directory: str) -> None:
        try:
            process = subprocess.Popen(command, cwd=directory)
        except (OSError, IndexError) as error:
            raise NoEffect(f"The command could not be started: {error}") from error
        if process.wait():
            raise ToolError(f"It exited with status {process.returncode}.", result={"exit_code": process.returncode})

    run(given.command, os.fspath(Path.cwd()))
    return Exit.DONE


def summary(sendoff: Sendoff, given: Arguments) -> Exit:
    """Show how a run stands."""
    found = sendoff.run(given.run).summary()
    return _show(found, found.sentence, Exit.DEGRADED if found.degraded else Exit.DONE)


def mcp(sendoff: Sendoff, given: Arguments) -> Exit:
    """Serve Sendoff's MCP tools over standard input and output."""
    sendoff.link.check()
    sendoff.link.keeps_async_connections = True
    asyncio.run(Bridge(sendoff.link).serve())
    return Exit.DONE


def claude_hook(sendoff: Sendoff, given: Arguments) -> Exit:
    """Gate Claude Code's tools. `install-hook claude` sets it up."""
    return _hook(sendoff, given, partial(claude_code.ClaudeCode, pid=claude_code.own_pid()))


def cursor_hook(sendoff: Sendoff, given: Arguments) -> Exit:
    """Gate Cursor's tools. `install-hook cursor` sets it up."""
    return _hook(sendoff, given, cursor.Cursor)


def _hook(sendoff: Sendoff, given: Arguments, agent: Callable[..., claude_code.ClaudeCode | cursor.Cursor]) -> Exit:
    try:
        event = exact.loads(sys.stdin.buffer.read())
        if given.credentials:
            installing.use_credentials(given.credentials)
        calls = CallFiles()
        calls.prepare()
        only = given.only or ()
        approval = Approval(sendoff.link, given.channel, given.timeout, given.repeats, only, _options(given))
        _print(sendoff.link.drive(agent(approval, calls, keeper.start).handle(event)))
    except BaseException as error:  # any other exit code would let the tool run
        _say(f"The approval hook failed: {described(error)}")
        return Exit.USAGE
    return Exit.DONE


def install_hook(sendoff: Sendoff, given: Arguments) -> Exit:
    """Test the hook, and add it to the settings of Claude Code or Cursor."""
    if given.everything and given.only:
        _say("Give either --only or --everything.")
        return Exit.USAGE
    settings = AGENTS[given.agent](project=given.project)
    if given.remove:
        installing.remove(settings)
    else:
        installing.install(sendoff, settings, given)
    return Exit.DONE


def _parser() -> argparse.ArgumentParser:
    codes = ", ".join(f"{code} {code.name.lower().replace('_', ' ')}" for code in Exit)
    parser = argparse.ArgumentParser(
        prog="sendoff-client",
        description="Talks to the Sendoff at $SENDOFF_URL as the agent whose token is $SENDOFF_TOKEN.",
        epilog=f"Exit codes: {codes}.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, function: Callable[..., Exit], *arguments: str, patience: float = 60, **defaults: Any) -> None:
        command = commands.add_parser(name, help=function.__doc__, description=function.__doc__, allow_abbrev=False)
        for argument in (*arguments, "--patience"):
            command.add_argument(argument, **_ARGUMENTS[argument])
        command.set_defaults(function=function, patience=patience, **defaults)

    add("submit", submit, "channel", "payload", "--wait", "--timeout", *_SUBMISSION)
    add("get", get, "id")
    add("wait", wait, "id", "--timeout")
    add("revise", revise, "id", "payload", "--version", "--send-at", "--wait", "--timeout")
    add("cancel", cancel, "id")
    add("list", list_operations, "--state", "--run", "--limit")
    add("channels", channels)
    asking = ("question", "--choice", "--schema", "--channel", "--timeout", "--repeats")
    add("ask", ask, *asking, *(name for name in _SUBMISSION if name not in ("--send-at", "--after")), channel="ask")
    add("confirm", confirm, "question", "--details", "--channel", "--timeout", *_SUBMISSION)
    add("exec", execute, "command", "--channel", "--timeout", "--repeats", *_SUBMISSION)
    add("summary", summary, "run")
    add("mcp", mcp, patience=15)
    hook_options = ("--only", "--channel", "--timeout", "--repeats", "--run", "--credentials")
    # Their defaults end before the 60 s after which an agent may give up on a hook.
    add("claude-hook", claude_hook, *hook_options, patience=5, timeout=40)
    add("cursor-hook", cursor_hook, *hook_options, patience=5, timeout=40)
    install_options = ("--only", "--everything", "--edits", "--project", "--channel", "--program", "--remove")
    add("install-hook", install_hook, "agent", *install_options, patience=5, channel=None)
    return parser


_SOURCE = "the text itself, @FILE, or - for standard input"
_SUBMISSION = {
    "--key": {"help": "your own id for this action; repeating it is safe"},
    "--run": {"help": "the name of the piece of work"},
    "--title": {"help": "one line for the reviewer"},
    "--reason": {"help": "why you propose it"},
    "--warning": {"action": "append", "dest": "warnings", "metavar": "TEXT", "help": "what may be wrong; repeatable"},
    "--requested-by": {"metavar": "EMAIL", "help": "who asked for it"},
    "--expires-in": {"type": int, "metavar": "SECONDS", "help": "after which it must not be sent"},
    "--send-at": {"metavar": "TIME", "help": "ISO 8601 with an offset, or `now` for as soon as it is approved"},
    "--repeat-of": {"metavar": "ID", "help": "the identical operation that this deliberately repeats"},
    "--after": {"metavar": "ID", "help": "an operation that must be sent first"},
}
_ARGUMENTS: dict[str, Any] = _SUBMISSION | {
    "channel": {},
    "id": {},
    "run": {},
    "question": {},
    "command": {"nargs": "+", "help": "after --, the program and its arguments"},
    "payload": {"type": _text, "help": f"a JSON object: {_SOURCE}"},
    "--details": {"type": _text, "help": f"what the question is about: {_SOURCE}"},
    "--choice": {"action": "append", "dest": "choices", "metavar": "TEXT", "help": "a possible answer; repeatable"},
    "--schema": {"type": _text, "help": f"a flat JSON Schema of the answer: {_SOURCE}"},
    "--channel": {"default": "tools", "help": "by default `tools`, and `ask` for a question"},
    "--version": {"type": int, "required": True, "help": "the version that you saw"},
    "--wait": {"action": "store_true", "help": "wait for the outcome"},
    "--timeout": {"type": _seconds, "metavar": "SECONDS", "help": "wait so long at most; it then stays pending"},
    "--repeats": {"action": "store_true", "help": "propose a call anew even if the same one has just been done"},
    "agent": {"choices": list(AGENTS)},
    "--only": {
        "type": _pattern,
        "action": "append",
        "metavar": "PATTERN",
        "help": f"ask only for commands like 'git push*', and any that cannot be read; repeatable. {installing.LIMITS}",
    },
    "--everything": {"action": "store_true", "help": "ask for every command, not only the suggested ones"},
    "--edits": {"action": "store_true", "help": "ask for every change to a file too"},
    "--project": {"action": "store_true", "help": "for the project in this directory, not for all of yours"},
    "--program": {"default": "claude", "metavar": "PATH", "help": "Claude Code, if it is not on the PATH"},
    "--remove": {"action": "store_true", "help": "take the hook out again"},
    "--credentials": {"type": Path, "metavar": "FILE", "help": "the address and token that install-hook saved"},
    "--state": {"default": "", "help": "one or more, joined by commas"},
    "--limit": {"type": int, "default": 100},
    "--patience": {"type": _seconds, "metavar": "SECONDS", "help": "how long to repeat a request that gets no answer"},
}


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    try:
        with Sendoff(patience=given.patience) as sendoff:
            return given.function(sendoff, given)
    except Conflict as error:
        return _show(error.operation, str(error), Exit.CONFLICT)
    except NotDone as error:
        return _show(error.operation, str(error), _code_of(error.operation))
    except SendoffError as error:
        _say(error)
        return {Invalid: Exit.INVALID, Unreachable: Exit.UNREACHABLE}.get(type(error), Exit.ERROR)
    except KeyboardInterrupt:
        _say("Stopped. Whatever was submitted still stands.")
        return Exit.INTERRUPTED
    except BrokenPipeError:
        return Exit.ERROR
