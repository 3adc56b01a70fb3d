"""Finds what in an agent would not survive a fleet."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

from turnkeeper.starts import Prompt, StartOptions
from turnkeeper_workers.kinds.config import AgentConfig, by_name
from turnkeeper_workers.kinds.registry import adapter_of
from turnkeeper_workers.steps.recording import Recording, without_ids
from turnkeeper_workers.testing.trials import Crash, DurableRun, Report, Subject, plain_run

_TRIALS: list[tuple[Crash, str, str]] = [
    (
        "never",
        "With each turn in a new process",
        "Something is kept in memory between turns (a global, a closure, deps, a capability), or depends on the time "
        "or on chance. Keep such state in current_call().state.",
    ),
    ("after", "Killed after each write", "Calls of one turn share memory, or a hook has effects that it repeats."),
    (
        "before",
        "Killed before each write",
        "A call that was in flight ran again, and that changed something. Give it current_call().idempotency_key, "
        "or mark it UNSAFE_TO_REPEAT.",
    ),
]


class CrashTestFailed(AssertionError):
    """The agent behaves differently when it is stepped or crashed."""


def crash_test(
    agent: object,
    prompt: Prompt = None,
    *,
    agents: Iterable[object] = (),
    results: Mapping[str, Any] | None = None,
    reset: Callable[[], object] = lambda: None,
    **options: Unpack[StartOptions],
) -> int:
    """Run an agent or a workflow plainly, stepped, and killed at every write. Any difference is a `CrashTestFailed`.

    It needs no service. The model is asked once and replayed, but the tools really run, four times or more.
    `reset` is called before each run. `agents` are those of its children, and `results` those of its deferred calls,
    by tool. Returns the number of kills that the agent survived.
    """
    config = (
        agent
        if isinstance(agent, AgentConfig)
        else AgentConfig(agent, name=adapter_of(agent).name_of(agent) or "agent")
    )
    configs = by_name([config, *agents])
    with tempfile.TemporaryDirectory(prefix="turnkeeper-crash-test-") as folder:
        subject = Subject(configs, next(iter(configs)), prompt, options, results or {}, Path(folder))
        reset()
        baseline, expected = "plain", plain_run(subject, "plain")
        if expected is None:
            reset()
            baseline, expected = "undisturbed", DurableRun(subject, "undisturbed", fresh=False, crash="never").play()
        if "error" in expected:
            raise CrashTestFailed(f"The {baseline} run fails, so there is nothing to compare: {expected['error']}")
        kills = 0
        for crash, what, cause in _TRIALS:
            reset()
            ending = (run := DurableRun(subject, crash, fresh=True, crash=crash)).play()
            kills += run.kills
            if difference := _compare(subject.folder, baseline, expected, crash, ending):
                raise CrashTestFailed(f"{what}, the run differs from the {baseline} one.\n{difference}\n{cause}")
        return kills


def _compare(folder: Path, baseline: str, expected: Report, trial: str, actual: Report) -> str | None:
    """The earliest difference: in what a model or a step was sent, or else in how the run ended."""
    notes = Recording(folder, trial).notes()
    for key, before in Recording(folder, baseline).notes().items():
        if key in notes and (found := _difference(before["sent"], notes[key]["sent"], before["where"])):
            return found
    return (
        f"It failed: {actual['error']}"
        if "error" in actual
        else _difference(without_ids(expected), without_ids(actual), "At the end")
    )


def _difference(expected: Any, actual: Any, where: str) -> str | None:
    if expected == actual:
        return None
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        where += f' (tool "{expected["tool_name"]}")' if "tool_name" in expected else ""
        pairs = [(f"{where}, {name}", expected[name], actual[name]) for name in expected]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        pairs = [(f"{where}[{place}]", *pair) for place, pair in enumerate(zip(expected, actual, strict=True))]
    else:
        return f"{where}:\n  expected {json.dumps(expected):.500}\n  but got  {json.dumps(actual):.500}"
    return next(filter(None, (_difference(before, after, inner) for inner, before, after in pairs)))
