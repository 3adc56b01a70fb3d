"""For the crash test: a plain run, and a cache that plays its model responses back."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.globals import set_llm_cache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.types import Command

from turnkeeper.encoding import digest, dumps, plain
from turnkeeper.starts import Prompt, StartOptions, agent_run
from turnkeeper_workers.kinds.config import AgentConfig
from turnkeeper_workers.kinds.langgraph import interrupts, invoking, values
from turnkeeper_workers.steps.recording import Recording, without_ids

_STEADY = ("type", "content", "name", "tool_calls", "tool_call_id", "status", "artifact")
_ADDRESS = re.compile(r"0x[0-9a-f]+")


def comparable(data: Any) -> Any:
    """JSON, without the fields of its messages that differ between any two runs."""
    if isinstance(data, dict):
        is_a_message = "content" in data and ("type" in data or "response_metadata" in data) and "source" not in data
        return {name: comparable(it) for name, it in data.items() if not is_a_message or name in _STEADY}
    return [*map(comparable, data)] if isinstance(data, list) else data


def play_back(recording: Recording) -> None:
    """LangChain has one cache for a process, and each trial has a process of its own."""
    set_llm_cache(_Replay(recording))


class _Replay(BaseCache):
    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        sent, facts = _sent(prompt), {}
        with suppress(RuntimeError):
            facts = get_config()["metadata"]
        nodes = re.sub(r":[^|]*", "", facts.get("langgraph_checkpoint_ns", ""))
        said = [each["content"] for each in sent if each.get("type") in ("human", "ai")]
        step, place = facts.get("langgraph_step", 0), digest(ascii((nodes, facts.get("langgraph_path"), said)))
        self._recording.note(f"{step:06} {place}", f'In a request of "{nodes}", step {step}', {"messages": sent})
        kept = self._recording.response(_key(prompt, llm_string))
        return None if kept is None else values.load(kept)

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        self._recording.keep_response(_key(prompt, llm_string), values.dump([*return_val], "The response"))

    def clear(self, **kwargs: Any) -> None:
        """The recording ends with its test."""


def _sent(prompt: str) -> list[Any]:
    return [comparable(each.get("kwargs", each)) for each in json.loads(prompt)]


def _key(prompt: str, llm_string: str) -> str:
    return digest(dumps([without_ids(_sent(prompt)), _ADDRESS.sub("", llm_string)]))


async def plain_run(
    config: AgentConfig, prompt: Prompt, options: StartOptions, supplied: Callable[[str], Any], recording: Recording
) -> dict[str, Any]:
    """With LangGraph's own checkpointer. Every call is approved, and every breakpoint passed."""

    def answer(asked: interrupts.Question) -> Any:
        if "calls" not in asked:
            return supplied(asked["node"])
        return interrupts.resume_value(asked, [{"type": "approve"} for _ in asked["calls"]])

    play_back(recording)
    records, graph = agent_run("plain", prompt, **options).records, config.agent.copy({"checkpointer": InMemorySaver()})
    given = json.loads(records["input"])
    input = invoking.first_input(graph, graph.name, given, json.loads(records.get("history", "[]")))
    async with AsyncExitStack() as stack:
        context = await invoking.open_context(config, given.get("deps"), stack)
        while True:
            ending = await invoking.invoke(graph, input, {"configurable": {"thread_id": "RUN_ID"}}, context=context)
            if not (ending.interrupts or ending.at_a_breakpoint):
                return {"output": comparable(plain(ending.output, "The output"))}
            resume = {each.id: answer(interrupts.question(node, each, ())) for node, each in ending.interrupts}
            input = Command(resume=resume) if resume else None
