"""The values of the `CapabilityState`s that a run's capabilities declare, as JSON."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, get_origin

from pydantic import PydanticUserError
from pydantic_ai import AgentRun, capabilities

from turnkeeper.encoding import typed
from turnkeeper_workers.steps import type_hints, values

log = logging.getLogger("turnkeeper")


def dump(run: AgentRun[Any, Any], *, of_a_call: bool = False) -> dict[str, Any]:
    """Within a call, Pydantic AI gives out that call's own copy of the states that tools may change."""
    found = {}
    for name, owner, state in _states(run):
        if of_a_call and state.tool_access != "copy":
            continue
        value, shape = run.ctx.deps.run_state.get(owner, state), _shape(state)
        with suppress(PydanticUserError, ValueError):
            if typed(shape, data := values.stored(value, name, shape)) == value:
                found[name] = data
        if name not in found:
            _warn(name)
    return found


def restore(run: AgentRun[Any, Any], stored: dict[str, Any]) -> None:
    for name, owner, state in _states(run) if stored else ():
        if name in stored:
            run.ctx.deps.run_state.set(owner, state, typed(_shape(state), stored[name]))


def _states(run: AgentRun[Any, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each with a name that is the same in every process, and with its capability."""
    owners: list[Any] = []
    run.ctx.deps.root_capability.apply(owners.append)
    seen: Counter[str] = Counter()
    for owner in owners:
        for attribute, state in _declared_by(owner.__class__).items():
            seen[name := f"{type(owner).__name__}.{attribute}"] += 1
            yield f"{name} {owner.id or seen[name]}", owner, state


@cache
def _declared_by(shape: type) -> dict[str, Any]:
    attributes = {name: value for base in reversed(shape.__mro__) for name, value in vars(base).items()}
    return {name: it for name, it in attributes.items() if isinstance(it, getattr(capabilities, "CapabilityState", ()))}


def _shape(state: Any) -> Any:
    is_a_type = isinstance(state.factory, type) or get_origin(state.factory)
    return state.factory if is_a_type else type_hints.result_type(state.factory)


@cache
def _warn(name: str) -> None:
    log.warning("The CapabilityState %s would not come back the same from JSON, so it starts afresh each turn.", name)
