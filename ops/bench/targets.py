"""Turnkeeper's targets, each judged against the medians."""

from collections.abc import Iterator
from typing import NamedTuple

from contestants import TITLES
from measures.throughput import WORKERS
from results import Results

_FLAT = 1.1
_AS_WITH_NONE = 1.2


class Check(NamedTuple):
    target: str
    value: float | None
    met: bool | None
    """None if a figure that it needs was not measured."""


class Row(NamedTuple):
    title: str
    figures: str
    must: list[Check]
    goal: list[Check]


def rows(results: Results) -> Iterator[Row]:
    for measure, row in _ROWS.items():
        if measure in results.trials and measure not in results.failures:
            yield row(results)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def _under(target: str, value: float | None, limit: float) -> Check:
    return Check(target, value, None if value is None else value < limit)


def _at_most(target: str, value: float | None, limit: float) -> Check:
    return Check(target, value, None if value is None else value <= limit)


def _over(target: str, value: float | None, limit: float) -> Check:
    return Check(target, value, None if value is None else value > limit)


def _ratio(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs if ours is not None and theirs else None


def _to(medians: dict[str, float], peer: str) -> float | None:
    return _ratio(medians.get("turnkeeper"), medians.get(peer))


def _listed(medians: dict[str, float]) -> str:
    return ", ".join(f"{title} {number(medians[name])}" for name, title in TITLES.items() if name in medians)


def _short(results: Results) -> Row:
    cpu = results.medians("short", "processes_ms")
    return Row(
        "CPU ms a turn, runs of 10 turns",
        _listed(cpu),
        [_under("under DBOS's", _to(cpu, "dbos"), 1)],
        [_at_most("0.7 of it", _to(cpu, "dbos"), 0.7)],
    )


def _long(results: Results) -> Row:
    cpu = results.medians("long", "processes_ms")
    return Row(
        f"CPU ms a turn, runs of {results.sizes.long_turns} turns",
        _listed(cpu),
        [_under("under DBOS's", _to(cpu, "dbos"), 1)],
        [_at_most("0.7 of it", _to(cpu, "dbos"), 0.7)],
    )


def _throughput(results: Results) -> Row:
    rates = results.medians("throughput", "turns_a_second")
    peers = {name: rate for name, rate in rates.items() if not name.startswith(("turnkeeper", "plain"))}
    best = max(peers.values()) if peers.keys() >= {"dbos", "temporal", "langgraph"} else None
    return Row(
        f"turns a second, {WORKERS} workers each",
        _listed(rates),
        [_over(f"ahead of {TITLES[peer]}", _to(rates, peer), 1) for peer in ("dbos", "temporal")],
        [_over("ahead of every peer", _ratio(rates.get("turnkeeper"), best), 1)],
    )


def _storage(results: Results) -> Row:
    lengths = results.sizes.stored_turns
    stored = [results.medians("storage", f"kB at {turns}") for turns in lengths]
    ours, to_dbos = [each.get("turnkeeper") for each in stored], [_to(each, "dbos") for each in stored]
    series = {
        title: " / ".join(number(each[name]) if name in each else "not run" for each in stored)
        for name, title in TITLES.items()
        if name in stored[0]
    }
    return Row(
        f"kB stored a turn, {' / '.join(map(number, lengths))} turns",
        ", ".join(f"{title} {figures}" for title, figures in series.items()),
        [_at_most(f"flat, at most {_FLAT} times the shortest's", None if None in ours else max(ours) / ours[0], _FLAT)],
        [_under("under DBOS's at every length", None if None in to_dbos else max(to_dbos), 1)],
    )


def _resume(results: Results) -> Row:
    times, replay = results.medians("resume", "ms"), results.medians("resume", "replay_ms").get("dbos")
    return Row(
        f"ms to resume a {results.sizes.long_turns}-turn run in a started worker",
        _listed(times) + (f" (its replay alone {number(replay)})" if replay else ""),
        [_at_most("0.25 of DBOS's", _to(times, "dbos"), 0.25)],
        [_at_most("0.05 of DBOS's", _to(times, "dbos"), 0.05)],
    )


def _hop(results: Results) -> Row:
    hop, to_request = results.ours("hop", "ms"), results.ours("hop", "to_request_ms")
    plain = results.medians("hop", "processes_ms")["plain"]
    return Row(
        "ms from one turn's commit to the next one's claim, idle fleet",
        f"{number(hop)} (to its model request {number(to_request)}), a plain turn's CPU {number(plain)}",
        [_under("under 3 plain turns", hop / plain, 3)],
        [_under("under 1", hop / plain, 1)],
    )


def _crowd(results: Results) -> Row:
    processes, memory, connections = (results.ours("crowd", each) for each in ("processes", "peak_mb", "connections"))
    return Row(
        f"{results.sizes.crowd:,} runs at once, each waiting {number(results.sizes.crowd_wait)} s on its model",
        f"{number(processes)} process(es), {number(memory)} MB, {number(connections)} database connections",
        [
            _at_most("one process", processes, 1),
            _at_most("600 MB", memory, 600),
            _at_most("20 connections", connections, 20),
        ],
        [_at_most("300 MB", memory, 300)],
    )


def _waiting(results: Results) -> Row:
    pairs = {
        figure: (results.ours("waiting", figure), results.ours("waiting", f"{figure}_none"))
        for figure in ("keys", "messages", "idle_ms")
    }
    # Two idle fleets can differ by a few keys. One for each run that a worker has parked would reach this.
    few = min(10, results.sizes.really_waiting // 2)
    keys, messages, idle = (f"{number(many)} ({number(none)} with none)" for many, none in pairs.values())
    return Row(
        f"{number(results.ours('waiting', 'runs'))} waiting runs",
        f"Redis keys {keys}, messages {messages}, idle CPU ms a second {idle}",
        [
            *(
                _under(f"under {few} more {each}", pairs[each][0] - pairs[each][1], few)
                for each in ("keys", "messages")
            ),
            _at_most(f"idle CPU at most {_AS_WITH_NONE} times", _ratio(*pairs["idle_ms"]), _AS_WITH_NONE),
        ],
        [],
    )


def _scaling(results: Results) -> Row:
    one, two = (results.ours("scaling", f"turns a second on {workers}") for workers in (1, 2))
    return Row(
        "turns a second, one worker to two, model-bound",
        f"{number(one)} to {number(two)}",
        [_over("1.8 times", two / one, 1.8)],
        [_over("1.95 times", two / one, 1.95)],
    )


_ROWS = {
    "short": _short,
    "long": _long,
    "throughput": _throughput,
    "storage": _storage,
    "resume": _resume,
    "hop": _hop,
    "crowd": _crowd,
    "waiting": _waiting,
    "scaling": _scaling,
}
