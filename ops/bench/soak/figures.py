"""What a soak did, counted from its evidence. A clean verdict means little unless the faults hit work in flight."""

from collections import Counter

from .checker import UNSAFE_TOOLS, memory_by_quarter
from .evidence import grouped
from .repeats import late_starts


def figures(evidence, violations):
    [began], [ended] = evidence.of("began"), evidence.of("ended")
    requests, starts, faults = evidence.of("request"), evidence.of("start"), evidence.of("fault")
    calls, agents = grouped(starts, "label", "turn", "place"), [run for run in evidence.runs if run["kind"] == "agent"]
    events = Counter(event["type"] for event in evidence.events)
    return {
        **{name: began[name] for name in ("seed", "without", "fsync")},
        "seconds": round(ended["at"] - began["at"]),
        "turns": sum(run["turns"] for run in agents),
        "runs": _tally(run["kind"] for run in evidence.runs),
        "child agents": sum(run["parent"] is not None for run in agents),
        "tool calls": len(calls),
        "unsafe calls": sum(attempts[0]["tool"] in UNSAFE_TOOLS for attempts in calls.values()),
        "landings": len(evidence.landings),
        "answers": _tally(f"{answer['kind']}: {answer['decision']}" for answer in evidence.of("answer")),
        "faults": len(faults),
        "faults by kind": _tally(fault["label"] for fault in faults),
        "turns taken over": events["run.recovered"],
        "turns suspended": events["run.suspended"],
        "requests made again": len(requests) - len(grouped(requests, "label", "turn")),
        "calls made again": len(starts) - len(calls),
        "begun late by a thawing worker": _tally(note["what"] for note, excused in late_starts(evidence) if excused),
        "steady worker's MB by quarter": [round(size / 1e6, 1) for size in memory_by_quarter(evidence)],
        "violations": _tally(violation.kind for violation in violations),
    }


def _tally(names):
    return dict(sorted(Counter(names).items()))
