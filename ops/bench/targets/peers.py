"""The targets against the peers."""

from contestants import TITLES
from load import SHORT, WORKERS
from measures.steps import WORKFLOW
from results import Results
from targets.checks import Row, at_most, listed, number, over, ratio, to, under


def short(results: Results) -> Row:
    return _against_dbos("CPU ms a turn, runs of 10 turns", results.medians("short", "processes_ms"))


def long(results: Results) -> Row:
    title = f"CPU ms a turn, a run of {results.sizes.long_turns} turns"
    return _against_dbos(title, results.medians("long", "processes_ms"))


def _against_dbos(title: str, cpu: dict[str, float]) -> Row:
    share = to(cpu, "dbos")
    return Row(title, listed(cpu), [under("under DBOS's", share, 1)], [at_most("0.7 of it", share, 0.7)])


def throughput(results: Results) -> Row:
    rates = results.medians("throughput", "turns_a_second")
    peers = {name: rate for name, rate in rates.items() if not name.startswith(("turnkeeper", "plain"))}
    best = max(peers.values()) if peers.keys() >= {"dbos", "temporal", "langgraph"} else None
    return Row(
        f"turns a second, {WORKERS} workers each",
        listed(rates),
        [over(f"ahead of {TITLES[peer]}", to(rates, peer), 1) for peer in ("dbos", "temporal")],
        [over("ahead of every peer", ratio(rates.get("turnkeeper"), best), 1)],
    )


def steps(results: Results) -> Row:
    cpu, rates = (results.medians("steps", each) for each in ("processes_ms", "turns_a_second"))
    share = to(cpu, "dbos_steps", "turnkeeper_steps")
    return Row(
        f"CPU ms a step, workflows of {WORKFLOW.turns} steps",
        f"{listed(cpu)}. Steps a second: {listed(rates)}",
        [under("under DBOS's CPU", share, 1)],
        [
            at_most("half of it", share, 0.5),
            under("under Absurd's CPU", to(cpu, "absurd", "turnkeeper_steps"), 1),
            over("more a second than Absurd", to(rates, "absurd", "turnkeeper_steps"), 1),
        ],
    )


def sdk(results: Results) -> Row:
    cpu = results.medians("sdk", "processes_ms")
    share = to(cpu, "dbos_sdk", "turnkeeper_sdk")
    title = "CPU ms a turn of the OpenAI Agents SDK, runs of 10 turns"
    return Row(title, listed(cpu), [at_most("level with DBOS", share, 1)], [at_most("0.7 of it", share, 0.7)])


def graph(results: Results) -> Row:
    cpu = superstep_ms(results, "graph", SHORT.turns)
    share = to(cpu, "langgraph", "turnkeeper_langgraph")
    title = "CPU ms a superstep, runs of 10 turns"
    return Row(title, listed(cpu), [at_most("1.3 of its own saver's", share, 1.3)], [under("under it", share, 1)])


def long_graph(results: Results) -> Row:
    cpu = superstep_ms(results, "long_graph", results.sizes.long_turns)
    ahead = [under("under its own saver's", to(cpu, "langgraph", "turnkeeper_langgraph"), 1)]
    return Row(f"CPU ms a superstep, a run of {results.sizes.long_turns} turns", listed(cpu), ahead, ahead)


def superstep_ms(results: Results, measure: str, turns: int) -> dict[str, float]:
    """Each turn is two supersteps, but for the last, which calls no tool."""
    return {name: ms * turns / (2 * turns - 1) for name, ms in results.medians(measure, "processes_ms").items()}


def resume(results: Results) -> Row:
    times, replay = results.medians("resume", "ms"), results.medians("resume", "replay_ms").get("dbos")
    return Row(
        f"ms to resume a {results.sizes.long_turns}-turn run in a started worker",
        listed(times) + (f" (its replay alone {number(replay)})" if replay else ""),
        [at_most("0.25 of DBOS's", to(times, "dbos"), 0.25)],
        [at_most("0.05 of DBOS's", to(times, "dbos"), 0.05)],
    )
