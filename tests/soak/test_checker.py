"""The checker passes a clean log, and names what is wrong with each doctored one."""

import subprocess
import sys

import pytest

from bench.soak.checker import CHECKS, violations
from bench.soak.evidence import Evidence

WORKER, OTHER = 11, 22


def note(what, at, label="a", pid=WORKER, **details):
    return {"what": what, "label": label, "pid": pid, "at": at, **details}


def request(at, turn, saw=(), **details):
    return note("request", at, **{"turn": turn, "run": "A", "history": f"h{turn}", "saw": [*saw]} | details)


def start(at, place, **details):
    call = {"turn": 1, "place": place, "tool": ["work", "guarded"][place], "response": "r1", "key": f"k{place}"}
    return note("start", at, **call | details)


def event(seq, at, type, **data):
    return {"run": "A", "seq": seq, "at": at, "type": type, "data": data}


def freeze(frozen, thawed):
    return note("fault", thawed, "sigstop", worker=OTHER, frozen=frozen, thawed=thawed)


def memory(*megabytes):
    return [note("memory", 0, turns=1000 * n, bytes=size * 1e6) for n, size in enumerate(megabytes)]


@pytest.fixture
def log():
    """An agent that makes a safe call and one that needs approval, and a job that lands."""
    run = {"name": "soaked", "status": "completed", "why": None}
    return Evidence(
        notes=[
            note("agent", 0, calls=[2, 0]),
            note("job", 0, "job-0", run="J"),
            request(1, turn=1),
            note("response", 2, turn=1, token="r1"),
            start(4, place=0),
            note("finish", 5, turn=1, place=0, token="x"),
            note("answer", 7, turn=1, place=1, kind="approval", decision="approve", token="unused"),
            start(8, place=1),
            note("finish", 9, turn=1, place=1, token="y"),
            request(11, turn=2, saw="xy"),
            note("response", 12, turn=2, token="r2"),
            note("exit", 20, "one", worker=WORKER, code=0, expected=0),
        ],
        launches=["job-0"],
        runs=[run | {"id": "A", "turns": 2, "output": "r2"}, run | {"id": "J"}],
        events=[
            event(1, 3, "model.responded", turn=1),
            event(2, 6, "tool.finished", turn=1, call="0"),
            event(3, 10, "tool.finished", turn=1, call="1"),
            event(4, 13, "model.responded", turn=2),
            event(5, 13, "run.completed"),
        ],
        landings=[["job-0"]],
        files={"job-0": ["job-0"]},
        processes=[],
    )


def adding(*notes):
    return lambda log: log.notes.extend(notes)


DOCTORED = {
    "run lost": {
        "an agent's row is gone": lambda log: log.runs.pop(0),
        "a job's row is gone": lambda log: log.runs.pop(),
        "a child never ran": adding(note("agent", 0, "a/1.0.0", calls=[0])),
        "it failed": lambda log: log.runs[0].update(status="failed"),
        "it ended early": lambda log: log.runs[0].update(turns=1),
        "the model never gave its output": lambda log: log.runs[0].update(output="r1"),
    },
    "run stuck": {"it is still queued": lambda log: log.runs[0].update(status="queued")},
    "wrong result": {
        "two are swapped": lambda log: log.of("request")[1].update(saw=["y", "x"]),
        "one is missing": lambda log: log.of("request")[1].update(saw=["x"]),
    },
    "turn committed twice": {
        "two histories": adding(request(11.5, turn=2, saw="xy", history="other")),
        "two runs": adding(request(1.5, turn=1, run="B")),
        "two responses acted on": adding(start(4.5, place=0, response="other")),
        "two responses stored": lambda log: log.events.append(event(6, 14, "model.responded", turn=2)),
        "a gap in the events": lambda log: log.events[-1].update(seq=6),
    },
    "stored call repeated": {
        "a tool": adding(start(7, place=0)),
        "a request": adding(request(4, turn=1)),
        "a job's agent": lambda log: log.launches.append("job-0"),
        "by a worker that froze only afterwards": adding(freeze(6.5, 7), start(7.1, place=0, pid=OTHER)),
        "long after a thaw": adding(freeze(3, 7), start(15, place=0, pid=OTHER)),
        "as a thawed worker's second step": adding(
            freeze(0, 7), request(7.1, turn=1, pid=OTHER), start(7.2, place=0, pid=OTHER)
        ),
    },
    "unstable key": {
        "it changes": adding(start(4.5, place=0, key="other")),
        "it is shared": lambda log: log.of("start")[1].update(key="k0"),
    },
    "unsafe tool started twice": {
        "before it was stored": adding(start(8.5, place=1)),
        "by a thawing worker": adding(freeze(7, 11), start(11.1, place=1, pid=OTHER)),
    },
    "call not approved": {
        "it was denied": lambda log: log.of("answer")[0].update(decision="deny"),
        "it did not wait": lambda log: log.of("answer")[0].update(at=8.5),
    },
    "wrong merge": {
        "twice": lambda log: log.landings.append(["job-0"]),
        "twice, with no change": lambda log: log.landings.append([]),
        "never": lambda log: log.landings.clear(),
        "the work is doubled": lambda log: log.files["job-0"].append("job-0"),
    },
    "orphan process": {"one is left": lambda log: log.processes.append("33 sleep 900")},
    "worker exited": {"with an error": lambda log: log.of("exit")[0].update(code=1)},
    "memory grew": {"steadily": adding(*memory(150, 170, 190, 210))},
}
HARMLESS = {
    "nothing": adding(),
    "a call in flight runs again": adding(start(4.5, place=0, pid=OTHER)),
    "a request in flight is made again": adding(request(1.5, turn=1, pid=OTHER)),
    "a worker froze on the threshold of a call": adding(freeze(3.5, 7), start(7.1, place=0, pid=OTHER)),
    "memory grows while a worker warms up": adding(*memory(150, 190, 192, 191)),
}


@pytest.mark.parametrize(("kind", "how"), [(kind, how) for kind in CHECKS for how in DOCTORED[kind]])
def test_a_doctored_log_gives_its_violation_and_no_other(log, kind, how):
    DOCTORED[kind][how](log)

    assert {each.kind for each in violations(log)} == {kind}


@pytest.mark.parametrize("how", HARMLESS)
def test_what_the_guarantees_allow_is_no_violation(log, how):
    HARMLESS[how](log)

    assert violations(log) == []


def test_the_checker_loads_nothing_of_the_product():
    code = "import sys, bench.soak.checker; sys.exit(any(name.startswith('turnkeeper') for name in sys.modules))"

    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
