"""The checkpointer of one attempt at a turn. It keeps the latest checkpoint of each graph, and the writes since.

A checkpoint that ends a superstep is stored by the turn's commit. Any other is in the journal before a node starts
from it, so a node that runs again has the same task id and sees the same message ids.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import wait
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, Checkpoint, CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.errors import GraphRecursionError
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.runtime import RunControl

from turnkeeper import deltas
from turnkeeper.encoding import digest
from turnkeeper.errors import InvalidInput, UnstorableValue
from turnkeeper_workers.engine.turn import Changes, Stop
from turnkeeper_workers.kinds.adapter import Unreadable, reading_a_checkpoint
from turnkeeper_workers.kinds.langgraph import values
from turnkeeper_workers.steps import context
from turnkeeper_workers.steps.journal import Entry
from turnkeeper_workers.steps.turn import Steps

Graph = Pregel[Any, Any, Any, Any]
ROOT = ""


@dataclass
class Level:
    """The run's graph, or one that is a node of it. Any other graph runs whole, inside the call that invokes it."""

    graph: Graph
    label: str = ""
    namespace: str | None = None
    last_step: int | None = None
    """That the recursion limit allows. LangGraph's own count begins anew in each turn."""


level: ContextVar[Level] = ContextVar("turnkeeper_level")


class OneSuperstep(RunControl):
    """Drains each level after a superstep of its own. One flag for all would pass over a subgraph that starts late."""

    def __init__(self, saver: Saver) -> None:
        super().__init__()
        self._saver = saver

    @property
    def drain_requested(self) -> bool:
        return level.get().namespace in self._saver.advanced


