import asyncio

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sendoff_client.frameworks.pydantic_ai import as_tool


def model(tool, call_id="call_0"):
    def respond(messages, _):
        said = messages[-1].parts[-1]
        if said.part_kind == "user-prompt":
            return ModelResponse([ToolCallPart(tool, said.content, call_id)])
        assert said.part_kind == "tool-return", said
        return ModelResponse([TextPart(said.content)])

    return FunctionModel(respond)


def example(program, state, arguments):
    return asyncio.run(program["main"](model("send_mail"), state, arguments))


def with_tool(function, arguments, call_id):
    agent = Agent(model(function.__name__, call_id), tools=[as_tool(function)])
    return asyncio.run(agent.run(arguments)).output
