"""What a soak did, counted from its evidence. A clean verdict means little unless the faults hit work in flight."""

from collections import Counter

from .checks.calls import UNSAFE_TOOLS
from .checks.fleet import memory_by_quarter
from .checks.repeats import late_starts
from .evidence import grouped


def figures(evidence, violations):
    [began], [ended] = evidence.of("began"), evidence.of("ended")
    return {
        **{name: began[name] for name in ("seed", "without", "fsync", "cores")},
        "seconds": round(ended["at"] - began["at"]),
        **_work(evidence),
        **_harm(evidence),
        "steady worker's MB by quarter": [round(size / 1e6, 1) for size in memory_by_quarter(evidence)],
        "violations": _tally(violation.kind for violation in violations),
    }


def _work(evidence):
    agents, ordered = [run for run in evidence.runs if run["label"]], evidence.of("agent")
    calls, threads = _calls(evidence), [agent["thread"] for agent in ordered if agent["thread"]]
    answers = {(it["label"], it["turn"], it["place"], it["kind"]): it["decision"] for it in evidence.of("answer")}
    return {
        "turns": sum(run["turns"] for run in agents),
        "turns by agent": {name: sum(it["turns"] for it in runs) for (name,), runs in grouped(agents, "name").items()},
        "runs by agent": _tally(run["name"] for run in agents),
        "children": sum(run["parent"] is not None for run in agents),
        "tool calls": len(calls),
        "unsafe calls": sum(attempts[0]["tool"] in UNSAFE_TOOLS for attempts in calls.values()),
        "answers": _tally(f"{kind}: {decision}" for (*_, kind), decision in answers.items()),
        "threads": len(set(threads)),
        "threads' messages": len(threads),
        "runs cut off by a message": sum(run["status"] == "cancelled" for run in agents),
        "messages to runs": _tally("accepted" if it["accepted"] else "refused" for it in evidence.of("message")),
        "streamed runs": sum(agent["stream"] for agent in ordered),
        "followed live": len(evidence.of("read")),
        "jobs": _tally("ticket" if job.get("is_a_ticket") else "plain" for job in evidence.of("job")),
        "merges approved": len({note["label"] for note in evidence.of("merge approved")}),
        "landings": len(evidence.landings),
        "standstills examined": len(evidence.of("standstill")),
    }


def _harm(evidence):
    requests, faults = evidence.of("request"), evidence.of("fault")
    events = Counter(event["type"] for event in evidence.events)
    return {
        "upgrade": [{"from": it["label"], "turns": it["turns"], "live": it["live"]} for it in evidence.of("upgrade")],
        "faults": len(faults),
        "faults by kind": _tally(fault["label"] for fault in faults),
        "seconds to get over a silent drop": [round(it["at"] - it["since"]) for it in faults if "is_back" in it],
        "turns taken over": events["run.recovered"],
        "turns suspended": events["run.suspended"],
        "streamed texts voided": events["text.void"],
        "requests refused by the provider": len(evidence.of("refusal")),
        "requests made again": len(requests) - len(grouped(requests, "label", "turn")),
        "calls made again": len(evidence.of("start")) - len(_calls(evidence)),
        "begun late by a thawing worker": _tally(note["what"] for note, excused in late_starts(evidence) if excused),
    }


def _calls(evidence):
    return grouped(evidence.of("start"), "label", "turn", "place")


def _tally(names):
    return dict(sorted(Counter(names).items()))
