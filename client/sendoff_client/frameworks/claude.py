"""The Claude Agent SDK."""

import asyncio
import json
from typing import Any, Unpack

from claude_agent_sdk import HookMatcher
from claude_agent_sdk.types import HookEvent

from sendoff_client import exact
from sendoff_client.clients import AsyncSendoff, Sendoff
from sendoff_client.frameworks.claude_code import Hook, call_id
from sendoff_client.operations import Options
from sendoff_client.performing import Claim, heartbeats


def hooks(
    sendoff: Sendoff | AsyncSendoff,
    matcher: str,
    *,
    channel: str = "tools",
    timeout: float = 3600,
    repeats: bool = False,
    **options: Unpack[Options],
) -> dict[HookEvent, list[HookMatcher]]:
    """For `ClaudeAgentOptions(hooks=...)`: the tools that `matcher` names run only as a person approved them."""
    link, running = sendoff.link, dict[str, tuple[Claim, asyncio.Task[None]]]()
    hook = Hook(link, channel, timeout, repeats, options)

    async def before(event: Any, *_: Any) -> Any:
        output, held = await link.adrive(hook.before(event))
        if held:
            beating = heartbeats(link, held.operation.id, held.nonce, held.lease)
            running[call_id(event)] = held, asyncio.create_task(link.adrive(beating))
        return json.loads(exact.dumps(output))  # the SDK cannot write Decimals

    async def after(event: Any, *_: Any) -> Any:
        if call_id(event) in running:
            held, beating = running.pop(call_id(event))
            beating.cancel()
            await link.adrive(hook.after(event, held.operation.id, held.nonce))
        return {}

    retrying = 3 * link.patience + 30  # so that the hook gives its own answer before the SDK gives up on it
    return {
        "PreToolUse": [HookMatcher(matcher, [before], timeout + retrying, on_failure="block")],
        "PostToolUse": [HookMatcher(matcher, [after], retrying)],
        "PostToolUseFailure": [HookMatcher(matcher, [after], retrying)],
    }
