"""A Pydantic AI agent whose mail needs approval. Stop it while it waits; the same command resumes it.

pip install './client[pydantic-ai]' 'pydantic-ai-slim[anthropic]'
python examples/pydantic_ai_agent.py anthropic:MODEL state.json "Tell hana@example.test that the report is ready"
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, ModelMessage

from sendoff_client import AsyncSendoff
from sendoff_client.frameworks.pydantic_ai import as_tool, resume

sendoff = AsyncSendoff()
Paused = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests])


@sendoff.proposal("mail")
def send_mail(to: list[str], subject: str, text: str) -> dict[str, Any]:
    """Send a mail. A person approves it first."""
    return {"to": to, "subject": subject, "text": text}


async def main(model: Any, state_file: str, prompt: str) -> str:
    agent = Agent(model, tools=[as_tool(send_mail, pause=True)], output_type=[str, DeferredToolRequests])
    saved = Path(state_file)
    async with sendoff:
        if saved.exists():
            history, output = Paused.validate_json(saved.read_bytes())
        else:
            result = await agent.run(prompt)
            history, output = result.all_messages(), result.output
        while isinstance(output, DeferredToolRequests):
            saved.write_bytes(Paused.dump_json((history, output)))
            for paused in output.metadata.values():
                print(f"Approve it at {paused['url']}", flush=True)
                await sendoff.wait(paused["sendoff_operation"])
            result = await agent.run(message_history=history, deferred_tool_results=resume(output))
            history, output = result.all_messages(), result.output
    return output


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])))
