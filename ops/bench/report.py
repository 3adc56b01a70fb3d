"""Writes the results as Markdown."""

from collections.abc import Iterator, Sequence
from statistics import median

import targets
from contestants import TITLES
from results import Results
from targets import Check, number

QUICK = "Quick mode: smaller sizes than the targets are set for."

_CPU_MEASURES = ("short", "long", "throughput")
_DISAGREEMENT = 0.15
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
        f"The model is scripted. CPU is the whole machine's: {results.machine['cpu']}. Figures are medians.",
        _table(["measure", "figures", "must", "goal"], rows),
        _table(["measure", "", "machine's CPU ms", "range", "processes' sum", "by process"], [*_cpu_rows(results)]),
        _table(["Turnkeeper's servers, in runs of 10 turns", "a turn"], costs),
        _table(["measure", "rounds", "seconds"], [*_effort_rows(results)]),
        *_warnings(results),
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
            machine = results.values(measure, name, "machine_ms")
            spread = f"{number(min(machine))} to {number(max(machine))}"
            parts = (
                f"{figure.removesuffix(' ms')} {each}" for figure, each in middle.items() if figure.endswith(" ms")
            )
            yield [measure, TITLES[name], middle["machine_ms"], spread, middle["processes_ms"], ", ".join(parts)]


def _effort_rows(results: Results) -> Iterator[list[str]]:
    for measure, seconds in results.seconds.items():
        counts = (
            len(results.values(measure, name, figure))
            for name, trials in results.trials.get(measure, {}).items()
            for figure in trials[0]
        )
        yield [measure, str(min(counts, default=0)), f"{seconds:.0f}"]


def _warnings(results: Results) -> Iterator[str]:
    for measure in _CPU_MEASURES:
        own, machine = results.medians(measure, "processes_ms"), results.medians(measure, "machine_ms")
        gaps = {name: machine[name] / own[name] - 1 for name in own}
        if wide := [f"{TITLES[name]} {gap:+.0%}" for name, gap in gaps.items() if abs(gap) > _DISAGREEMENT]:
            yield (
                f"**Warning:** in {measure}, the machine's CPU differs from the processes' sum: {', '.join(wide)}. "
                "Something else may have been running."
            )


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""
