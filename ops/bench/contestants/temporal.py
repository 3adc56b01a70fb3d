"""Pydantic AI's Temporal integration, in which each model request and each tool call is an activity."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

import hosts
from contestants import Contestant, Verbs, temporal_server
from script import Script
from scripted.pydantic_agent import ask, build_agent

_QUEUE = "bench"

agent = build_agent(capabilities=[TemporalDurability()])


@workflow.defn
class Scripted(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, prompt: str) -> str:
        return await ask(agent, prompt)


@asynccontextmanager
async def serve(address: str) -> AsyncIterator[Verbs]:
    client = await Client.connect(address, plugins=[PydanticAIPlugin()])
    # Otherwise the sandbox would import these, and build the agent, again for every run.
    restrictions = SandboxRestrictions.default.with_passthrough_modules("contestants", "script", "scripted")
    runner = SandboxedWorkflowRunner(restrictions=restrictions)
    # One run alone first, or many threads would each build the same schemas, slowly enough to look deadlocked.
    async with Worker(client, task_queue=(own := uuid.uuid4().hex), workflows=[Scripted], workflow_runner=runner):
        await client.execute_workflow(Scripted.run, Script(2).prompt, id=own, task_queue=own)
    async with Worker(client, task_queue=_QUEUE, workflows=[Scripted], workflow_runner=runner):
        yield {}


@asynccontextmanager
async def enter(folder: Path, workers: int) -> AsyncIterator[Contestant]:
    async with temporal_server.start(folder) as server, hosts.start(folder, "temporal", server.url, workers) as started:
        client = await Client.connect(server.url, plugins=[PydanticAIPlugin()])

        async def run(script: Script) -> str:
            return await client.execute_workflow(Scripted.run, script.prompt, id=uuid.uuid4().hex, task_queue=_QUEUE)

        yield Contestant(run, started.processes | {"temporal": server.pid}, server.growth_from_now)
