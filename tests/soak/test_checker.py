"""The checker passes a clean log, and names what is wrong with each doctored one."""

import subprocess
import sys

import pytest

from bench.soak.checker import CHECKS, violations
from bench.soak.evidence import Evidence

WORKER, OTHER = 11, 22


def note(what, at, label="a", pid=WORKER, **details):
    return {"what": what, "label": label, "pid": pid, "at": at, **details}


def agent(label, calls, **details):
    return note("agent", 0, label, calls=calls, **{"thread": None, "stream": False, "may_be_cut": False} | details)


def request(at, turn, **details):
    first = {"token": "r1", "said": [], "saw": [], "heard": ["a"]}
    second = {"token": "r2", "said": ["r1"], "saw": ["x", "y"], "heard": ["a", "m"]}
    shown = {"turn": turn, "history": f"h{turn}", "before": None} | (first if turn == 1 else second)
    return note("request", at, **shown | details)


def start(at, place, **details):
    call = {"turn": 1, "place": place, "tool": ["work", "guarded"][place], "response": "r1", "key": f"k{place}"}
    return note("start", at, **call | {"args": "edited", "answers": {}} | details)


def event(seq, at, type, run="A", **data):
    return {"run": run, "seq": seq, "at": at, "type": type, "data": data}


def freeze(frozen, thawed):
    return note("fault", thawed, "sigstop", worker=OTHER, frozen=frozen, thawed=thawed)


def silent_drop(since, until, is_back=True):
    return note("fault", until, "drop_connections_in_silence", target="proxied", since=since, is_back=is_back)


def standstill(*waits, status="waiting", reason="It waits.", seconds=1, **facts):
    facts = {"on_a_host": False, "live_children": [], "is_behind": False} | facts
    waits = [{"kind": "approval", "child": None, "overdue": 0} | wait for wait in waits]
    return note("standstill", 100, "A", status=status, reason=reason, seconds=seconds, waits=waits, **facts)


def memory(*megabytes):
    return [note("memory", 0, turns=3000 * n, bytes=size * 1e6) for n, size in enumerate(megabytes)]


@pytest.fixture
def log():
    """A thread of two runs, and a job that lands.

    The first run makes a safe call and one that is edited and approved, and gets a message. The second is streamed
    and followed, and its first attempt is lost.
    """
    run = {"name": "scripted", "status": "completed", "why": None}
    draft = {"run": "B", "turn": 1}
    streamed = [
        event(1, 14, "text.delta", **draft, attempt=1, text="an"),
        event(2, 15, "text.void", **draft, attempt=1),
        event(3, 16, "text.delta", **draft, attempt=2, text="an"),
        event(4, 17, "text.delta", **draft, attempt=2, text="swer r3"),
        event(5, 17, "model.responded", **draft),
    ]
    return Evidence(
        notes=[
            agent("a", [2, 0], thread="t"),
            agent("b", [0], thread="t", stream=True),
            note("job", 0, "job-0", run="J", asks=True),
            request(1, turn=1),
            start(4, place=0),
            note("finish", 5, turn=1, place=0, token="x"),
            note("message", 5, token="m", accepted=True),
            note("answer", 7, turn=1, place=1, kind="approval", decision="edit", token="unused", args="edited"),
            start(8, place=1),
            note("finish", 9, turn=1, place=1, token="y"),
            request(11, turn=2),
            note("following", 0, "b"),
            request(16, turn=1, label="b", token="r3", heard=["a", "m", "b"], before="r2"),
            note("read", 18, "b", events=[[it["seq"], it["type"], it["data"].get("text")] for it in streamed]),
            note("merge approved", 19, "job-0", lines=["job-0 w"]),
            note("exit", 20, "one", worker=WORKER, code=0, expected=0),
        ],
        launches=["job-0"],
        runs=[
            run | {"id": "A", "label": "a", "output": "r2"},
            run | {"id": "B", "label": "b", "output": "r3"},
            run | {"id": "J", "label": None, "output": None},
        ],
        events=[
            *streamed,
            event(1, 3, "model.responded", turn=1),
            event(2, 6, "tool.finished", turn=1, call="0"),
            event(3, 10, "tool.finished", turn=1, call="1"),
            event(4, 13, "model.responded", turn=2),
            event(5, 13, "run.completed"),
        ],
        landings=[["job-0"]],
        files={"job-0": ["job-0 w"]},
        processes=[],
        readable={},
    )


