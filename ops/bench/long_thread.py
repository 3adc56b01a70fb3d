"""Measures a thread's next message at 10 messages and at 1,000: PYTHONPATH=tests python ops/bench/long_thread.py

Each framework's real OpenAI client asks a scripted server. The plain run is the framework's own, on the same history.
"""

import asyncio
import gc
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import agents
from pydantic_ai import ModelRequest, ModelResponse, TextPart
from turnkeeper_workers.testing.stepper import Stepper

import servers
from support import frameworks
from support.provider import completion, serving

_ROUNDS = 7
_QUESTION, _ANSWER = "Where is my order? " * 5, "It is on its way. " * 20
_STORED = """SELECT (SELECT sum(length(body)) FROM turnkeeper_records)
    + (SELECT sum(length(data)) FROM turnkeeper_events) + (SELECT sum(length(checkpoint)) FROM turnkeeper_runs)"""


def main() -> None:
    print("| framework | messages | kB stored | CPU ms | on a cold worker | a plain run |\n|---|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.fleet(Path(folder)) as fleet,
        serving(lambda _: completion({"role": "assistant", "content": _ANSWER})) as url,
    ):
        for name in frameworks.NAMES:
            for size in (10, 1000):
                figures = " | ".join(f"{each:.1f}" for each in _measure(fleet, name, url, size))
                print(f"| {name} | {size:,} | {figures} |", flush=True)
                gc.collect()  # An OpenAI client that is collected later would close itself on the next measure's loop.


def _measure(fleet: servers.Fleet, name: str, url: str, size: int) -> list[float]:
    client, build, thread = fleet.client, frameworks.load(name).build, f"{name} {size}"
    pairs = ((ModelRequest.user_text_prompt(_QUESTION), ModelResponse([TextPart(_ANSWER)])) for _ in range(size // 2))
    history = [message for pair in pairs for message in pair]
    settings = client._database.settings

    def answer(stepper: Stepper, **options: Any) -> None:
        run = client.start("agent", _QUESTION, thread=thread, **options)
        stepper.run()
        run.result(0)

    with (
        closing(Stepper([build(url)], settings, remember=True)) as warm,
        closing(Stepper([build(url)], settings)) as cold,
        asyncio.Runner() as runner,
    ):
        answer(warm, message_history=history)
        plain, rounds = _plain_run(name, build(url), history), []
        for _ in range(_ROUNDS):
            answer(warm)
            [(before,)] = fleet.database.query(_STORED)
            when_warm = _cpu(lambda: answer(warm))
            [(after,)] = fleet.database.query(_STORED)
            others = _cpu(lambda: answer(cold)), _cpu(lambda: runner.run(plain()))
            rounds.append(((after - before) / 1000, when_warm, *others))
    return [*map(statistics.median, zip(*rounds, strict=True))]


def _plain_run(name: str, agent: Any, history: list[Any]) -> Callable[[], Awaitable[Any]]:
    said = [{"role": "user", "content": _QUESTION}, {"role": "assistant", "content": _ANSWER}] * (len(history) // 2)
    said.append(said[0])
    if name == "pydantic_ai":
        return lambda: agent.run(_QUESTION, message_history=history)
    if name == "openai_agents":
        return lambda: agents.Runner.run(agent.agent, said)
    return lambda: agent.agent.ainvoke({"messages": said})


def _cpu(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return (time.process_time() - began) * 1000


if __name__ == "__main__":
    main()
