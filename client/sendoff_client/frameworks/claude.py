"""The Claude Agent SDK."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any, Unpack

from claude_agent_sdk import HookMatcher

from sendoff_client import exact
from sendoff_client.clients import AsyncSendoff, Sendoff
from sendoff_client.coding import running
from sendoff_client.coding.approval import Approval
from sendoff_client.coding.claude_code import ClaudeCode
from sendoff_client.operations import Options


def hooks(
    sendoff: Sendoff | AsyncSendoff,
    matcher: str,
    *,
    channel: str = "tools",
    timeout: float = 3600,
    repeats: bool = False,
    only: Sequence[str] = (),
    **options: Unpack[Options],
) -> dict[Any, list[HookMatcher]]:
    """For `ClaudeAgentOptions(hooks=...)`: the tools that `matcher` names run only as a person approved them.

    With `only`, a shell command asks only if it matches one of those patterns, or cannot be read.
    """
    link = sendoff.link
    calls: running.Calls = {}
    keepers = set[asyncio.Task[None]]()

    def start_keeping(id: str) -> None:
        keeper = asyncio.create_task(link.adrive(running.keep(link, calls, id)))
        keepers.add(keeper)
        keeper.add_done_callback(keepers.discard)

    approval = Approval(link, channel, timeout, repeats, [only] if isinstance(only, str) else only, options)
    claude = ClaudeCode(approval, calls, start_keeping)

    async def handle(event: Any, *_: Any) -> Any:
        return json.loads(exact.dumps(await link.adrive(claude.handle(event))))  # the SDK cannot write Decimals

    async def settle(*_: Any) -> Any:
        """The program may exit after this turn, before a keeper has seen that its command has ended."""
        for id, call in list(calls.items()):
            if ending := running.seen_ending(call, call.transcript):
                await link.adrive(running.end(link, calls, id, ending))
        return {}

    retrying = 3 * link.patience + 30  # so that the hook gives its own answer before the SDK gives up on it
    return {
        "PreToolUse": [HookMatcher(matcher, [handle], timeout + retrying, on_failure="block")],
        "PostToolUse": [HookMatcher(matcher, [handle], retrying)],
        "PostToolUseFailure": [HookMatcher(matcher, [handle], retrying)],
        "PostToolBatch": [HookMatcher(None, [handle], retrying)],
        "Stop": [HookMatcher(None, [settle], retrying)],
    }
