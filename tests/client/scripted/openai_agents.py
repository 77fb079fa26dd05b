import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from sendoff_client.frameworks.openai_agents import as_tool

set_tracing_disabled(True)  # traces would go to OpenAI


def model(tool, call_id="call_0"):
    def respond(call):
        said = call.input[-1]
        if said.get("type") == "function_call_output":
            return [assistant_message(said["output"])]
        return [function_call(tool, said["content"], call_id=call_id)]

    return ScriptedModel([ModelStep.respond(respond)] * 2)


def example(program, state, arguments):
    return asyncio.run(program["main"](model("send_mail"), state, arguments))


def with_tool(function, arguments, call_id):
    agent = Agent(name="Clerk", model=model(function.__name__, call_id), tools=[as_tool(function)])
    return asyncio.run(Runner.run(agent, arguments)).final_output
