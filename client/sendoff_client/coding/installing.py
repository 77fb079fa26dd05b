"""`sendoff-client install-hook`: checks the agent and the server, tests the hook, and adds it to the settings."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sendoff_client import exact
from sendoff_client.clients import Sendoff
from sendoff_client.coding import patterns
from sendoff_client.coding.settings import ClaudeSettings, Settings, write_whole
from sendoff_client.errors import Conflict, SendoffError

OLDEST_CLAUDE_CODE = (2, 1, 295)
WAIT = 3500  # seconds; below the agent's own time-out for the hook, so that the model is told that a call is pending
LIMITS = "This guards against mistakes. It does not stop an agent that means to get around it."
_TEST_COMMAND = "$A_TEST_OF_THE_SENDOFF_HOOK"  # it cannot be read, so it asks under any patterns


def say(words: str) -> None:
    print(words, file=sys.stderr)


def install(sendoff: Sendoff, settings: Settings, given: argparse.Namespace) -> None:
    """What the user does not give stays as an earlier hook had it. The settings change last."""
    if settings.read().get("disableAllHooks"):
        raise SendoffError(f"Not installed: {settings.path} sets `disableAllHooks`, so no hook would run.")
    if isinstance(settings, ClaudeSettings):
        say(f"Claude Code {_claude_version(given.program)} blocks a call when its hook fails.")
    earlier, kept_words = _earlier_options(settings)
    channel = given.channel or earlier.channel
    _check_channel(sendoff, channel)
    only = given.only or earlier.only
    if given.everything:
        only = []
    elif not only and not settings.installed():
        only = _offer_patterns()

    words = [sys.executable, "-P", "-m", "sendoff_client", settings.subcommand, *kept_words, "--channel", channel]
    words += [word for pattern in only for word in ("--only", pattern)]
    _test(sendoff, settings, shlex.join([*words, "--timeout", "0"]))
    say("Tested: the hook held a test command, which was then withdrawn.")

    credentials = _credentials_path(settings)
    saved = {"SENDOFF_URL": sendoff.link.url, "SENDOFF_TOKEN": os.environ["SENDOFF_TOKEN"].strip()}
    write_whole(credentials, saved, mode=0o600)
    command = shlex.join([*words, "--timeout", str(WAIT), "--credentials", str(credentials)])
    matcher = settings.matcher(edits=given.edits)
    settings.replace_hook(command, matcher=matcher, timeout=WAIT + 100)
    say(f"Installed in {settings.path} for the tools {matcher}. The token is in {credentials}.")
    _explain(settings, only)


def _explain(settings: Settings, only: Sequence[str]) -> None:
    if only:
        say(f"These commands ask, and so does any that cannot be read: {', '.join(only)}.")
        for pattern in only:
            if "*" not in pattern:
                say(f"Warning: with any further argument, {pattern!r} does not ask. {pattern + '*'!r} would.")
        say("To change that, run this again with --only PATTERN or --everything.")
    else:
        say("Every command asks.")
    other = type(settings)(project=not settings.project)
    with suppress(SendoffError):
        if other.path != settings.path and other.installed():
            say(f"Warning: {other.path} has the hook too. A call that both ask for is denied, so remove one.")
    say(f"{LIMITS}\nRestart {settings.agent} to use it.")


def remove(settings: Settings) -> None:
    if not settings.installed():
        say(f"{settings.path} has no Sendoff hook.")
        return
    settings.replace_hook(None)
    _credentials_path(settings).unlink(missing_ok=True)
    say(f"Removed from {settings.path}.")


def _claude_version(program: str) -> str:
    oldest = ".".join(map(str, OLDEST_CLAUDE_CODE))
    try:
        command = [shutil.which(program) or program, "--version"]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SendoffError(f"Not installed: cannot ask Claude Code its version ({error}). Give --program.") from None
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", said)
    if found is None:
        raise SendoffError(f"Not installed: `{program} --version` names no version. {oldest} or later is needed.")
    if tuple(map(int, found.groups())) < OLDEST_CLAUDE_CODE:
        raise SendoffError(
            f"Not installed: Claude Code {found[0]} runs a command when its hook fails. Update it to {oldest} or later."
        )
    return found[0]


def _check_channel(sendoff: Sendoff, name: str) -> None:
    usable = [channel["name"] for channel in sendoff.channels() if channel["performed_by_agent"]]
    if name in usable:
        return
    remedy = f'Ask an admin to add [channels.{name}] with adapter = "agent".'
    if usable:
        remedy = f"Give --channel with one of: {', '.join(usable)}."
    raise SendoffError(f"Not installed: this token has no `agent` channel named {name!r}. {remedy}")


def _earlier_options(settings: Settings) -> tuple[argparse.Namespace, list[str]]:
    """Those that `install` sets, and the words of any others."""
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False, exit_on_error=False)
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--channel", default="tools")
    parser.add_argument("--timeout")
    parser.add_argument("--credentials")
    earlier = settings.installed()
    try:
        words = shlex.split(earlier.command.partition(f" {settings.subcommand}")[2]) if earlier else []
        return parser.parse_known_args(words)
    except (ValueError, argparse.ArgumentError) as error:
        raise SendoffError(f"Not installed: cannot read the hook in {settings.path} ({error}).") from None


def _offer_patterns() -> Sequence[str]:
    if not sys.stdin.isatty():
        return patterns.SUGGESTED
    say("Suggested commands to ask for:\n  " + "\n  ".join(patterns.SUGGESTED))
    while True:
        say("Ask only for these? With no, every command asks. [Y/n]")
        answer = sys.stdin.readline().strip().lower()
        if answer in ("", "y", "yes"):
            return patterns.SUGGESTED
        if answer in ("n", "no"):
            return ()


def _test(sendoff: Sendoff, settings: Settings, command: str) -> None:
    """Run the hook as the agent would. It must deny a command, and that command must have reached Sendoff."""
    conversation = f"hook-test-{uuid4().hex[:8]}"
    event = json.dumps(settings.sample_event(_TEST_COMMAND, conversation))
    done = subprocess.run(command, shell=True, input=event, capture_output=True, text=True)
    recent = sendoff.list(limit=25)
    proposed = [each for each in recent if (each.payload or {}).get("conversation") == conversation]
    for operation in proposed:
        with suppress(Conflict):  # a policy has rejected it
            sendoff.cancel(operation)
    if not proposed or '"deny"' not in done.stdout:
        raise SendoffError(f"Not installed: the hook failed its test. {done.stderr or done.stdout}".strip())


def _credentials_path(settings: Settings) -> Path:
    """Outside the project and the settings, which are often committed."""
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "sendoff-client"
    return folder / f"{settings.subcommand}-{exact.key_of(str(settings.path))[:8]}.json"


def use_credentials(path: Path) -> None:
    """Put what `install` saved into the environment, from which the keeper inherits it."""
    saved = json.loads(path.read_text())
    os.environ.update(SENDOFF_URL=saved["SENDOFF_URL"], SENDOFF_TOKEN=saved["SENDOFF_TOKEN"])
