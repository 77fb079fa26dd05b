"""A LangGraph agent whose mail needs approval. Stop it at any point; the same command resumes it.

pip install './client[langchain]' langgraph-checkpoint-sqlite langchain-anthropic
python examples/langgraph_agent.py anthropic:MODEL state.db "Tell hana@example.test that the report is ready"
"""

import sys
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from sendoff_client import Sendoff
from sendoff_client.frameworks.langchain import as_tool, resume

sendoff = Sendoff()


@sendoff.proposal("mail")
def send_mail(to: list[str], subject: str, text: str) -> dict[str, Any]:
    """Send a mail. A person approves it first."""
    return {"to": to, "subject": subject, "text": text}


def main(model: Any, state_file: str, prompt: str) -> str:
    config: Any = {"configurable": {"thread_id": Path(state_file).stem}}
    with SqliteSaver.from_conn_string(state_file) as saver:
        agent = create_agent(model, [as_tool(send_mail, pause=True)], checkpointer=saver)
        start: Any = None if agent.get_state(config).values else {"messages": [("user", prompt)]}
        result = agent.invoke(start, config, durability="sync")
        while interrupts := result.get("__interrupt__"):
            for paused in interrupts:
                print(f"Approve it at {paused.value['url']}", flush=True)
                sendoff.wait(paused.value["sendoff_operation"])
            result = agent.invoke(resume(interrupts), config, durability="sync")
    return result["messages"][-1].text


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
