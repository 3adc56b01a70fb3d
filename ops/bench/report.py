"""Prints the medians of the trials as a Markdown table."""

from collections.abc import Mapping, Sequence
from statistics import median

from trial import Result

BASELINE = "dbos"
_HEADINGS = ["", "CPU ms a turn", "range", "to DBOS", "wall ms a turn", "kB stored a turn", "CPU ms by process"]


def table(results: Mapping[str, Sequence[Result]]) -> str:
    baseline = median(each.total_cpu_ms for each in results[BASELINE]) if BASELINE in results else None
    rows = [_HEADINGS, ["---"] * len(_HEADINGS), *(_row(name, trials, baseline) for name, trials in results.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _row(name: str, trials: Sequence[Result], baseline: float | None) -> list[str]:
    totals = [each.total_cpu_ms for each in trials]
    stored = median(each.stored_bytes for each in trials)
    return [
        name,
        f"{median(totals):.1f}",
        f"{min(totals):.1f} to {max(totals):.1f}",
        f"{median(totals) / baseline:.2f}" if baseline else "",
        f"{median(each.wall_ms for each in trials):.1f}",
        f"{stored / 1000:.1f}" if stored else "",
        ", ".join(f"{part} {median(each.cpu_ms[part] for each in trials):.1f}" for part in trials[0].cpu_ms),
    ]
