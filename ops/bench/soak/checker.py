"""Finds broken guarantees in the evidence. It imports nothing of the product."""

from collections import Counter
from statistics import median
from typing import NamedTuple

from .evidence import grouped
from .repeats import late_starts

UNSAFE_TOOLS = ("unsafe", "guarded")
ENDED = ("completed", "failed", "cancelled")
MOST_GROWTH = 0.1
FEWEST_TURNS_FOR_MEMORY = 2000
"""Below this, a worker is still warming up."""


class Violation(NamedTuple):
    kind: str
    what: str


def lost_runs(evidence):
    runs, requests = {run["id"]: run for run in evidence.runs}, grouped(evidence.of("request"), "label")
    responses = grouped(evidence.of("response"), "label", "turn")
    for run in evidence.runs:
        if run["status"] in ("failed", "cancelled"):
            yield f"{run['id']} is {run['status']}: {run['why']}"
    for job in evidence.of("job"):
        if job["run"] not in runs:
            yield f"{job['label']} is not in the database"
    for agent in evidence.of("agent"):
        label, turns = agent["label"], len(agent["calls"])
        run = next((runs.get(request["run"]) for request in requests.get((label,), [])), None)
        answers = [response["token"] for response in responses.get((label, turns), [])]
        if run is None:
            yield f"{label} never reached the model, or is not in the database"
        elif run["status"] == "completed" and (run["turns"] != turns or run["output"] not in answers):
            yield f"{label} ended after {run['turns']} of {turns} turns, with {run['output']!r}"


def stuck_runs(evidence):
    for run in evidence.runs:
        if run["status"] not in ENDED:
            yield f"{run['id']} ({run['name']}) is {run['status']}: {run['why']}"


def wrong_results(evidence):
    """The model has to see, for each call, a token that the tool or the operator gave for that very call."""
    calls = {agent["label"]: [0, *agent["calls"]] for agent in evidence.of("agent")}
    given = {(each["label"], each["turn"], each["place"], each["token"]) for each in evidence.of("finish", "answer")}
    for request in evidence.of("request"):
        label, turn = request["label"], request["turn"] - 1
        seen = {(label, turn, place, token) for place, token in enumerate(request["saw"])}
        if label not in calls or len(seen) != calls[label][turn] or not seen <= given:
            yield f"{label} got {request['saw']} for the calls of turn {turn}"


def double_commits(evidence):
    for (label, turn), requests in grouped(evidence.of("request"), "label", "turn").items():
        if len({(request["run"], request["history"]) for request in requests}) > 1:
            yield f"{label} went into turn {turn} with two histories, or as two runs"
    for (label, turn), starts in grouped(evidence.of("start"), "label", "turn").items():
        if len({start["response"] for start in starts}) > 1:
            yield f"{label} acted on two responses in turn {turn}"
    stored = Counter(
        (event["run"], event["type"], event["data"].get("turn"), event["data"].get("call"))
        for event in evidence.events
        if event["type"] in ("model.responded", "tool.finished", "run.completed")
    )
    for (run, type, turn, _), times in stored.items():
        if times > 1:
            yield f"{run} has {type} {times} times for turn {turn}"
    for (run,), events in grouped(evidence.events, "run").items():
        if [event["seq"] for event in events] != [*range(1, len(events) + 1)]:
            yield f"the events of {run} are not numbered in order"


def repeated_calls(evidence):
    for note, in_flight in late_starts(evidence):
        if not in_flight:
            what = f"call {note['place']}" if "place" in note else "the request"
            yield f"{note['label']} began {what} of turn {note['turn']} after its result was stored"
    for label, times in Counter(evidence.launches).items():
        if times > 1:
            yield f"the agent of {label} was launched {times} times"


def unstable_keys(evidence):
    starts = evidence.of("start")
    for call, attempts in grouped(starts, "label", "turn", "place").items():
        if len({start["key"] for start in attempts}) > 1:
            yield f"{call} had several idempotency keys"
    for (key,), attempts in grouped(starts, "key").items():
        if len(grouped(attempts, "label", "turn", "place")) > 1:
            yield f"several calls had the key {key}"


def unsafe_repeats(evidence):
    for call, starts in grouped(evidence.of("start"), "label", "turn", "place").items():
        if starts[0]["tool"] in UNSAFE_TOOLS and len(starts) > 1:
            yield f"{call} started {len(starts)} times"


def unapproved_calls(evidence):
    approvals = grouped(evidence.of("answer"), "label", "turn", "place", "kind", "decision")
    for start in evidence.of("start"):
        call = start["label"], start["turn"], start["place"]
        given = approvals.get((*call, "approval", "approve"), [])
        if start["tool"] == "guarded" and not any(answer["at"] <= start["at"] for answer in given):
            yield f"{call} started without an approval"


def wrong_merges(evidence):
    completed = {run["id"] for run in evidence.runs if run["status"] == "completed"}
    landed = Counter(name for changed in evidence.landings for name in changed)
    for changed in evidence.landings:
        if len(changed) != 1:
            yield f"a move of the branch changed {changed}, and not one job's file"
    for job in evidence.of("job"):
        label, lines = job["label"], evidence.files.get(job["label"])
        if (landed[label] or job["run"] in completed) and (landed[label], lines) != (1, [label]):
            yield f"{label} landed {landed[label]} times, and its file has {lines}"


def orphans(evidence):
    return evidence.processes


def worker_exits(evidence):
    for note in evidence.of("exit"):
        if note["code"] != note["expected"]:
            yield f"the worker {note['label']} ({note['worker']}) exited with {note['code']}"


def memory_by_quarter(evidence):
    """The steady worker's median resident bytes in each quarter of the turns, or nothing if there were too few."""
    samples = evidence.of("memory")
    if (turns := max((sample["turns"] for sample in samples), default=0)) < FEWEST_TURNS_FOR_MEMORY:
        return []
    return [median(each["bytes"] for each in samples if 4 * each["turns"] // (turns + 1) == n) for n in range(4)]


def memory_growth(evidence):
    if (quarters := memory_by_quarter(evidence)) and quarters[3] > quarters[1] * (1 + MOST_GROWTH):
        yield f"{quarters[1] / 1e6:.0f} MB in the second quarter, and {quarters[3] / 1e6:.0f} MB in the last"


CHECKS = {
    "run lost": lost_runs,
    "run stuck": stuck_runs,
    "wrong result": wrong_results,
    "turn committed twice": double_commits,
    "stored call repeated": repeated_calls,
    "unstable key": unstable_keys,
    "unsafe tool started twice": unsafe_repeats,
    "call not approved": unapproved_calls,
    "wrong merge": wrong_merges,
    "orphan process": orphans,
    "worker exited": worker_exits,
    "memory grew": memory_growth,
}


def violations(evidence):
    return [Violation(kind, what) for kind, check in CHECKS.items() for what in check(evidence)]