def adding(*notes):
    return lambda log: log.notes.extend(notes)


def changing(what, number, **fields):
    return lambda log: log.of(what)[number].update(fields)


def removing(what):
    return lambda log: log.notes.remove(*log.of(what))


def both(*changes):
    return lambda log: [change(log) for change in changes]


def in_the_stream(seq, type, **data):
    """Its reader saw the same."""

    def change(log):
        log.events[seq - 1].update(type=type, data=log.events[seq - 1]["data"] | data)
        log.of("read")[0]["events"][seq - 1] = [seq, type, data.get("text")]

    return change


def interrupted(log):
    """The second run's message cut the first off, before that had started a child."""
    log.notes.append(agent("a/2.0.0", [0], may_be_cut=True))
    log.of("agent")[0]["may_be_cut"] = True
    log.runs[0].update(status="cancelled", output=None)
    log.of("request")[2]["before"] = "r1"


def as_a_graph(log):
    """A round takes it several turns, and a call is named by its id."""
    for turn, each in zip((1, 3, 3, 4), log.events[-5:], strict=False):
        each["data"] |= {"turn": turn} | {name: f"call_r1_{it}" for name, it in each["data"].items() if name == "call"}


def as_a_workflow(log):
    for step, each in zip(("ask", "call_r1_0", "call_r1_1", "ask"), log.events[-5:], strict=False):
        each.update(type="step.finished", data={"turn": each["data"]["turn"], "step": step, "ending": "returned"})


