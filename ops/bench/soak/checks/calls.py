"""Each call runs as it was asked for and approved, no more often than allowed, and its result is the one used."""

from collections import Counter

from ..evidence import grouped
from .repeats import late_starts

UNSAFE_TOOLS = ("unsafe", "guarded")
_NEED_APPROVAL = ("guarded", "publish")
_CALL = ("label", "turn", "place")


def wrong_results(evidence):
    """The model has to see, for each call, a token that the tool or the operator gave for that very call."""
    calls = {agent["label"]: dict(enumerate(agent["calls"], 1)) for agent in evidence.of("agent")}
    given = {(each["label"], each["turn"], each["place"], each["token"]) for each in evidence.of("finish", "answer")}
    for request in evidence.of("request"):
        label, turn = request["label"], request["turn"] - 1
        seen = {(label, turn, place, token) for place, token in enumerate(request["saw"])}
        if label not in calls or len(seen) != calls[label].get(turn, 0) or not seen <= given:
            yield f"{label} got {request['saw']} for the calls of round {turn}"
    runs = evidence.runs_by_label()
    for start in evidence.of("start"):
        for child, answer in start["answers"].items():
            if child not in runs or runs[child]["output"] != answer:
                yield f"{start['label']} got {answer} from {child}, which did not end with that"


def repeats(evidence):
    for note, in_flight in late_starts(evidence):
        if not in_flight:
            what = f"call {note['place']}" if "place" in note else "the request"
            yield f"{note['label']} began {what} of round {note['turn']} after its result was stored"
    for label, times in Counter(evidence.launches).items():
        if times > 1:
            yield f"the agent of {label} was launched {times} times"


def unstable_keys(evidence):
    starts = evidence.of("start")
    for call, attempts in grouped(starts, *_CALL).items():
        if len({start["key"] for start in attempts}) > 1:
            yield f"{call} had several idempotency keys"
    for (key,), attempts in grouped(starts, "key").items():
        if len(grouped(attempts, *_CALL)) > 1:
            yield f"several calls had the key {key}"


def unsafe_repeats(evidence):
    for call, starts in grouped(evidence.of("start"), *_CALL).items():
        if starts[0]["tool"] in UNSAFE_TOOLS and len(starts) > 1:
            yield f"{call} started {len(starts)} times"


def unapproved(evidence):
    for call, _, approvals in _approvals_before_each_start(evidence):
        if not approvals:
            yield f"{call} started without an approval"
    approved = {note["label"] for note in evidence.of("merge approved")}
    for job in evidence.of("job"):
        if job["asks"] and job["label"] in evidence.files and job["label"] not in approved:
            yield f"{job['label']} landed without an approval"


def not_as_approved(evidence):
    for call, start, approvals in _approvals_before_each_start(evidence):
        if approvals and start["args"] != approvals[-1]["args"]:
            yield f"{call} started with other arguments, or other answers of its children, than were approved"
    for (label,), approvals in grouped(evidence.of("merge approved"), "label").items():
        if (landed := evidence.files.get(label)) and landed != (approved := approvals[-1]["lines"]):
            yield f"{label} landed {landed}, and {approved} was approved"


def _approvals_before_each_start(evidence):
    answers = grouped((each for each in evidence.of("answer") if each["kind"] == "approval"), *_CALL)
    for call, starts in grouped(evidence.of("start"), *_CALL).items():
        for start in starts if starts[0]["tool"] in _NEED_APPROVAL else ():
            yield (
                call,
                start,
                [it for it in answers.get(call, []) if it["decision"] != "deny" and it["at"] <= start["at"]],
            )
