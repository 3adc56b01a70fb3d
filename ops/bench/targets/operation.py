"""The targets for a fleet's own workings, whose measures run on request."""

from results import Results
from targets.checks import Row, at_most, number, over, ratio, under

_AS_WITH_NONE = 1.2


def hop(results: Results) -> Row:
    hop, to_request = results.ours("hop", "ms"), results.ours("hop", "to_request_ms")
    plain = results.medians("hop", "processes_ms")["plain"]
    return Row(
        "ms from one turn's commit to the next one's claim, idle fleet",
        f"{number(hop)} (to its model request {number(to_request)}), a plain turn's CPU {number(plain)}",
        [under("under 3 plain turns", hop / plain, 3)],
        [under("under 1", hop / plain, 1)],
    )


def waiting(results: Results) -> Row:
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
            *(under(f"under {few} more {each}", pairs[each][0] - pairs[each][1], few) for each in ("keys", "messages")),
            at_most(f"idle CPU at most {_AS_WITH_NONE} times", ratio(*pairs["idle_ms"]), _AS_WITH_NONE),
        ],
        [],
    )


def scaling(results: Results) -> Row:
    one, two = (results.ours("scaling", f"turns a second on {workers}") for workers in (1, 2))
    return Row(
        "turns a second, one worker to two, model-bound",
        f"{number(one)} to {number(two)}",
        [over("1.8 times", two / one, 1.8)],
        [over("1.95 times", two / one, 1.95)],
    )
