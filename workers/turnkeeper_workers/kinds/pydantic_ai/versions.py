"""What differs between the versions of Pydantic AI 2, and a check of what the adapter uses beyond its interface."""

from __future__ import annotations

import asyncio
import inspect
import logging
from functools import reduce
from typing import Any

import pydantic_ai
from packaging.version import Version
from pydantic_ai import Agent, ModelResponse, ModelSettings, RunUsage, models, toolsets
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import wrapper

from turnkeeper.errors import InvalidInput

INSTALLED = Version(pydantic_ai.__version__).release[:2]
NEWEST_TESTED = (2, 84)

NEXT_STREAMS = INSTALLED >= (2, 23)
"""Whether `AgentRun.next` streams a node when a capability listens."""
HAS_COSTS = hasattr(RunUsage, "cost")
HAS_RETRY_SETTING = "max_retries" in ModelSettings.__annotations__
WRAPS_MODELS = hasattr(AbstractCapability, "get_wrapper_model")
ITER_TAKES = frozenset(inspect.signature(Agent.iter).parameters)

_ATTRIBUTES = {
    (2, 0): """state.run_id state.run_step state.output_retries_used state.metadata state.last_max_tokens deps.prompt
        deps.new_message_index deps.resumed_request deps.get_instructions deps.output_validators deps.root_capability
        deps.tool_manager.ctx deps.tool_manager.tools deps.tool_manager.failed_tools deps.output_schema.toolset""",
    (2, 10): "deps.resumed_request_index",
    (2, 20): "state.event_stream_buffer deps.tool_manager.succeeded_tools",
    (2, 30): "deps.tool_manager.availability_refused",
    (2, 66): """state.default_output_modes deps.established_tool_names state.pending_messages.pop_capability_loads
        state.pending_messages.append_capability_load""",
    (2, 75): "deps.run_submission deps.output_submissions",
    (2, 82): "state.compactions state.compaction_requests.requested state.appended_messages.new_message_index",
    (2, 84): "deps.offered_tool_names deps.run_state.get deps.run_state.set",
}
"""Of `AgentRun.ctx`, by a version that has each. `run_state` uses them, and does without them before that."""

_DEFAULT_START_SECONDS, _START_SECONDS = 5, 60

log = logging.getLogger("turnkeeper")


class OwnToolFailed(Exception):
    """For versions that cannot mark a call as failed. The model gets the message as the call's result."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


ToolFailed: type[OwnToolFailed] = getattr(pydantic_ai.exceptions, "ToolFailed", OwnToolFailed)
DynamicToolset: Any = getattr(toolsets, "DynamicToolset", None) or toolsets._dynamic.DynamicToolset


def check() -> None:
    """An attribute that a later version has renamed would otherwise lose a part of each run's state, in silence."""
    loop = asyncio.new_event_loop()
    try:
        missing = loop.run_until_complete(_missing_attributes())
    finally:
        loop.close()
    newest = "{}.{}".format(*NEWEST_TESTED)
    if missing:
        raise InvalidInput(
            f"Pydantic AI {pydantic_ai.__version__} has changed what Turnkeeper carries from turn to turn "
            f"({', '.join(missing)}). Upgrade Turnkeeper, or: pip install 'pydantic-ai-slim=={newest}.*'"
        )
    if INSTALLED > NEWEST_TESTED:
        log.info("Pydantic AI is newer than %s, the newest that Turnkeeper was tested on. Run your crash test.", newest)


async def _missing_attributes() -> list[str]:
    agent = Agent("test", name="check")
    agent.instrument = False
    paths = [path for since, paths in _ATTRIBUTES.items() if since <= INSTALLED for path in paths.split()]
    async with agent.iter("") as run:
        return [path for path in paths if not _has(run.ctx, path)]


def _has(holder: object, path: str) -> bool:
    return reduce(lambda at, name: getattr(at, name, ...), path.split("."), holder) is not ...


def stream_of(response: ModelResponse, parameters: models.ModelRequestParameters) -> models.StreamedResponse:
    """With its text as events, where the version can do that."""
    shape: Any = getattr(models, "CompletedStreamedResponse", None) or vars(wrapper)["CompletedStreamedResponse"]
    options = {"replay_events": True} if "replay_events" in inspect.signature(shape).parameters else {}
    return shape(response=response, model_request_parameters=parameters, **options)  # type: ignore[no-any-return]


def forget_session(toolset: Any) -> None:
    """For a copy of an MCP toolset. Many may start at once on a worker, so its server gets longer than the default."""
    if not {"_running_count", "_exit_stack"} <= vars(toolset).keys():
        raise InvalidInput(
            f"Turnkeeper cannot open a run's own session of a {type(toolset).__name__} with Pydantic AI "
            f"{pydantic_ai.__version__}. Upgrade Turnkeeper, or list the toolset in AgentConfig(shared_sessions=...)."
        )
    vars(toolset).pop("_enter_lock", None)
    toolset._running_count, toolset._exit_stack = 0, None
    if getattr(toolset.client, "_init_timeout", None) == _DEFAULT_START_SECONDS:
        toolset.client._init_timeout = _START_SECONDS


def bind_to_this_loop(provider: Any) -> None:
    """An HTTP client's connections work only on the loop that made them, so another loop needs a new client."""
    if getattr(provider, "_own_http_client", None) and getattr(provider, "_http_client_factory", None):
        if getattr(provider, "_own_client_loop", None) is not asyncio.get_running_loop():
            provider._own_http_client = provider._http_client_factory()
            provider._set_http_client(provider._own_http_client)
        provider._own_client_loop = asyncio.get_running_loop()
