"""DBOS's integration for the OpenAI Agents SDK. It makes steps of model requests, and leaves tools to their author."""

from functools import partial

from dbos import DBOS
from dbos_openai_agents import DBOSRunner

from contestants import dbos_runtime, on_postgres
from script import Script
from scripted import DEPS
from scripted.sdk_agent import build_agent, fetch

agent = build_agent(DBOS.step(name="fetch_sdk")(fetch))


@DBOS.workflow()
async def run_sdk(prompt: str) -> str:
    return (await DBOSRunner.run(agent, prompt, context=DEPS, max_turns=Script.parse(prompt).turns)).final_output


serve = partial(dbos_runtime.serve, {"run": run_sdk})
enter = partial(on_postgres.enter, "dbos_sdk")
