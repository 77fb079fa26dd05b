import asyncio
import json

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from sendoff_client.frameworks.langchain import as_tool


class Model(GenericFakeChatModel):
    tool: str
    call_id: str = "call_0"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        said = messages[-1]
        calls = [] if said.type == "tool" else [{"name": self.tool, "args": json.loads(said.text), "id": self.call_id}]
        assert getattr(said, "status", "success") == "success", said
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else said.text, tool_calls=calls))])


def example(program, state, arguments):
    return program["main"](Model(tool="send_mail", messages=iter(())), state, arguments)


def with_tool(function, arguments, call_id):
    agent = create_agent(Model(tool=function.__name__, call_id=call_id, messages=iter(())), [as_tool(function)])
    return asyncio.run(agent.ainvoke({"messages": [("user", arguments)]}))["messages"][-1].text
