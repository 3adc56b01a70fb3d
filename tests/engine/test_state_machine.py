"""Drives the engine with starts, duplicates, crashes and controls in any order, and checks the invariants."""

import contextlib
import itertools
from collections import Counter

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support.scripted import call, model, script
from support.stepping import around_saves, make_due
from turnkeeper import WrongStatus
from turnkeeper.store.fleet import dispatch

NAMES = itertools.count()
SHAPES = {
    "tools": lambda n: [[call(f"{n}a"), call(f"{n}b", "work_in_thread")], [call(f"{n}c")]],
    "unsafe": lambda n: [[call(f"{n}unsafe", "charge")]],
    "approval": lambda n: [[call(f"{n}a"), call(f"{n}b", "guarded")]],
    "sleep": lambda n: [[call(f"{n}waits", "nap", seconds=60), call(f"{n}a")]],
    "throttled": lambda n: [[model(status=429), call(f"{n}a")]],
    "parent": lambda n: [
        [call(f"{n}waits", "delegate", prompts=[script([call(f"{n}{k}")], name=f"{n}{k}") for k in "xy"])]
    ],
}


@pytest.mark.timeout(400)
def test_the_invariants_hold(client, stepper, probe, monkeypatch):
    fatal = []

    def save_or_die(turn, _):
        """A crash, as the store sees one: the turn is taken over just before or after one of its writes."""
        moment = fatal.pop(0) if fatal else None
        if moment == "before":
            dispatch.take_over(stepper.database, turn.run.id, turn.run.epoch)
        yield
        if moment == "after":
            dispatch.take_over(stepper.database, turn.run.id, turn.run.epoch)

    around_saves(monkeypatch, save_or_die)

    class Fleet(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.labels, self.runs, self.used, self.completed = {"example": str(next(NAMES))}, [], [], {}
            self.sent, self.may_repeat = Counter(), 0
            (probe.folder / "probe.log").write_text("")

        @initialize(shape=st.sampled_from(list(SHAPES)))
        def first(self, shape):
            self.start(shape)

        @rule(shape=st.sampled_from(list(SHAPES)))
        def start(self, shape):
            name = f"{next(NAMES)}:"
            self.runs.append(client.start("scripted", script(*SHAPES[shape](name), name=name), labels=self.labels))

        @rule(count=st.integers(1, 3), crash=st.sampled_from([None, "before", "after"]), write=st.integers(0, 2))
        def take_turns(self, count, crash, write):
            fatal[:] = [None] * write + [crash]
            for _ in range(count):
                stepper.dispatch()
                if stepper.tickets:
                    self.used.append(stepper.tickets.popleft())
                    stepper.engine.take_turn(self.used[-1])
            self.may_repeat += 2 if crash and not fatal else 0  # The calls of one turn.
            fatal.clear()

        @precondition(lambda self: self.used)
        @rule(pick=st.integers(0, 99))
        def deliver_again(self, pick):
            assert stepper.engine.take_turn(self.used[pick % len(self.used)]) == "skipped"

        @rule()
        def lose_all_messages(self):
            stepper.tickets.clear()

        @rule()
        def let_time_pass(self):
            make_due(stepper)

        @rule(pick=st.integers(0, 99), control=st.sampled_from(["cancel", "pause", "resume", "retry", "deny", "send"]))
        def steer(self, pick, control):
            run = self.runs[pick % len(self.runs)]
            with contextlib.suppress(WrongStatus):
                getattr(run, control)(*["Hurry"] * (control == "send"))
                self.sent[run.id] += control == "send"

        @invariant()
        def the_store_is_consistent(self):
            for run in client.list(labels=self.labels, limit=1000):
                events = list(run.events())
                assert [event.seq for event in events] == list(range(1, len(events) + 1))
                answered = [event.data["turn"] for event in events if event.type == "model.responded"]
                assert answered == list(range(1, run.turns + 1)), "a turn was stored twice, or not at all"
                assert run.status != "running" and (run.status != "waiting" or run.waiting_for), "a wake-up was lost"
                assert self.completed.get(run.id, run.status) == run.status
                if run.status == "completed":
                    self.completed[run.id] = run.status

        def teardown(self):
            """With no more faults and every question answered, all runs complete."""
            for _ in range(10):
                for run in self.runs:
                    for control in (run.retry, run.resume, run.deny):
                        with contextlib.suppress(WrongStatus):
                            control()
                make_due(stepper)
                stepper.run()
            assert {run.status for run in client.list(labels=self.labels, limit=1000)} <= {"completed"}
            for run in self.runs:
                said = [getattr(part, "content", None) for message in run.messages() for part in message.parts]
                assert said.count("Hurry") == self.sent[run.id] and run.refresh().children in (0, 2)
            calls = {label: count for label, count in probe.starts.items() if "waits" not in label}
            throttled = sum("429" in run.messages()[0].parts[0].content for run in self.runs)
            assert (
                sum(count - 1 for count in [*calls.values(), *probe.requests.values()]) <= self.may_repeat + throttled
            )
            assert all(count == 1 for label, count in calls.items() if "unsafe" in label)

    options = hypothesis_settings(max_examples=10, stateful_step_count=20, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Fleet, settings=options)
