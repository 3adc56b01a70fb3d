"""The agent that the workers run. It needs two model requests, because its validator refuses the first answer."""

import os

from pydantic_ai import Agent, ModelRetry, NativeOutput, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from real_model.answers import Capital
from support.probe import Probe

provider = OpenAIProvider(base_url=os.environ["LLAMA_URL"], api_key="unused")
agent = Agent(
    OpenAIChatModel("smollm2", provider=provider),
    name="geographer",
    instructions="Answer in JSON, with the country and its capital city.",
    output_type=NativeOutput(Capital),
    model_settings={"temperature": 0, "max_tokens": 200},
)


@agent.output_validator
async def ask_twice(ctx: RunContext[None], answer: Capital) -> Capital:
    probe = Probe()
    probe.note("start", "second answer" if ctx.retry else "first answer")
    if ctx.retry:
        return answer
    await probe.await_gate("validator")
    raise ModelRetry(f"Please answer once more. {ctx.prompt}")
