"""Every run ends, once, and says why whenever it stands still."""

from collections import Counter

from ..evidence import grouped
from .repeats import stored_steps

ENDED = ("completed", "failed", "cancelled")
PATIENCE_SECONDS = 60


def lost(evidence):
    ids, runs, last = {run["id"] for run in evidence.runs}, evidence.runs_by_label(), evidence.last_requests()
    messages = Counter(message["label"] for message in evidence.of("message") if message["accepted"])
    may_be_cut = {agent["label"] for agent in evidence.of("agent") if agent["may_be_cut"]}
    for run in evidence.runs:
        if run["status"] == "failed" or (run["status"] == "cancelled" and run["label"] not in may_be_cut):
            yield f"{run['id']} ({run['label'] or run['name']}) is {run['status']}: {run['why']}"
    for job in evidence.of("job"):
        if job["run"] not in ids:
            yield f"{job['label']} is not in the database"
    for agent in evidence.of("agent"):
        label, rounds = agent["label"], len(agent["calls"])
        if label not in runs:
            if agent["thread"] or not agent["may_be_cut"]:  # A run that is cut off starts no more children.
                yield f"{label} is not in the database"
        elif runs[label]["status"] != "completed":
            continue
        elif label not in last:
            yield f"{label} ended with {runs[label]['output']!r}, which the model never gave it"
        elif not rounds <= last[label]["turn"] <= rounds + messages[label]:
            yield f"{label} ended after {last[label]['turn']} of {rounds} rounds"


def stuck(evidence):
    for run in evidence.runs:
        if run["status"] not in ENDED:
            yield f"{run['id']} ({run['label'] or run['name']}) is {run['status']}: {run['why']}"


def double_commits(evidence):
    for label, times in Counter(run["label"] for run in evidence.runs if run["label"]).items():
        if times > 1:
            yield f"{label} became {times} runs"
    for (label, turn), requests in grouped(evidence.of("request"), "label", "turn").items():
        if len({request["history"] for request in requests}) > 1:
            yield f"{label} went into round {turn} with two histories"
    for (label, turn), starts in grouped(evidence.of("start"), "label", "turn").items():
        if len({start["response"] for start in starts}) > 1:
            yield f"{label} acted on two responses in round {turn}"
    stored = Counter((event["run"], event["data"]["turn"], step.place) for step, event in stored_steps(evidence))
    for (run, turn, place), times in stored.items():
        if times > 1:
            yield f"{run} stored {'the response' if place is None else f'result {place}'} of turn {turn} {times} times"
    for (run,), events in grouped(evidence.events, "run").items():
        if [event["seq"] for event in events] != [*range(1, len(events) + 1)]:
            yield f"the events of {run} are not numbered in order"
        if sum(event["type"] == "run.completed" for event in events) > 1:
            yield f"{run} completed twice"


def unexplained_standstills(evidence):
    cut_off = [fault for fault in evidence.of("fault") if fault["label"] == "drop_connections_in_silence"]
    for note in evidence.of("standstill"):
        # No other worker can take the turn of a run whose workspace is on a host that is cut off.
        away = sum(_overlap(note, fault) for fault in cut_off) if note["on_a_host"] else 0
        if flaw := _flaw(note, note["seconds"] - away):
            yield f"{note['label']} has been {note['status']} for {note['seconds']:.1f} s, {flaw}"


def _overlap(note, fault):
    return max(0, min(note["at"], fault["at"]) - max(note["at"] - note["seconds"], fault["since"]))


def _flaw(note, seconds):
    if note["status"] in ("queued", "running"):
        return "and gives no reason" if seconds > PATIENCE_SECONDS and not note["reason"] else None
    if not note["reason"]:
        return "and gives no reason"
    if note["status"] == "waiting" and not note["waits"]:
        return "for nothing"
    for wait in note["waits"]:
        if wait["kind"] == "child" and wait["child"] not in note["live_children"]:
            return "for a child that has ended"
        if wait["kind"] == "thread" and not note["is_behind"]:
            return "behind runs of its thread that have all ended"
        if note["status"] == "waiting" and min(wait["overdue"], seconds) > PATIENCE_SECONDS:
            return f"for a time that passed {wait['overdue']:.0f} s ago"
    return None
