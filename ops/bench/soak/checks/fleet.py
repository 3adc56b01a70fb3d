"""What the soak leaves in git, in the stores and on the machine, and how the workers fare."""

from collections import Counter
from statistics import median

MOST_GROWTH = 0.1
FEWEST_TURNS_FOR_MEMORY = 8000
"""A worker warms up for about 1,000 turns of its own, which have to be over early in the second quarter."""


def wrong_merges(evidence):
    completed = {run["id"] for run in evidence.runs if run["status"] == "completed"}
    landed = Counter(name for changed in evidence.landings for name in changed)
    for changed in evidence.landings:
        if len(changed) != 1:
            yield f"a move of the branch changed {changed}, and not one job's file"
    for job in evidence.of("job"):
        label, lines = job["label"], evidence.files.get(job["label"], [])
        if (landed[label] or job["run"] in completed) and (landed[label], len(lines)) != (1, 1):
            yield f"{label} landed {landed[label]} times, and its file has {lines}"


def readable_words(evidence):
    for where, times in evidence.readable.items():
        yield f"a dump of {where} shows {times} of the runs' tokens"


def orphans(evidence):
    return evidence.processes


def worker_exits(evidence):
    for note in evidence.of("exit"):
        if note["code"] != note["expected"]:
            yield f"the worker {note['label']} ({note['worker']}) exited with {note['code']}"


def workers_cut_off(evidence):
    for fault in evidence.of("fault"):
        if not fault.get("is_back", True):
            yield f"the worker {fault['target']} took no turn in the {fault['at'] - fault['since']:.0f} s that followed"


def memory_by_quarter(evidence):
    """The steady worker's median resident bytes in each quarter of the turns that has a sample."""
    samples, turns = evidence.of("memory"), _turns_sampled(evidence)
    quarters = ([each["bytes"] for each in samples if 4 * each["turns"] // (turns + 1) == n] for n in range(4))
    return [median(sizes) for sizes in quarters if sizes]


def memory_growth(evidence):
    if _turns_sampled(evidence) >= FEWEST_TURNS_FOR_MEMORY:
        _, second, _, last = memory_by_quarter(evidence)
        if last > second * (1 + MOST_GROWTH):
            yield f"{second / 1e6:.0f} MB in the second quarter, and {last / 1e6:.0f} MB in the last"


def _turns_sampled(evidence):
    return max((sample["turns"] for sample in evidence.of("memory")), default=0)
