"""Sets the time at which each call began against the time at which its result was stored. Both are one machine's."""

import re
from collections import Counter
from typing import NamedTuple

from ..evidence import grouped

_WAKING_SECONDS = 3
_WORKFLOWS_CALL = re.compile(r"call_\w+")


class Step(NamedTuple):
    label: str | None
    turn: int
    """The model's round. A graph takes several turns for one."""
    place: int | None
    """None for the request."""


def stored_steps(evidence):
    """Each response and each result that an event reports as stored."""
    labels, rounds = {run["id"]: run["label"] for run in evidence.runs}, Counter()
    for event in evidence.events:
        run, data = event["run"], event["data"]
        step = data["step"] if event["type"] == "step.finished" and data["ending"] != "raised" else ""
        if event["type"] == "model.responded" or step == "ask":
            rounds[run] += 1
            yield Step(labels.get(run), rounds[run], None), event
        elif event["type"] == "tool.finished" or _WORKFLOWS_CALL.fullmatch(step):
            yield Step(labels.get(run), rounds[run], int((step or data["call"]).rpartition("_")[2])), event


def late_starts(evidence):
    """Each request or call that began after it was stored, and whether it was in flight in a frozen worker."""
    stored = {}
    for step, event in stored_steps(evidence):
        stored.setdefault(step, event["at"])
    freezes = grouped((note for note in evidence.of("fault") if note["label"] == "sigstop"), "worker")
    begun = evidence.of("request", "start")
    by_worker = grouped(begun, "pid", "label")
    for note in begun:
        stored_at = stored.get(Step(note["label"], note["turn"], note.get("place")))
        if stored_at is not None and note["at"] > stored_at:
            own = by_worker[note["pid"], note["label"]]
            yield note, any(_was_in_flight(note, stored_at, each, own) for each in freezes.get((note["pid"],), []))


def _was_in_flight(note, stored_at, freeze, own):
    """A freeze can fall between a worker's last look at its lease and a call's first line. No check can close that.

    It excuses only the first step that the worker takes in that run as it thaws.
    """
    if not freeze["frozen"] < stored_at < note["at"] < freeze["thawed"] + _WAKING_SECONDS:
        return False
    return not any(_step(each) < _step(note) for each in own if each["at"] > freeze["thawed"])


def _step(note):
    return note["turn"], note["what"] == "start"
