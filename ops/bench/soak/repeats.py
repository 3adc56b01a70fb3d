"""Sets the time at which each call began against the time at which its result was stored. Both are one machine's."""

from .evidence import grouped

_WAKING_SECONDS = 3
_STORED_BY = {"model.responded": "request", "tool.finished": "start"}


def late_starts(evidence):
    """Each request or call that began after it was stored, and whether it was in flight in a frozen worker."""
    labels = {request["run"]: request["label"] for request in evidence.of("request")}
    stored = {}
    for event in evidence.events:
        if what := _STORED_BY.get(event["type"]):
            place = int(event["data"]["call"]) if what == "start" else None
            stored.setdefault((what, labels.get(event["run"]), event["data"]["turn"], place), event["at"])
    freezes = grouped((note for note in evidence.of("fault") if note["label"] == "sigstop"), "worker")
    begun = evidence.of("request", "start")
    by_worker = grouped(begun, "pid", "label")
    for note in begun:
        stored_at = stored.get((note["what"], note["label"], note["turn"], note.get("place")))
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