DOCTORED = {
    "run lost": {
        "an agent's row is gone": lambda log: log.runs.pop(1),
        "a job's row is gone": lambda log: log.runs.pop(),
        "a child never ran": adding(agent("a/1.0.0", [0])),
        "it failed": lambda log: log.runs[0].update(status="failed"),
        "nothing should have cancelled it": lambda log: log.runs[0].update(status="cancelled"),
        "it ended early": changing("agent", 1, calls=[1, 0]),
        "the model never gave its output": lambda log: log.runs[1].update(output="r1"),
    },
    "run stuck": {"it is still queued": lambda log: log.runs[0].update(status="queued")},
    "standstill without a reason": {
        "it waits and does not say why": adding(standstill({}, reason=None)),
        "it is blocked and does not say why": adding(standstill(status="blocked", reason=None)),
        "it waits for nothing": adding(standstill()),
        "its child has ended": adding(standstill({"kind": "child", "child": "C"})),
        "its thread is free": adding(standstill({"kind": "thread"})),
        "its sleep is long over": adding(standstill({"kind": "sleep", "overdue": 70}, seconds=71)),
        "it gets no turn": adding(standstill(status="queued", reason=None, seconds=70)),
        "any worker could take it from the one that is cut off": adding(
            silent_drop(30, 101), standstill(status="running", reason=None, seconds=70)
        ),
    },
    "turn committed twice": {
        "two histories": adding(request(11.5, turn=2, history="other")),
        "two runs": lambda log: log.runs.append(log.runs[0] | {"id": "C"}),
        "two responses acted on": adding(start(4.5, place=0, response="other")),
        "two responses stored": lambda log: log.events.append(event(6, 14, "model.responded", turn=2)),
        "two ends": lambda log: log.events.append(event(6, 14, "run.completed")),
        "a gap in the events": lambda log: log.events[-1].update(seq=6),
    },
    "wrong result": {
        "two are swapped": changing("request", 1, saw=["y", "x"]),
        "one is missing": changing("request", 1, saw=["x"]),
        "a child's is not its output": changing("start", 0, answers={"b": "r2"}),
    },
    "stored call repeated": {
        "a tool": adding(start(7, place=0)),
        "a request": adding(request(4, turn=1)),
        "a graph's tool": both(as_a_graph, adding(start(7, place=0))),
        "a graph's request": both(as_a_graph, adding(request(14, turn=2))),
        "a workflow's tool": both(as_a_workflow, adding(start(7, place=0))),
        "a workflow's request": both(as_a_workflow, adding(request(14, turn=2))),
        "a job's agent": lambda log: log.launches.append("job-0"),
        "by a worker that froze only afterwards": adding(freeze(6.5, 7), start(7.1, place=0, pid=OTHER)),
        "long after a thaw": adding(freeze(3, 7), start(15, place=0, pid=OTHER)),
        "as a thawed worker's second step": adding(
            freeze(0, 7), request(7.1, turn=1, pid=OTHER), start(7.2, place=0, pid=OTHER)
        ),
    },
    "unstable key": {
        "it changes": adding(start(4.5, place=0, key="other")),
        "it is shared": changing("start", 1, key="k0"),
    },
    "unsafe tool started twice": {
        "before it was stored": adding(start(8.5, place=1)),
        "by a thawing worker": adding(freeze(7, 11), start(11.1, place=1, pid=OTHER)),
    },
    "not approved": {
        "it was denied": changing("answer", 0, decision="deny"),
        "it did not wait": changing("answer", 0, at=8.5),
        "a merge": removing("merge approved"),
    },
    "not as approved": {
        "the edit is lost": changing("start", 1, args="the model's"),
        "other work lands": lambda log: log.files.update({"job-0": ["job-0 other"]}),
    },
    "message not heard once": {
        "twice": changing("request", 1, heard=["a", "m", "m"]),
        "the run ends past it": changing("request", 1, heard=["a"]),
        "it was refused": changing("message", 0, accepted=False),
        "it is forgotten by the thread's next run": changing("request", 2, heard=["a", "b"]),
        "it is lost with a run that is cut off": both(interrupted, changing("request", 2, heard=["a", "b"])),
        "an earlier prompt is forgotten": changing("request", 2, heard=["m", "b"]),
        "a prompt comes twice": changing("request", 2, heard=["a", "m", "b", "b"]),
        "prompts are out of order": changing("request", 2, heard=["b", "a", "m"]),
        "a later prompt comes early": changing("request", 1, heard=["a", "m", "b"]),
        "the earlier answer is not the run's": changing("request", 2, before="r1"),
    },
    "wrong stream": {
        "a lost attempt is not void": in_the_stream(2, "run.recovered"),
        "a piece is lost": in_the_stream(4, "text.delta", text="r3"),
        "the reader misses an event": lambda log: log.of("read")[0]["events"].pop(2),
        "the reader never finishes": removing("read"),
    },
    "wrong merge": {
        "twice": lambda log: log.landings.append(["job-0"]),
        "twice, with no change": lambda log: log.landings.append([]),
        "never": lambda log: log.landings.clear(),
        "the work is doubled": both(
            changing("merge approved", 0, lines=["job-0 v", "job-0 w"]),
            lambda log: log.files["job-0"].insert(0, "job-0 v"),
        ),
    },
    "not encrypted": {"a table shows a token": lambda log: log.readable.update(turnkeeper_events=1)},
    "orphan process": {"one is left": lambda log: log.processes.append("33 sleep 900")},
    "worker exited": {"with an error": changing("exit", 0, code=1)},
    "worker stayed cut off": {"after a silent drop": adding(silent_drop(10, 100, is_back=False))},
    "memory grew": {"steadily": adding(*memory(150, 170, 190, 210))},
}
HARMLESS = {
    "nothing": adding(),
    "a message cuts a run off": interrupted,
    "it is a graph": as_a_graph,
    "it is a workflow": as_a_workflow,
    "a call in flight runs again": adding(start(4.5, place=0, pid=OTHER)),
    "a request in flight is made again": adding(request(1.5, turn=1, pid=OTHER)),
    "a request that was lost had not heard the message": adding(request(10.5, turn=2, token="lost", heard=["a"])),
    "a message is refused, and not heard": adding(note("message", 14, token="late", accepted=False)),
    "a worker froze on the threshold of a call": adding(freeze(3.5, 7), start(7.1, place=0, pid=OTHER)),
    "runs wait for what there is to wait for": adding(
        standstill({}, seconds=600),
        standstill({"kind": "child", "child": "C"}, live_children=["C"]),
        standstill({"kind": "thread"}, is_behind=True),
        standstill(status="queued", reason="No worker serves its queue.", seconds=600),
    ),
    "a job waits for its host while that is cut off": adding(
        silent_drop(30, 101), standstill(status="queued", reason=None, seconds=70, on_a_host=True)
    ),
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
