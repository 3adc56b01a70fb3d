"""Takes the turns of the agents and workflows that a worker has registered."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cachetools import TTLCache

from turnkeeper import kinds
from turnkeeper.earlier import RECORD, TRIES, Earlier, has_had_a_response, is_leaving_out
from turnkeeper.errors import InvalidInput
from turnkeeper.model import RunError
from turnkeeper.settings import Settings
from turnkeeper_workers.engine.outcomes import Complete, Fail, Interrupted, NextTurn, Outcome
from turnkeeper_workers.engine.turn import Changes, Turn, actions
from turnkeeper_workers.kinds import registry
from turnkeeper_workers.kinds.adapter import Adapter, Cached, Unreadable, reading_a_checkpoint
from turnkeeper_workers.kinds.config import AgentConfig, name_among
from turnkeeper_workers.steps.bridge import Bridge
from turnkeeper_workers.steps.event_loops import Loops
from turnkeeper_workers.steps.recording import Recording
from turnkeeper_workers.steps.run_resources import Resources, RunResources, StoredTokens
from turnkeeper_workers.steps.turn import Steps

_CACHE_BYTES = 16 * 2**20
"""Of JSON. Parsed, it takes a few times as much."""
_CACHE_SECONDS = 60
"""A run that has not come back by then has gone to another worker."""


class UserCode:
    def __init__(
        self,
        configs: Mapping[str, AgentConfig],
        settings: Settings,
        sessions: StoredTokens | None,
        *,
        is_traced: bool = False,
        recording: Recording | None = None,
    ) -> None:
        """Without `sessions`, it keeps nothing of a run in memory between turns."""
        self.loops, self.resources = Loops(), Resources(settings, sessions)
        self._configs, self._settings, self._recording = configs, settings, recording
        self._adapters = {each.adapter: each.adapter(self.loops, is_traced=is_traced) for each in configs.values()}
        self._cache: TTLCache[str, Cached] = TTLCache(_CACHE_BYTES * bool(sessions), _CACHE_SECONDS, getsizeof=_size)
        self._lock = threading.Lock()

    def step(self, turn: Turn) -> Outcome:
        of_run, outcome = self.resources.enter(turn.run.id, self.loops.pick()), None
        try:
            bridge = Bridge(of_run.loop, turn)
            return (outcome := self._step(turn, bridge, RunResources(self.resources, of_run, turn, bridge)))
        finally:
            self.resources.leave(turn.run.id, has_ended=isinstance(outcome, Complete | Fail))

    def _step(self, turn: Turn, bridge: Bridge, resources: RunResources) -> Outcome:
        """A turn takes its run out of the cache, so no two share an entry, and one that ends badly leaves none."""
        config = self._configs[turn.run.name]
        adapter = self._adapters[config.adapter]
        key = turn.run.first_id if turn.run.first_id and turn.run.position else turn.run.id
        with self._lock:
            cached = self._cache.pop(key, None)
        cached = cached if cached and cached.adapter is adapter else Cached(adapter)
        if cached.run_id != turn.run.id or not turn.run.checkpoint:
            cached.run_id, cached.records = turn.run.id, turn.read(["input", RECORD, TRIES])
        given, earlier = json.loads(cached.records["input"]), Earlier.loads(cached.records.get(RECORD, "{}"))
        earlier = earlier.without_the_doubtful() if is_leaving_out(cached.records) else earlier
        if not turn.run.checkpoint:
            _admit(turn, adapter, given)
        limits = config.limits_for(given, self._settings)
        try:
            with reading_a_checkpoint():
                checkpoint = _checkpoint(turn, adapter)
                is_resumed = adapter.may_have_steps(checkpoint)
                steps = Steps(
                    turn, bridge, resources, given, earlier, checkpoint, limits, self, self._recording, is_resumed
                )
                adapter_turn = adapter.begin(config, steps, cached)
        except Unreadable as cause:
            return cause.block(turn.run.id)
        except InvalidInput as error:  # A message that the framework has no form for.
            outcome: Outcome = Fail(RunError.of(error))
        else:
            outcome = steps.run(adapter_turn)
        if isinstance(outcome, Fail) and adapter.kind.has_transcript and _try_again(steps, cached.records):
            return Interrupted()
        if isinstance(outcome, NextTurn) or (isinstance(outcome, Complete) and turn.run.position):
            with self._lock, suppress(ValueError):  # It is larger than the whole cache.
                self._cache[key] = cached
        return outcome

    def name_of(self, agent: object) -> str:
        return name_among(self._configs, agent)

    def output_of(self, agent: object, output: Any) -> Any:
        return registry.adapter_of(agent).output_of(agent, output)

    def close(self) -> None:
        self.resources.close()
        self.loops.close()


def _admit(turn: Turn, adapter: Adapter, given: Mapping[str, Any]) -> None:
    """Whoever starts a run by name cannot know what the name stands for."""
    if kinds.of(turn.run) is not adapter.kind:
        turn.save(Changes(actions=[actions.be_of_kind(adapter.kind.name)]))
    if others := given.keys() - adapter.takes:
        option = {"history": "message_history"}.get(min(others), min(others))
        raise InvalidInput(f'The {adapter.kind.name} "{turn.run.name}" takes no {option}. Start it again without that.')


def _try_again(steps: Steps, records: Mapping[str, str]) -> bool:
    """A message that no model takes, such as one with a broken image, would otherwise fail every later one too."""
    turn, row = steps.turn, steps.turn.run.latest.row
    usage = turn.changes.usage or row["usage"]
    if steps.earlier.proven is None or has_had_a_response(usage, turn.changes.checkpoint or {}):
        return False
    has_worked = row["turns"] or steps.journal.values("result")
    is_refused = (turn.changes.checkpoint or {}).get("is_refused")
    has_effects = usage.get("tool_calls") or row["children"] or steps.journal.values("starts")
    if has_effects or (has_worked and not (steps.has_failed_in_a_request or is_refused)):
        return False
    tries = {TRIES: str(int(records.get(TRIES, 0)) + 1)}
    turn.changes.records |= tries
    if is_leaving_out(tries):
        turn.changes = Changes({}, turns=0, usage=usage, records=tries, drop=steps.journal.names())
        turn.changes.events.append(("message.left_out", {}))
    return True


def _checkpoint(turn: Turn, adapter: Adapter) -> dict[str, Any]:
    if not turn.run.checkpoint:
        return {}
    checkpoint = adapter.upgrade(turn.run.checkpoint)
    if (found := checkpoint.get("format")) != adapter.format:
        raise Unreadable(f'its format is {found!r:.80}, and this worker reads {adapter.format!r} for "{turn.run.name}"')
    return checkpoint


def _size(cached: Cached) -> int:
    return sum(map(len, cached.records.values())) + (cached.history.size if cached.history else 0)