class Saver(BaseCheckpointSaver[int]):
    def __init__(self, steps: Steps, graphs: dict[str, Any]) -> None:
        super().__init__()
        self.graphs = graphs
        """As JSON, by namespace."""
        self.advanced: set[str] = set()
        self.journalled: set[str] = set()
        """The tasks whose calls are in the journal, so that their writes need no write of their own."""
        self.with_input: dict[str, Entry] = {}
        """Entries that must be stored together with the graph's input."""
        self.refusal: Exception | None = None
        self._steps = steps
        self._unsaved: dict[str, Entry] = {}
        self._unfinished: dict[str, Entry] = {}
        self._lock = threading.RLock()
        self._base = graphs.get(ROOT, {}).get("checkpoint")
        """The journal has each checkpoint as a delta from this, or a long conversation would be written again."""
        for stored in steps.journal.values("graph"):
            graphs[stored["key"]] = stored | {
                "checkpoint": deltas.apply(self._base, stored["checkpoint"]),
                "writes": {},
            }
        for stored in steps.journal.values("task"):
            if (graph := graphs.get(stored["key"])) and graph["checkpoint"]["id"] == stored["checkpoint"]:
                graph["writes"][stored["id"]] = stored["writes"]

    def refuse(self, error: Exception) -> NoReturn:
        """It ends the turn even if the graph handles it, as a ToolNode does that tells the model of errors."""
        self.refusal = self.refusal or error
        raise error

    def check(self) -> None:
        if self.refusal:
            raise self.refusal

    def dump(self, value: Any, what: str) -> Any:
        self.check()
        try:
            return values.dump(value, what)
        except UnstorableValue as error:
            self.refuse(error)

    def load(self, data: Any) -> Any:
        try:
            with reading_a_checkpoint():
                return values.load(data)
        except Unreadable as error:
            self.refuse(error)

    def take(self, *, with_interrupts: bool = False) -> Changes:
        """What is not yet in the journal. Interrupts and their answers count only with the list of the open ones."""
        changes = Changes()
        with self._lock:
            entries, self._unsaved = self._unsaved | (self._unfinished if with_interrupts else {}), {}
            for slot, entry in entries.items():
                if graph := entry.get("graph"):
                    entry = {"graph": graph | {"checkpoint": deltas.between(self._base, graph["checkpoint"])}}
                changes.add(self._steps.journal.put(slot, entry))
        return changes

    async def save(self) -> None:
        if self._unsaved:
            await self._steps.bridge.save(self._take_with_usage())

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        here, namespace = level.get(), config["configurable"].get("checkpoint_ns", ROOT)
        here.namespace = namespace if here.namespace is None else here.namespace
        if namespace and ":" not in namespace:
            self.refuse(
                InvalidInput(
                    f'The graph that "{namespace}" runs has checkpointer=True, and LangGraph would give it no new '
                    "input after a resume. Compile it without that, and keep its memory in its parent's state."
                )
            )
        if (stored := self.graphs.get(key := self._key(config))) is None:
            return None
        if key == here.namespace:
            here.last_step = stored["first_step"] + config.get("recursion_limit", 0) + 1
            if gone := [name for name in stored["due"] if name not in here.graph.nodes]:
                self.refuse(Unreadable(f'the node "{gone[0]}" is due, and the graph has no node of that name'))
        writes = [(task, *self.load(write)) for task, each in stored["writes"].items() for write in each]
        checkpoint = self.load(stored["checkpoint"])
        return CheckpointTuple(_at(config, checkpoint), checkpoint, self.load(stored["metadata"]), None, writes)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    def put(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        if self._keep_checkpoint(config, checkpoint, metadata):
            self._save_from_a_thread()
        return _at(config, checkpoint)

    async def aput(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata, new_versions: Any
    ) -> RunnableConfig:
        if self._keep_checkpoint(config, checkpoint, metadata):
            await self.save()
        return _at(config, checkpoint)

    def put_writes(self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = "") -> None:
        if self._keep_writes(config, writes, task_id):
            self._save_from_a_thread()

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        if self._keep_writes(config, writes, task_id):
            await self.save()

    def get_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        if (key := self._key(config)) != level.get().namespace and key in self.graphs:
            self.refuse(
                InvalidInput(
                    f'A graph that a node or a tool invokes cannot go on with the DeltaChannel "{channels[0]}". '
                    "Add that graph as a node, or start it with run_child."
                )
            )
        return {channel: {"writes": []} for channel in channels}

    async def aget_delta_channel_history(self, *, config: RunnableConfig, channels: Sequence[str]) -> Any:
        return self.get_delta_channel_history(config=config, channels=channels)

    def with_allowlist(self, extra_allowlist: Any) -> Saver:
        return self

    def _key(self, config: RunnableConfig) -> str:
        """LangGraph numbers the graphs that a task invokes, and a call that is not repeated shifts those numbers."""
        namespace: str = config["configurable"].get("checkpoint_ns", ROOT)
        call = context.current.get()
        return f"{namespace} in {call.slot}" if call and namespace != level.get().namespace else namespace

    def _keep_checkpoint(self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata) -> bool:
        """Returns whether to save at once."""
        here, key, limit = level.get(), self._key(config), config.get("recursion_limit", 0)
        before = self.graphs.get(key)
        first_step = before["first_step"] if before and metadata["source"] != "input" else metadata["step"]
        stored = {"key": key, "first_step": first_step, "metadata": self.dump(metadata, "The graph's metadata")}
        stored["checkpoint"] = self.dump(checkpoint, "The graph's state")
        is_a_level, ends_a_superstep = key == here.namespace, False
        if is_a_level:
            here.last_step = first_step + limit + 1
            if metadata["step"] >= here.last_step:
                raise GraphRecursionError(
                    f"Recursion limit of {limit} reached without hitting a stop condition. "
                    "Raise it with graph.with_config(recursion_limit=...), then retry the run."
                )
            stored["due"] = _due(here.graph, checkpoint["channel_values"])
            _fill_deltas(here.graph, stored["checkpoint"]["channel_values"], before)
            ends_a_superstep = metadata["step"] > first_step + isinstance(here.graph, CompiledStateGraph)
        with self._lock:
            self.graphs[key] = stored | {"writes": {}}
            if ends_a_superstep:
                self.advanced.add(key)
                for below in [each for each in self.graphs if each != key and _is_below(each, key)]:
                    del self.graphs[below]
            else:
                self._unsaved = {slot: it for slot, it in self._unsaved.items() if it.get("task", {}).get("key") != key}
                self._unsaved |= self.with_input | {f"graph {digest(key)}": {"graph": stored}}
                self.with_input = {}
        return not is_a_level

    def _keep_writes(self, config: RunnableConfig, writes: Sequence[Any], task_id: str) -> bool:
        key, checkpoint_id, slot = self._key(config), config["configurable"]["checkpoint_id"], f"task {task_id}"
        is_finished = all(channel not in (ERROR, INTERRUPT) for channel, _ in writes)
        kept = [[channel, value] for channel, value in writes if not (is_finished and channel == RESUME)]
        data = self.dump(kept, "A node's update")
        entry = {"task": {"key": key, "checkpoint": checkpoint_id, "id": task_id, "writes": data}}
        with self._lock:
            graph = self.graphs.get(key)
            if graph and graph["checkpoint"]["id"] == checkpoint_id:
                graph["writes"][task_id] = data
            if not is_finished:
                self._unfinished[slot] = entry
                return False
            self._unfinished.pop(slot, None)
            self._unsaved |= self.with_input | {slot: entry}
            self.with_input = {}
        here = level.get()
        if key == here.namespace and isinstance(here.graph, CompiledStateGraph) and graph:
            only_takes_the_input = graph["metadata"]["source"] == "input"
            return not (only_takes_the_input or task_id in self.journalled)
        return True

    def _take_with_usage(self) -> Changes:
        changes = self.take()
        changes.usage = self._steps.meter.take()
        return changes

    def _save_from_a_thread(self) -> None:
        """Not through the event loop, which a sync `invoke` may be blocking."""
        turn = self._steps.turn
        saved = self._steps.bridge.ask(turn.save, self._take_with_usage())
        while not wait([saved], timeout=1).done and not (turn.outcome or turn.lease.stopped):
            pass
        if not saved.done() or turn.lease.stopped is Stop.LOST:
            raise asyncio.CancelledError  # The turn is over, which is nothing for the user's code to handle.
        saved.result()


def _at(config: RunnableConfig, checkpoint: Checkpoint) -> RunnableConfig:
    place = {name: config["configurable"].get(name, ROOT) for name in ("thread_id", "checkpoint_ns")}
    return {"configurable": place | {"checkpoint_id": checkpoint["id"]}}


def _is_below(key: str, namespace: str) -> bool:
    return namespace == ROOT or key.startswith(f"{namespace}|")


def _due(graph: Graph, state: dict[str, Any]) -> list[str]:
    """LangGraph passes over a node that a deploy has removed, and the run would end as if it were done."""
    filled = {channel for channel, value in state.items() if not (isinstance(value, set) and not value)}
    triggered = {name for name, node in graph.nodes.items() if filled.intersection(node.triggers)}
    return sorted(triggered | {send.node for send in state.get(TASKS, ())})


def _fill_deltas(graph: Graph, state: dict[str, Any], before: dict[str, Any] | None) -> None:
    """A DeltaChannel's snapshot is in a checkpoint only if it has changed, and in a class of LangGraph's own."""
    earlier = before["checkpoint"]["channel_values"] if before else {}
    for name in (name for name, channel in graph.channels.items() if isinstance(channel, DeltaChannel)):
        if name in state:
            [state[name]] = state[name]["value"]
        elif name in earlier:
            state[name] = earlier[name]
