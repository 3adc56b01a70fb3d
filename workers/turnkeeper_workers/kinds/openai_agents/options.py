"""The arguments of `Runner.run`: the config's `run_options`, and what the run was started with."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from agents import ModelSettings, RunConfig

from turnkeeper.errors import InvalidInput
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.deps import open_deps
from turnkeeper_workers.kinds.openai_agents import context

_ALLOWED = ("session", "run_config", "hooks", "error_handlers", "max_turns")


async def open_options(config: AgentConfig, given: Mapping[str, Any], stack: AsyncExitStack) -> dict[str, Any]:
    """They always have a `context` and a `run_config`."""
    shape = object if config.deps else context.type_of(config.agent)
    deps = await open_deps(config.deps, shape, given.get("deps"), stack)
    options = dict(config.run_options(deps)) if config.run_options else {}
    if others := options.keys() - _ALLOWED:
        raise InvalidInput(
            f"run_options may give {', '.join(_ALLOWED)}, and gave {min(others)}. The context comes from the deps. "
            "For a conversation that the provider keeps, use a session: a request may have to be sent again."
        )
    run_config = options.get("run_config") or {}
    if isinstance(run_config, dict):
        owns_provider, run_config = "model_provider" not in run_config, RunConfig(**run_config)
        if owns_provider:
            stack.push_async_callback(run_config.model_provider.aclose)
    for option in ("sandbox", "run_handoff_input_guardrails", "input_queue"):
        if getattr(run_config, option, None):
            raise InvalidInput(f"The SDK cannot resume every turn of a run with RunConfig.{option}. Leave it out.")
    if model := given.get("model"):
        run_config = replace(run_config, model=model.replace(":", "/", 1))
    if settings := given.get("model_settings"):
        resolved = (run_config.model_settings or ModelSettings()).resolve(ModelSettings(**settings))
        run_config = replace(run_config, model_settings=resolved)
    return {"max_turns": None} | options | {"context": deps, "run_config": run_config}
