"""Writes the results as Markdown."""

from collections.abc import Iterator, Sequence
from statistics import median

import targets
from contestants import TITLES
from results import Results
from targets.checks import Check, number

QUICK = "Quick mode: smaller sizes than the targets are set for."

_CPU_MEASURES = ("short", "long", "throughput", "steps", "sdk", "graph", "long_graph", "streams")
_SERVER_COSTS = {
    "postgres ms": "PostgreSQL's CPU, ms",
    "statements": "statements, with BEGIN and COMMIT",
    "commits": "commits that write",
    "wal_bytes": "WAL bytes",
    "redis ms": "Redis's CPU, ms",
    "redis_commands": "Redis commands",
    "redis_bytes": "bytes to and from Redis",
}


def markdown(results: Results) -> str:
    rows = [[row.title, row.figures, _judged(row.must), _judged(row.goal)] for row in targets.rows(results)]
    costs = [
        [title, number(value)]
        for figure, title in _SERVER_COSTS.items()
        if (value := results.ours("ceiling", figure)) is not None
    ]
    parts = [
        f"**{QUICK}**" if results.quick else "",
        f"Medians, with a scripted model, on {results.machine['cpu']}. CPU is that of a contestant's processes.",
        _table(["measure", "figures", "must", "goal"], rows),
        _table(["measure", "", "CPU ms a turn, step or token", "range", "by process"], [*_cpu_rows(results)]),
        _table(["Turnkeeper's servers, in runs of 10 turns", "a turn"], costs),
        _table(["measure", "rounds", "seconds"], [*_effort_rows(results)]),
        *(f"**Failed:** {measure}: {error}" for measure, error in results.failures.items()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _judged(checks: Sequence[Check]) -> str:
    def judged(check: Check) -> str:
        if check.met is None:
            return f"{check.target}: not measured"
        return f"{check.target}: {'met' if check.met else '**missed**'} ({number(check.value)})"

    return "; ".join(map(judged, checks))


def _cpu_rows(results: Results) -> Iterator[list[str]]:
    for measure in _CPU_MEASURES:
        for name, trials in results.trials.get(measure, {}).items():
            middle = {figure: number(median(results.values(measure, name, figure))) for figure in trials[0]}
            sums = results.values(measure, name, "processes_ms")
            spread = f"{number(min(sums))} to {number(max(sums))}"
            parts = (
                f"{figure.removesuffix(' ms')} {each}" for figure, each in middle.items() if figure.endswith(" ms")
            )
            yield [measure, TITLES[name], middle["processes_ms"], spread, ", ".join(parts)]


def _effort_rows(results: Results) -> Iterator[list[str]]:
    for measure, seconds in results.seconds.items():
        counts = (
            len(results.values(measure, name, figure))
            for name, trials in results.trials.get(measure, {}).items()
            for figure in trials[0]
        )
        yield [measure, str(min(counts, default=0)), f"{seconds:.0f}"]


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
