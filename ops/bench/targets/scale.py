"""The targets for staying flat under many tenants, limits, streams, children and runs."""

import release
from measures.newcomer import SHORT
from results import Results
from script import Script
from targets.checks import Row, at_most, listed, number, to


def held(results: Results) -> Row:
    run, run_none, idle, idle_none = (
        results.ours("held", f"{figure}_ms_{side}") for figure in ("run", "idle") for side in ("held", "none")
    )
    ratios = {"the run": run / run_none, "idle CPU": idle / idle_none}
    return Row(
        f"an unrelated run and idle CPU, beside {results.sizes.held_tenants:,} held tenants",
        f"{number(run)} ms ({number(run_none)} with none), idle {number(idle)} ms a second ({number(idle_none)})",
        *([at_most(f"{what} {limit} times", value, limit) for what, value in ratios.items()] for limit in (2, 1.1)),
    )


def newcomer(results: Results) -> Row:
    times, idle = results.values("newcomer", "turnkeeper", "ms"), results.ours("newcomer", "idle_fleet_ms")
    middle = results.ours("newcomer", "ms")
    return Row(
        f"ms for a new tenant's run of {SHORT.turns} turns, behind {results.sizes.backlogged_tenants} with a backlog",
        f"{number(middle)} (worst {number(max(times))}), {number(middle / idle)} times an idle fleet's {number(idle)}",
        [],
        [at_most("within a second", middle / 1000, 1)],
    )


def limit(results: Results) -> Row:
    limited, none = (results.ours("limit", f"ms_{side}") for side in ("limited", "none"))
    figures = f"{number(limited)} ({number(none)} with none)"
    return _times("CPU ms a run of 10 turns, under a rate limit", figures, limited / none, must=1.5, goal=1.1)


def first_token(results: Results) -> Row:
    times, commit = results.medians("first_token", "ms"), results.ours("first_token", "commit_ms")
    added = (times["turnkeeper"] - times["plain"]) / commit
    return Row(
        "ms to the first token, through the API",
        f"{listed(times)}; a turn's commit {number(commit)}",
        [at_most("adds 3 commits", added, 3)],
        [at_most("adds 1", added, 1)],
    )


def streams(results: Results) -> Row:
    cpu, late, latest = (results.medians("streams", each) for each in ("processes_ms", "late_ms", "late_p99_ms"))
    return _times(
        f"CPU ms a token, {results.sizes.streams} streams at {Script.TOKENS_A_SECOND} tokens a second",
        f"{listed(cpu)}. Late by ms: {listed(late)}. At the 99th percentile: {listed(latest)}",
        to(cpu, "plain", "turnkeeper_api"),
        must=2,
        goal=1.3,
    )


def children(results: Results) -> Row:
    child, run = (results.ours("children", f"{side}_ms") for side in ("child", "run"))
    title = f"CPU ms a child, {results.sizes.children} one after another"
    return _times(title, f"{number(child)} (a run {number(run)})", child / run, must=2, goal=1.2)


def crowd(results: Results) -> Row:
    memory, connections = (results.medians("crowd", each) for each in ("peak_mb", "connections"))
    share = to(memory, "turnkeeper_released")
    return Row(
        f"a worker's peak MB, {results.sizes.crowd:,} runs in flight",
        f"{listed(memory)}. Database connections: {listed(connections)}",
        [at_most(f"no more than {release.COMMIT}", share, 1)],
        [at_most("0.75 of it", share, 0.75)],
    )


def _times(title: str, figures: str, value: float | None, *, must: float, goal: float) -> Row:
    return Row(title, figures, [at_most(f"{must} times", value, must)], [at_most(f"{goal} times", value, goal)])
