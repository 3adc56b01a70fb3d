"""Pydantic AI's DBOS integration."""

from functools import partial

from dbos import DBOS
from pydantic_ai.durable_exec.dbos import DBOSDurability

from contestants import dbos_runtime, on_postgres
from script import Script
from scripted.pydantic_agent import ask, build_agent, fetch

# The capability makes steps of model requests, but leaves function tools to their author.
agent = build_agent(DBOS.step()(fetch), [DBOSDurability()])


@DBOS.workflow()
async def run(prompt: str) -> str:
    Script.parse(prompt).note("entered")  # Tells a recovery's replay from its wait in the queue.
    return await ask(agent, prompt)


async def recover(executor: str) -> str:
    [handle] = await DBOS.recover_workflows_async([executor])
    return handle.workflow_id


async def result(workflow_id: str) -> str:
    return await (await DBOS.retrieve_workflow_async(workflow_id)).get_result()


serve = partial(dbos_runtime.serve, {"run": run, "recover": recover, "result": result})
enter = partial(on_postgres.enter, "dbos")
