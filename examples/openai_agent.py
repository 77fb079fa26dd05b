"""An OpenAI Agents SDK agent whose mail needs approval. Stop it while it waits; the same command resumes it.

pip install './client[openai-agents]'
python examples/openai_agent.py MODEL state.json "Tell hana@example.test that the report is ready"
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

from agents import Agent, Runner, RunState

from sendoff_client import Sendoff
from sendoff_client.frameworks.openai_agents import as_tool, resume

sendoff = Sendoff()


@sendoff.proposal("mail")
def send_mail(to: list[str], subject: str, text: str) -> dict[str, Any]:
    """Send a mail. A person approves it first."""
    return {"to": to, "subject": subject, "text": text}


async def main(model: Any, state_file: str, prompt: str) -> str:
    tool, saved = as_tool(send_mail, pause=True), Path(state_file)
    agent = Agent(name="Assistant", model=model, tools=[tool])
    start = resume(await RunState.from_string(agent, saved.read_text()), tool) if saved.exists() else prompt
    result = await Runner.run(agent, start)
    while result.interruptions:
        state = result.to_state()
        saved.write_text(state.to_string())
        print(f"It waits for approval at {sendoff.link.url}", flush=True)
        result = await Runner.run(agent, resume(state, tool))  # returns once a person has decided
    return result.final_output


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])))
