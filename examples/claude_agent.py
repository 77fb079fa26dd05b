"""A Claude Agent SDK agent whose shell commands and file changes need approval, on the `agent` channel `tools`.

    pip install './client[claude]'
    python examples/claude_agent.py "Append today's date to log.txt"

Give the session id that it prints as a second argument to resume that session.
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, SystemMessage, query

from sendoff_client import Sendoff
from sendoff_client.frameworks.claude import hooks


async def main(prompt: str, session: str | None = None) -> None:
    options = ClaudeAgentOptions(
        tools=["Read", "Bash", "Write", "Edit"], hooks=hooks(Sendoff(), "Bash|Write|Edit"), resume=session
    )
    async for message in query(prompt=prompt, options=options):
        if isinstance(message, SystemMessage) and message.subtype == "init":
            print(message.data["session_id"], flush=True)
        elif isinstance(message, ResultMessage):
            print(message.result)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
