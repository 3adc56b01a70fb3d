"""For the crash test: a run without Turnkeeper, whose responses are recorded and then played back to each trial."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from agents import Runner

from turnkeeper.encoding import digest, dumps, plain
from turnkeeper.errors import TurnkeeperError
from turnkeeper.starts import Prompt, StartOptions, agent_run
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.openai_agents import graph, items, models, servers
from turnkeeper_workers.kinds.openai_agents.options import open_options
from turnkeeper_workers.kinds.openai_agents.tools import noting_errors
from turnkeeper_workers.steps.recording import Recording


async def respond(
    recording: Recording, config: AgentConfig, given: Mapping[str, Any], number: int, request: models.Request
) -> models.Response:
    """A request is known by its agent, its prompt and its turn. The first of each reaches the model."""
    key = f"{number:06} {digest(dumps([config.agent.name, given.get('prompt')]))}"
    sent = {"instructions": request.instructions, "tools": [tool.name for tool in request.rest[0]]}
    messages = items.as_messages(plain(request.input, "The request"))
    recording.note(key, f'In request {number} of "{config.agent.name}"', sent | {"messages": messages})
    if recording.response(key) is None:
        recording.keep_response(key, await request.send())
    return dict(recording.response(key))


async def plain_run(
    config: AgentConfig, prompt: Prompt, options: StartOptions, supplied: Any, recording: Recording
) -> dict[str, Any] | None:
    """With every call approved. None if a tool needs Turnkeeper."""
    records, numbers = agent_run("plain", prompt, **options).records, itertools.count(1)
    given, team = json.loads(records["input"]), graph.copies(config.agent)
    start: Any = items.of_messages(json.loads(records.get("history", "[]")))
    start += items.of_start(given)
    async with AsyncExitStack() as stack:
        arguments = await open_options(config, given, stack)
        await servers.connect_for_a_plain_run(team.values(), stack)
        users, needs = noting_errors(arguments["run_config"], TurnkeeperError)
        arguments["run_config"] = models.intercept(
            team.values(), users, lambda request: respond(recording, config, given, next(numbers), request)
        )
        while True:
            result = Runner.run_streamed(team[config.agent.name], start, **arguments)
            async for _ in result.stream_events():
                if needs:
                    result.cancel()
            if needs or not result.interruptions:
                return None if needs else {"output": plain(result.final_output, "The output")}
            start = result.to_state()
            for interruption in result.interruptions:
                start.approve(interruption)
