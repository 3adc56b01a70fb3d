import os

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI
from pydantic_core import to_jsonable_python

from support.frameworks import INSTRUCTIONS
from turnkeeper_workers import AgentConfig

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"


def build(url, tools=(), name="agent", output_type=None, guarded=(), unsafe=(), api_key="scripted"):
    model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=url, api_key=api_key))
    made = [function_tool(each, needs_approval=each.__name__ in guarded) for each in tools]
    agent = Agent(name, instructions=INSTRUCTIONS, model=model, tools=made, output_type=output_type)
    return AgentConfig(agent, unsafe_to_repeat=[tool.name for tool in made if tool.name in unsafe])


async def run(agent, prompt, **options):
    """`Runner.run`, with every call approved."""
    while (result := await Runner.run(agent, prompt, **options)).interruptions:
        prompt = result.to_state()
        for interruption in result.interruptions:
            prompt.approve(interruption)
    return result


async def plain(config, prompt):
    return to_jsonable_python((await run(config.agent, prompt)).final_output)


def answer(output):
    return output
