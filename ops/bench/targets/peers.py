"""The targets against the peers."""

from contestants import TITLES
from load import WORKERS
from results import Results
from targets.checks import Row, at_most, listed, number, over, ratio, to, under

_FLAT = 1.1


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


def storage(results: Results) -> Row:
    lengths = results.sizes.stored_turns
    stored = [results.medians("storage", f"kB at {turns}") for turns in lengths]
    ours, to_dbos = [each.get("turnkeeper") for each in stored], [to(each, "dbos") for each in stored]
    series = {
        title: " / ".join(number(each[name]) if name in each else "not run" for each in stored)
        for name, title in TITLES.items()
        if name in stored[0]
    }
    return Row(
        f"kB stored a turn, {' / '.join(map(number, lengths))} turns",
        ", ".join(f"{title} {figures}" for title, figures in series.items()),
        [at_most(f"flat, at most {_FLAT} times the shortest's", None if None in ours else max(ours) / ours[0], _FLAT)],
        [under("under DBOS's at every length", None if None in to_dbos else max(to_dbos), 1)],
    )


def resume(results: Results) -> Row:
    times, replay = results.medians("resume", "ms"), results.medians("resume", "replay_ms").get("dbos")
    return Row(
        f"ms to resume a {results.sizes.long_turns}-turn run in a started worker",
        listed(times) + (f" (its replay alone {number(replay)})" if replay else ""),
        [at_most("0.25 of DBOS's", to(times, "dbos"), 0.25)],
        [at_most("0.05 of DBOS's", to(times, "dbos"), 0.05)],
    )
